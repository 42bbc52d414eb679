package engine

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// In a mirrored dataset a deleted row leaves a tombstone, which keeps the stamp of the
// delete. Without it, a peer's older write would bring the row back. A tombstone is
// stored under its own prefix, so that reads and scans of rows never meet it.
//
// Its value is the time at which it arrived on this node, followed by the row's state.
// Each node purges a tombstone when Options.TombstoneGrace has passed since that time.

// tombstone returns the tombstone at key, and when it arrived in Unix milliseconds.
func (v *View) tombstone(key binlog.Key) (row binlog.Row, arrived int64, ok bool) {
	stored, ok := v.get(withPrefix(prefixTombstone, key))
	if !ok {
		return absentRow(key), 0, false
	}
	row, arrived = v.parseTombstone(key, stored)
	return row, arrived, true
}

func (v *View) parseTombstone(key, stored []byte) (row binlog.Row, arrived int64) {
	if len(stored) < sortableIntSize {
		v.fail(codec.ErrDamaged)
		return absentRow(key), 0
	}
	arrived, state := cutSortableInt(stored)
	return v.parseRow(key, state), arrived
}

func (tx *Tx) putTombstone(row binlog.Row) {
	value := row.AppendState(sortableInt(tx.now, nil))
	tx.overlay.put(withPrefix(prefixTombstone, row.Key), value)
	tx.arrivalIndex.add(tx, tx.now, row.Key)
}

func (tx *Tx) deleteTombstone(key binlog.Key) {
	if _, arrived, ok := tx.tombstone(key); ok {
		tx.overlay.delete(withPrefix(prefixTombstone, key))
		tx.overlay.delete(timeIndexKey(prefixArrival, arrived, key))
	}
}

// purgeTombstones deletes some of the tombstones whose grace period is over, and
// reports whether more may be left.
func (tx *Tx) purgeTombstones() (more bool) {
	keys := tx.arrivalIndex.due(tx, tx.now-tx.grace.Milliseconds())
	for _, key := range keys {
		tx.deleteTombstone(key)
	}
	return len(keys) == maintenanceStep
}
