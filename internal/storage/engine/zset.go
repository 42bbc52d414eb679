package engine

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file keeps the score index of sorted sets. A member's row is stored under the
// member, with the score as its value, so that a score can be looked up directly. Clients
// also read members in the order of their scores, and the index provides that order.
//
// An entry of the index has no value. Its key is prefixScore, the length of the set's
// name, the name, and then the member's sort key, which is its score and the member
// itself. The key has no type tag, so only one row type can be ordered by score.

// nameLengthSize is the size of the length that precedes a container's name in a key.
const nameLengthSize = 2

// ScanScores visits the members of a sorted set in the order of their scores. Members
// with equal scores come in byte order. Make the bounds of r with ScoreBound, Above and
// AboveScore.
func (v *View) ScanScores(name []byte, r Range, visit func(member []byte, score int64) bool) {
	prefixSize := len(orderPrefix(binlog.ZSet, name))
	v.walkContainer(binlog.ZSet, name, r, func(key, _ []byte) bool {
		score, member := cutSortableInt(key[prefixSize:])
		return visit(member, score)
	})
}

// ScoreBound returns the sort key of a member with this score, as a bound for ScanScores.
// With a nil member, the bound lies just before every member that has the score.
func ScoreBound(score int64, member []byte) []byte { return sortableInt(score, member) }

// AboveScore returns the bound that lies just after every member with this score.
func AboveScore(score int64) []byte {
	if score == math.MaxInt64 {
		// There is no next score, so use a member that sorts after every real one.
		return sortableInt(score, bytes.Repeat([]byte{0xff}, binlog.MaxName+1))
	}
	return sortableInt(score+1, nil)
}

func parseScore(row binlog.Row) (int64, error) {
	return strconv.ParseInt(string(row.Visible()), 10, 64)
}

// scoreSortKey returns a member's sort key, or nil if the member does not exist. It fails
// the Write if the score is not an integer.
func (tx *Tx) scoreSortKey(row binlog.Row) []byte {
	if !row.Exists() {
		return nil
	}
	score, err := parseScore(row)
	if err != nil {
		tx.abort(fmt.Errorf("%v: its score %w", row.Key, ErrNotInteger))
	}
	return sortableInt(score, row.Key.Field())
}

// intactScoreSortKey returns the sort key of a member that parseIntactRow has accepted.
func intactScoreSortKey(row binlog.Row) []byte {
	score, _ := parseScore(row) // parseIntactRow has checked the score.
	return sortableInt(score, row.Key.Field())
}

// updateScoreIndex updates the index and the set's metadata for a member that has been
// added, removed or given a new score.
func (tx *Tx) updateScoreIndex(old, row binlog.Row) {
	oldSortKey := tx.scoreSortKey(old)
	newSortKey := tx.scoreSortKey(row)
	if bytes.Equal(oldSortKey, newSortKey) {
		return
	}

	name := row.Key.Name()
	meta := tx.storedMeta(binlog.ZSet, name)
	prefix := orderPrefix(binlog.ZSet, name)
	if oldSortKey != nil {
		tx.overlay.delete(append(prefix, oldSortKey...))
		meta.remove(oldSortKey)
	}
	if newSortKey != nil {
		tx.overlay.put(append(prefix, newSortKey...), nil)
		meta.add(newSortKey)
	}
	tx.putMeta(binlog.ZSet, name, meta)
}

// rowKeyOfScoreEntry returns the key of the member that an entry of the score index
// refers to. It returns nil if the entry is too damaged to tell.
func rowKeyOfScoreEntry(indexKey []byte) binlog.Key {
	rest := indexKey[1:]
	if len(rest) < nameLengthSize {
		return nil
	}
	nameEnd := nameLengthSize + int(binary.BigEndian.Uint16(rest))
	memberStart := nameEnd + sortableIntSize
	if memberStart > len(rest) || len(rest)-memberStart > binlog.MaxName {
		return nil
	}
	return binlog.ZSetKey(rest[nameLengthSize:nameEnd], rest[memberStart:])
}
