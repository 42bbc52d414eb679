package redissink

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// layout says how rows stand in Redis.
type layout struct {
	prefix      string
	books       string // what the keys of the Target's own books begin with
	typed       bool
	roundScores bool
}

// String is stored in Redis: a copy that was made with another layout is made again.
func (l layout) String() string {
	return fmt.Sprintf("typed=%t round_scores=%t", l.typed, l.roundScores)
}

func (l layout) key(row binlog.Key) string {
	name := row.Name()
	if row.Type() == binlog.KV {
		name = row.Field()
	}
	if l.typed {
		return l.prefix + row.Type().String() + ":" + string(name)
	}
	return l.prefix + string(name)
}

// group is what a batch does to one Redis key, for one type.
type group struct {
	key      string
	kind     string // as Redis's TYPE says it
	deadline int64
	deletes  [][]byte // fields
	puts     [][]byte // field, value, field, value
}

var kinds = map[binlog.Type]string{binlog.KV: "string", binlog.Hash: "hash", binlog.ZSet: "zset", binlog.Queue: "list"}

func clash(key, one, other string) error {
	return fmt.Errorf("the feed uses the name %.200q for a %s and for a %s, and a Redis key has one type: add ?typed=true to the URL, or delete one of them on the master and start the sink with --resync", key, one, other)
}

// plan returns the net effect of a batch, which is all that a reader can see of
// one script. Groups that only delete come first, since they may free a name.
func (l layout) plan(b binlog.Batch, now int64) ([]group, error) {
	var groups []group
	for _, row := range lastStates(b) {
		key := l.key(row.Key)
		kind := kinds[row.Key.Type()]
		if n := len(groups); n == 0 || groups[n-1].key != key || groups[n-1].kind != kind {
			groups = append(groups, group{key: key, kind: kind})
		}
		g := &groups[len(groups)-1]
		field := row.Key.Field()
		if row.Key.Type() == binlog.KV {
			field = nil
		}
		if !row.Exists() || row.Expired(now) {
			g.deletes = append(g.deletes, field)
			continue
		}
		value := row.Visible()
		if strings.HasPrefix(key, l.books) {
			return nil, fmt.Errorf("the feed has the name %.200q, where this sink keeps its books: add ?typed=true to the URL", key)
		} else if row.Key.Type() == binlog.ZSet && !l.roundScores && !fitsDouble(value) {
			return nil, fmt.Errorf("%.200s has the score %s, which Redis would round: add ?round_scores=true to the URL, or change it on the master and start the sink with --resync", row.Key, value)
		}
		g.puts = append(g.puts, field, value)
		g.deadline = row.Deadline
	}
	slices.SortStableFunc(groups, func(a, b group) int { return min(len(a.puts), 1) - min(len(b.puts), 1) })
	written := make(map[string]string, len(groups))
	for _, g := range groups {
		if other, taken := written[g.key]; taken {
			return nil, clash(g.key, other, g.kind)
		} else if len(g.puts) > 0 {
			written[g.key] = g.kind
		}
	}
	return groups, nil
}

// lastStates returns the rows of a batch as it leaves them, in key order.
func lastStates(b binlog.Batch) []*binlog.Row {
	var rows []*binlog.Row
	for _, c := range b.Commits {
		for i := range c.Changes {
			rows = append(rows, &c.Changes[i].Row)
		}
	}
	slices.Reverse(rows)
	slices.SortStableFunc(rows, func(a, b *binlog.Row) int { return a.Key.Compare(b.Key) })
	rows = slices.CompactFunc(rows, func(a, b *binlog.Row) bool { return a.Key.Compare(b.Key) == 0 })
	// Spans lie past the cursor, and so past all changes.
	for _, span := range b.Spans {
		for i := range span.Rows {
			rows = append(rows, &span.Rows[i])
		}
	}
	return rows
}

func fitsDouble(score []byte) bool {
	n, err := strconv.ParseInt(string(score), 10, 64)
	_, accuracy := big.NewInt(n).Float64()
	return err == nil && accuracy == big.Exact
}
