package engine

import (
	"bytes"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// maintenanceStep bounds the keys that one chore takes before clients get a turn.
const maintenanceStep = 256

// maintenance is what the writer does by itself: it deletes expired keys, purges
// tombstones, trims the outbox and fills the filter of keys with a deadline.
type maintenance struct {
	expire    bool   // deleting expired keys is up to this node
	swept     uint32 // no outbox below this generation is left
	sweepFrom []byte
}

// runMaintenance takes one step of each chore, and reports whether more is left to do.
func (w *writer) runMaintenance() (more bool) {
	if w.engine.WriteError() != nil {
		w.recover()
		return false
	}
	grace := w.engine.options.TombstoneGrace.Milliseconds()
	err := w.transact(false, func(tx *Tx) error {
		if tx.state.Leading && w.maintenance.expire && tx.state.Deadlines > 0 {
			more = tx.expire(grace)
		}
		if tx.state.Mirrored {
			more = tx.purge(grace) || more
		} else {
			more = tx.ttlKeys.fill(tx) || more
		}
		more = w.deleteDroppedOutboxes() || more
		more = w.trimOutbox() || more
		return nil
	})
	if err != nil && w.engine.WriteError() == nil {
		w.engine.options.Logger.Error("cannot expire keys or trim the outbox", "error", err)
	}
	return more && err == nil
}

// expire deletes keys whose deadline has passed. A mirror waits out the grace
// first, since a peer may have renewed them.
func (tx *Tx) expire(grace int64) (more bool) {
	if !tx.state.Mirrored {
		grace = 0
	}
	keys := tx.expiryIndex.due(tx, tx.now-grace)
	for _, key := range keys {
		// The index is derived, so the row's own deadline has the last word.
		old, ok := tx.Stored(key)
		if !ok || !old.Expired(tx.now-grace) {
			continue
		}
		var row binlog.Row
		if tx.state.Mirrored {
			row = expired(old)
		} else {
			row = deleted(old, tx.stamp())
		}
		tx.record(old, binlog.Change{Op: binlog.OpDel, Row: row})
	}
	return len(keys) == maintenanceStep
}

func (tx *Tx) purge(grace int64) (more bool) {
	keys := tx.arrivalIndex.due(tx, tx.now-grace)
	for _, key := range keys {
		tx.deleteTombstone(key)
	}
	return len(keys) == maintenanceStep
}

// timeIndex lists keys by a time. It remembers how far it has been emptied,
// since LevelDB would step over every deleted entry again.
type timeIndex struct {
	prefix byte
	head   []byte // no entry lies below it
}

func (x *timeIndex) add(tx *Tx, when int64, key binlog.Key) {
	entry := timeIndexKey(x.prefix, when, key)
	tx.overlay.put(entry, nil)
	if bytes.Compare(entry, x.head) < 0 {
		x.head = entry
	}
}

// due returns the first keys whose time is at most until. The caller must take
// them out of the index.
func (x *timeIndex) due(tx *Tx, until int64) (keys []binlog.Key) {
	r := leveldb.Range{Start: x.head, Limit: timeIndexKey(x.prefix, until+1, nil)}
	if x.head == nil {
		r.Start = []byte{x.prefix}
	}
	x.head = r.Limit
	tx.walk(r, false, func(entry, _ []byte) bool {
		entry = bytes.Clone(entry)
		_, key := cutSortableInt(entry[1:])
		if keys = append(keys, key); len(keys) == maintenanceStep {
			x.head = entry
		}
		return len(keys) < maintenanceStep
	})
	return keys
}
