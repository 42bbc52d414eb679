package engine

import (
	"bytes"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file has the scans that serve more than one row type. The scans of plain keys,
// sorted sets and queues are in kv.go, zset.go and queue.go.

// Range selects the keys, fields or names from From up to but not including Below. A nil
// bound leaves that side open. Reverse visits the same range from its high end.
type Range struct {
	From, Below []byte
	Reverse     bool
}

// Above returns the lowest key that is greater than bound. It turns an exclusive lower
// bound into a From, and an inclusive upper bound into a Below.
func Above(bound []byte) []byte { return keyAfter(bound) }

// within returns the stored keys that r selects, limited to outer. The bounds of r are
// relative to prefix.
func (r Range) within(prefix []byte, outer leveldb.Range) leveldb.Range {
	keys := outer
	if start := slices.Concat(prefix, r.From); bytes.Compare(start, keys.Start) > 0 {
		keys.Start = start
	}
	if limit := slices.Concat(prefix, r.Below); r.Below != nil && bytes.Compare(limit, keys.Limit) < 0 {
		keys.Limit = limit
	}
	return keys
}

// walkPrefix visits the stored keys that begin with prefix and continue within r.
func (v *View) walkPrefix(prefix []byte, r Range, visit func(key, value []byte) bool) {
	keys := r.within(prefix, *leveldb.PrefixRange(prefix))
	v.walk(keys, r.Reverse, visit)
}

// walkContainer visits the stored keys of a container's items whose sort keys lie in r.
// It stays within the container's bounds, and so avoids the deleted keys beyond them.
func (v *View) walkContainer(rowType binlog.Type, name []byte, r Range, visit func(key, value []byte) bool) {
	meta := v.exactMeta(rowType, name)
	if meta.size <= 0 {
		return
	}
	prefix := orderPrefix(rowType, name)
	keys := r.within(prefix, meta.keyRange(rowType, prefix))
	v.walk(keys, r.Reverse, visit)
}

// ScanFields visits the rows of a container whose fields lie in r. The type must be laid
// out like a hash, which is rowtype.NameAndField with the order rowtype.ByKey.
func (v *View) ScanFields(rowType binlog.Type, name []byte, r Range, visit func(binlog.Row) bool) {
	v.walkContainer(rowType, name, r, func(key, state []byte) bool {
		return visit(v.parseRow(key, state))
	})
}

// ScanNames visits the containers of one type whose names lie in r.
func (v *View) ScanNames(rowType binlog.Type, r Range, visit func(name []byte, size int64) bool) {
	prefix := containerMetaKey(rowType, nil)
	v.walkPrefix(prefix, r, func(key, stored []byte) bool {
		return visit(key[len(prefix):], v.parseMeta(stored).size)
	})
}

// ScanRows visits the rows of every type whose keys are greater than after and at most
// through, in key order. It includes expired rows, and tombstones if they are asked for.
func (v *View) ScanRows(after, through binlog.Key, withTombstones bool, visit func(binlog.Row) bool) {
	rowKeys := rowRange(after, through)
	rows := v.newCursor(rowKeys, false, bypassCache)
	defer rows.close()

	var tombstoneKeys leveldb.Range // It is empty unless tombstones are wanted.
	if withTombstones {
		tombstoneKeys.Start = withPrefix(prefixTombstone, rowKeys.Start)
		tombstoneKeys.Limit = withPrefix(prefixTombstone, rowKeys.Limit)
	}
	tombstones := v.newCursor(tombstoneKeys, false, bypassCache)
	defer tombstones.close()

	// Merge the two cursors. A tombstone's key is the row's key after one prefix byte.
	haveRow := rows.next()
	haveTombstone := tombstones.next()
	for haveRow || haveTombstone {
		rowIsNext := haveRow && (!haveTombstone || bytes.Compare(rows.key, tombstones.key[1:]) < 0)
		if rowIsNext {
			row := v.parseRow(rows.key, rows.value)
			if v.err != nil || !visit(row) {
				return
			}
			haveRow = rows.next()
		} else {
			tombstone, _ := v.parseTombstone(tombstones.key[1:], tombstones.value)
			if v.err != nil || !visit(tombstone) {
				return
			}
			haveTombstone = tombstones.next()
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
