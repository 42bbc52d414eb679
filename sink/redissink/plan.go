package redissink

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// This file works out what a batch must do to each Redis key, and refuses what Redis
// cannot hold. It does no I/O.

// keyUpdate is what a batch does to the rows of one type that map to one Redis key.
// A string counts as a container with one field, which is empty.
type keyUpdate struct {
	key string
	// redisType is the type's name as Redis's TYPE command returns it.
	redisType string
	// deadline is in Unix milliseconds, or 0 if the key does not expire.
	deadline int64
	// deletes lists fields, and puts alternates between a field and its value.
	deletes [][]byte
	puts    [][]byte
}

// plan returns the updates that have the net effect of a batch. The steps in between
// do not matter, because no client can see them while the script runs. now is in Unix
// milliseconds, and a row that has expired by then is deleted.
func (l layout) plan(batch binlog.Batch, now int64) ([]keyUpdate, error) {
	var updates []keyUpdate
	for _, row := range finalRows(batch) {
		key, field := l.locate(row.Key)
		redisType := rowtype.Of(row.Key.Type()).RedisName

		// The rows are in key order, so those of one container are adjacent.
		last := len(updates) - 1
		if last < 0 || updates[last].key != key || updates[last].redisType != redisType {
			updates = append(updates, keyUpdate{key: key, redisType: redisType})
		}
		update := &updates[len(updates)-1]

		if !row.Exists() || row.Expired(now) {
			update.deletes = append(update.deletes, field)
			continue
		}
		value := row.Visible()
		if err := l.checkStorable(key, row.Key, value); err != nil {
			return nil, err
		}
		update.puts = append(update.puts, field, value)
		update.deadline = row.Deadline
	}

	// Updates that only delete go first, because they may free a key for another type.
	slices.SortStableFunc(updates, func(a, b keyUpdate) int { return min(len(a.puts), 1) - min(len(b.puts), 1) })
	if err := checkOneTypePerKey(updates); err != nil {
		return nil, err
	}
	return updates, nil
}

// finalRows returns the state in which a batch leaves each row that it touches, in key order.
func finalRows(batch binlog.Batch) []*binlog.Row {
	var rows []*binlog.Row
	for _, commit := range batch.Commits {
		for i := range commit.Changes {
			rows = append(rows, &commit.Changes[i].Row)
		}
	}
	// CompactFunc keeps the first of equal keys, so the latest change is put first.
	slices.Reverse(rows)
	slices.SortStableFunc(rows, func(a, b *binlog.Row) int { return a.Key.Compare(b.Key) })
	rows = slices.CompactFunc(rows, func(a, b *binlog.Row) bool { return a.Key.Compare(b.Key) == 0 })

	// During a COPY, changes lie before the cursor and spans after it, so appending the
	// spans keeps the order.
	for _, span := range batch.Spans {
		for i := range span.Rows {
			rows = append(rows, &span.Rows[i])
		}
	}
	return rows
}

// checkStorable refuses a row that would overwrite the Target's metadata, or whose value
// Redis would change. key is the row's Redis key.
func (l layout) checkStorable(key string, row binlog.Key, value []byte) error {
	if strings.HasPrefix(key, l.metadataPrefix) {
		return fmt.Errorf("the feed has the name %.200q, where this sink keeps its metadata: "+
			"add ?typed=true to the URL", key)
	}
	isScore := rowtype.Of(row.Type()).Value == rowtype.Score
	if isScore && !l.roundScores && !isExactAsFloat(value) {
		return fmt.Errorf("%.200s has the score %s, which Redis would round: add ?round_scores=true to the URL, "+
			"or change it on the master and start the sink with --resync", row, value)
	}
	return nil
}

// isExactAsFloat reports whether a score, which is a 64-bit integer in decimal, keeps its
// value as the float64 in which Redis stores it.
func isExactAsFloat(score []byte) bool {
	n, err := strconv.ParseInt(string(score), 10, 64)
	_, accuracy := big.NewInt(n).Float64()
	return err == nil && accuracy == big.Exact
}

// checkOneTypePerKey refuses a batch that writes two types to one key. The updates that
// only delete must come first. The script finds conflicts with the keys that Redis has.
func checkOneTypePerKey(updates []keyUpdate) error {
	writtenType := make(map[string]string, len(updates))
	for _, update := range updates {
		if other, taken := writtenType[update.key]; taken {
			return typeConflictError(update.key, other, update.redisType)
		}
		if len(update.puts) > 0 {
			writtenType[update.key] = update.redisType
		}
	}
	return nil
}
