package engine

import (
	"bytes"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file has the two maintenance tasks that delete records from the outbox.

// trimTarget returns the size to which an outbox is trimmed. It is a little below the
// retention, so that the next write does not call for another trim.
func trimTarget(retention int64) int64 {
	const maxSlack = 1 << 20
	return retention - min(retention/16, maxSlack)
}

func (w *writer) outboxOverRetention() bool {
	return w.tx.state.OutboxBytes > w.engine.options.Retention
}

// trimOutbox deletes some of the oldest commits if the outbox is over its retention, and
// reports whether more work is left.
func (w *writer) trimOutbox() (more bool) {
	tx := &w.tx
	state := &tx.state
	// If an earlier maintenance task has failed, the whole transaction will be undone.
	if !w.outboxOverRetention() || tx.err != nil {
		return false
	}

	target := trimTarget(w.engine.options.Retention)
	for range maintenanceStep {
		if state.OutboxBytes <= target {
			break
		}
		key := outboxKey(state.outboxGeneration, state.Oldest)
		stored, _ := tx.get(key)
		if tx.err != nil && !isPermanentDamage(tx.err) {
			// The read may work next time. The outbox must not be dropped for that,
			// because it may hold commits that have not been published.
			return false
		}

		header, err := binlog.ParseHeader(stored)
		if err != nil {
			// Only this header says where the next record is, so the trim cannot go on.
			w.engine.options.Logger.Error(
				"the outbox is damaged and is dropped; sinks that need it will catch up by COPY",
				"after", state.Oldest, "error", err)
			tx.dropOutbox()
			tx.err = nil
			return true
		}
		tx.overlay.delete(key)
		state.Oldest = header.End
		state.OutboxBytes -= int64(len(key) + len(stored))
	}
	return w.outboxOverRetention()
}

// deleteDroppedOutboxes deletes some of the records that dropOutbox has left behind in
// earlier generations, and reports whether more may be left.
func (w *writer) deleteDroppedOutboxes() (more bool) {
	tx := &w.tx
	progress := &w.maintenance
	generation := tx.state.outboxGeneration
	if progress.deletedBelow == generation {
		return false
	}
	if progress.deleteFrom == nil {
		progress.deleteFrom = outboxPrefix(0)
	}

	var keys [][]byte
	dropped := leveldb.Range{Start: progress.deleteFrom, Limit: outboxPrefix(generation)}
	tx.walk(dropped, false, func(key, _ []byte) bool {
		keys = append(keys, bytes.Clone(key))
		return len(keys) < maintenanceStep
	})
	for _, key := range keys {
		tx.overlay.delete(key)
		progress.deleteFrom = key
	}

	more = len(keys) == maintenanceStep
	if !more {
		progress.deletedBelow = generation
	}
	return more
}
