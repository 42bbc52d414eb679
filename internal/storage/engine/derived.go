package engine

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// This file keeps the derived data in step with the rows. Derived data is what each
// node works out for itself and never replicates: the containers' metadata, and the
// indexes by score, by deadline and by a tombstone's arrival.

// replaceRow stores row in place of old, and updates everything that is derived from it.
// Every write to a row ends here, on a master, a replica and a mirror alike.
func (tx *Tx) replaceRow(old, row binlog.Row) {
	existed := old.Exists()
	exists := row.Exists()

	// The row may come from another node. Later local writes must get later stamps.
	tx.state.clock = max(tx.state.clock, row.Newest())

	if exists {
		tx.scratch = row.AppendState(tx.scratch[:0])
		tx.overlay.put(row.Key, tx.scratch)
	} else {
		tx.overlay.delete(row.Key)
	}

	if isTombstone(old) {
		tx.deleteTombstone(old.Key)
	}
	if tx.state.Mirrored && isTombstone(row) {
		tx.putTombstone(row)
	}

	info := rowtype.Of(row.Key.Type())
	if info.CanExpire {
		tx.updateExpiryIndex(row.Key, indexedDeadline(old), indexedDeadline(row))
	}
	if !info.IsContainer() {
		return
	}
	switch info.Order {
	case rowtype.ByScore:
		tx.updateScoreIndex(old, row)
	case rowtype.ByKey, rowtype.ByIndex:
		// A new value does not move such a row, so only an addition or a removal matters.
		if existed != exists {
			tx.resizeContainer(row.Key, exists)
		}
	}
}

// resizeContainer updates a container's metadata for the row at key, which has just been
// added or removed.
func (tx *Tx) resizeContainer(key binlog.Key, added bool) {
	if tx.removalMeta != nil {
		// RemoveAll stores the metadata once, after its last row.
		tx.resizeMeta(tx.removalMeta, key, added)
		return
	}
	meta := tx.storedMeta(key.Type(), key.Name())
	tx.resizeMeta(&meta, key, added)
	tx.putMeta(key.Type(), key.Name(), meta)
}

// resizeMeta is the part of resizeContainer that changes the metadata in memory.
func (tx *Tx) resizeMeta(meta *containerMeta, key binlog.Key, added bool) {
	switch {
	case rowtype.Of(key.Type()).Order == rowtype.ByIndex:
		tx.resizeQueueMeta(meta, key, added)
	case added:
		meta.add(key.Field())
	default:
		meta.remove(key.Field())
	}
}
