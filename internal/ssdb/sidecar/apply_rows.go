package sidecar

import (
	"bytes"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file changes single rows in the way that SSDB does. Our rows hold their own
// deadline, while SSDB keeps deadlines in a separate sorted set and logs them in
// separate records. So writing or deleting a value must leave the deadline alone.

// put writes a row's value, and logs the change as op. It does nothing if the row
// has that value already, so that sinks see only what a repeated COPY really changed.
func (a *applier) put(tx *engine.Tx, op binlog.Op, key binlog.Key, value []byte) {
	a.trackLargeValue(key, len(value))

	old, exists := tx.Stored(key)
	deadline := old.Deadline
	switch {
	case exists && bytes.Equal(old.Value, value):
		return
	case exists && key.Type() == binlog.Queue:
		// We already have an item at this index, so for our sinks it is not a push.
		op = binlog.OpQSet
	case !exists && key.Type() == binlog.KV:
		deadline = a.swapOrphanDeadline(key, 0)
	}
	tx.Put(op, key, value, deadline)
}

// delete removes a row, and returns what it was. Its deadline is kept among the
// quirks until a record of its own removes it.
func (a *applier) delete(tx *engine.Tx, key binlog.Key) binlog.Row {
	old, _ := tx.Stored(key)
	if old.Deadline != 0 {
		a.swapOrphanDeadline(key, old.Deadline)
	}
	tx.Delete(key)
	return old
}

// setDeadline sets the deadline of a plain key, which need not exist. A deadline of
// 0 removes it.
func (a *applier) setDeadline(tx *engine.Tx, key binlog.Key, deadline int64) {
	old, exists := tx.Stored(key)
	switch {
	case !exists:
		a.swapOrphanDeadline(key, deadline)
	case deadline == old.Deadline:
	case deadline == 0:
		tx.Put(binlog.OpPersist, key, old.Value, 0)
	default:
		tx.Put(binlog.OpExpire, key, old.Value, deadline)
	}
}
