package engine

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// Range is the keys, fields or names from From up to, but without, Below. A nil
// bound is open. Reverse visits the same range from its high end.
type Range struct {
	From, Below []byte
	Reverse     bool
}

// Above returns the lowest key above b. It turns an exclusive lower bound into
// a From, and an inclusive upper bound into a Below.
func Above(b []byte) []byte { return keyAfter(b) }

// ScoreBound returns the place of a member with this score in a sorted set's
// order, for the Range of ScanScores. With a nil member it lies just before
// every member of that score.
func ScoreBound(score int64, member []byte) []byte { return sortableInt(score, member) }

// AboveScore returns the place just after every member with this score.
func AboveScore(score int64) []byte {
	if score == math.MaxInt64 {
		return slices.Concat(sortableInt(score, nil), bytes.Repeat([]byte{0xff}, binlog.MaxName+1))
	}
	return sortableInt(score+1, nil)
}

// narrow returns the part of whole that r, which is relative to prefix, takes.
func (r Range) narrow(prefix []byte, whole leveldb.Range) leveldb.Range {
	if from := slices.Concat(prefix, r.From); bytes.Compare(from, whole.Start) > 0 {
		whole.Start = from
	}
	if below := slices.Concat(prefix, r.Below); r.Below != nil && bytes.Compare(below, whole.Limit) < 0 {
		whole.Limit = below
	}
	return whole
}

func (v *View) walkPrefix(prefix []byte, r Range, visit func(key, value []byte) bool) {
	v.walk(r.narrow(prefix, *leveldb.PrefixRange(prefix)), r.Reverse, visit)
}

// walkContainer visits a container's keys in its own order, and keeps clear of the
// deleted keys that lie beyond its ends.
func (v *View) walkContainer(t binlog.Type, name []byte, r Range, visit func(key, value []byte) bool) {
	if b := v.exactMeta(t, name); b.size > 0 {
		prefix := orderPrefix(t, name)
		v.walk(r.narrow(prefix, b.keyRange(t, prefix)), r.Reverse, visit)
	}
}

// ScanKeys visits the plain keys in r that have not expired.
func (v *View) ScanKeys(r Range, visit func(binlog.Row) bool) {
	v.walkPrefix(binlog.Prefix(binlog.KV, nil), r, func(key, state []byte) bool {
		row := v.parse(key, state)
		return row.Expired(v.now) || visit(row)
	})
}

// ScanHash visits the fields of a hash that lie in r.
func (v *View) ScanHash(name []byte, r Range, visit func(binlog.Row) bool) {
	v.ScanFields(binlog.Hash, name, r, visit)
}

// ScanFields is ScanHash for any type that is laid out like a hash.
func (v *View) ScanFields(t binlog.Type, name []byte, r Range, visit func(binlog.Row) bool) {
	v.walkContainer(t, name, r, func(key, state []byte) bool { return visit(v.parse(key, state)) })
}

// ScanScores visits the members of a sorted set by score, then by their bytes.
// The bounds of r come from ScoreBound, Above and AboveScore.
func (v *View) ScanScores(name []byte, r Range, visit func(member []byte, score int64) bool) {
	prefix := len(orderPrefix(binlog.ZSet, name))
	v.walkContainer(binlog.ZSet, name, r, func(key, _ []byte) bool {
		score, member := cutSortableInt(key[prefix:])
		return visit(member, score)
	})
}

// ScanNames visits the hashes, sorted sets or queues whose names lie in r.
func (v *View) ScanNames(t binlog.Type, r Range, visit func(name []byte, size int64) bool) {
	prefix := containerMetaKey(t, nil)
	v.walkPrefix(prefix, r, func(key, stored []byte) bool { return visit(key[len(prefix):], v.parseMeta(stored).size) })
}

// Size returns the number of items in a hash, sorted set or queue.
func (v *View) Size(t binlog.Type, name []byte) int64 { return v.storedMeta(t, name).size }

// ScanQueue visits a queue's items from the one at offset on, which counts from
// the front, or with reverse from the back.
func (v *View) ScanQueue(name []byte, offset int64, reverse bool, visit func(binlog.Row) bool) {
	b := v.exactMeta(binlog.Queue, name)
	if offset < 0 || offset >= b.size {
		return
	}
	r := Range{Reverse: reverse}
	if b.isDense() {
		// One seek finds the first item, and often no other is wanted.
		index := decodeIndex(b.first) + uint64(offset)
		r.From = encodeIndex(index + 1)
		if reverse {
			index = decodeIndex(b.last) - uint64(offset)
			r.From, r.Below = nil, encodeIndex(index)
		}
		more := false
		v.itemsAt(name, index, func(row binlog.Row) bool {
			more = visit(row)
			return false
		})
		offset = 0
		if !more {
			return
		}
	}
	v.walkContainer(binlog.Queue, name, r, func(key, state []byte) bool {
		offset--
		return offset >= 0 || visit(v.parse(key, state))
	})
}

// itemsAt visits the items at one index of a queue, the newest first. In that
// direction it meets the live item before those that were popped from there.
func (v *View) itemsAt(name []byte, index uint64, visit func(binlog.Row) bool) {
	prefix := append(binlog.Prefix(binlog.Queue, name), encodeIndex(index)...)
	v.walk(*leveldb.PrefixRange(prefix), true, func(key, state []byte) bool { return visit(v.parse(key, state)) })
}

func encodeIndex(index uint64) []byte { return binary.BigEndian.AppendUint64(nil, index) }

func decodeIndex(mark []byte) uint64 { return binary.BigEndian.Uint64(mark) }

// ScanRows visits the stored rows above after, up to and including through, in
// key order. Expired keys are among them, and tombstones if asked for.
func (v *View) ScanRows(after, through binlog.Key, tombstones bool, visit func(binlog.Row) bool) {
	r := rowRange(after, through)
	rows := v.open(r, false, uncached)
	defer rows.close()
	var graves leveldb.Range
	if tombstones {
		graves = leveldb.Range{Start: withPrefix(prefixTombstone, r.Start), Limit: withPrefix(prefixTombstone, r.Limit)}
	}
	dead := v.open(graves, false, uncached)
	defer dead.close()
	for haveRow, haveDead := rows.next(), dead.next(); haveRow || haveDead; {
		if haveRow && (!haveDead || bytes.Compare(rows.key, dead.key[1:]) < 0) {
			if row := v.parse(rows.key, rows.value); v.err != nil || !visit(row) {
				return
			}
			haveRow = rows.next()
		} else {
			if row, _ := v.parseTombstone(dead.key[1:], dead.value); v.err != nil || !visit(row) {
				return
			}
			haveDead = dead.next()
		}
	}
}

// ScanAll visits every row and tombstone whose key sorts after the given one, in
// key order, until visit returns false. It reads from one snapshot, and returns
// the store's state as of that snapshot. Both ends of a COPY scan a store with it.
func (e *Engine) ScanAll(after binlog.Key, visit func(binlog.Row) bool) (State, error) {
	var state State
	err := e.Read(func(v *View) error {
		state = v.State()
		v.ScanRows(after, binlog.EndKey(), true, visit)
		return nil
	})
	return state, err
}
