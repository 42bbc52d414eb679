package engine

import (
	"cmp"

	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file runs one transaction on the writer goroutine, and stores it as one atomic
// LevelDB batch.

// transact runs fn, and stores its writes, their commit and the State as one batch.
// If fn or the Tx fails, nothing is stored. durable syncs the batch to disk.
func (w *writer) transact(durable bool, fn func(*Tx) error) error {
	tx := &w.tx
	before := tx.state
	db := w.engine.db.Acquire()
	defer db.Release()
	defer tx.reset()

	now := w.engine.options.Now()
	tx.db = db
	tx.now = now.UnixMilli()
	tx.nowNanos = now.UnixNano()

	err := fn(tx)
	tx.refreshStaleBounds()
	err = cmp.Or(tx.err, err)
	if err == nil && tx.state.Level > before.Level {
		// Release 1 cannot read data of a higher format level. The folder must tell it
		// not to open the store before any such data is on disk.
		err = w.engine.db.RaiseFormat()
	}
	if err != nil {
		tx.state = before
		w.resetCaches()
		return w.engine.recordDamage(err)
	}

	if tx.changeCount > 0 {
		tx.commit(tx.state.Position.Epoch)
	}
	if len(tx.overlay.entries) == 0 {
		return nil
	}
	if err := w.writeBatch(db, durable); err != nil {
		tx.state = before
		return w.suspendWrites(err)
	}
	w.engine.publishState(tx.state)
	return nil
}

// transactExclusive is transact for a function that may change nothing but the State.
// The State is stored even if no row has changed.
func (w *writer) transactExclusive(durable bool, fn func(*Tx) error) error {
	return w.transact(durable, func(tx *Tx) error {
		tx.forceStateWrite()
		return fn(tx)
	})
}

// forceStateWrite makes the transaction store the State even if it writes nothing else.
// transact skips an empty overlay, so this adds a placeholder that writeBatch replaces.
func (tx *Tx) forceStateWrite() { tx.overlay.put(stateKey, nil) }

// writeBatch writes the overlay and the State to LevelDB.
func (w *writer) writeBatch(db *leveldb.Handle, durable bool) error {
	tx := &w.tx
	tx.scratch = tx.state.append(tx.scratch[:0])
	tx.overlay.put(stateKey, tx.scratch)
	tx.overlay.fillBatch(w.batch)

	err := db.Write(w.batch, leveldb.WriteOptions{
		Sync: durable || w.engine.options.Fsync,
		Bulk: tx.importing || !tx.state.Complete(), // An import or a COPY.
	})

	w.batch.Reset()
	if cap(w.batch.Dump()) > maxReusedBytes {
		w.batch = new(leveldb.Batch)
	}
	return err
}

// runJob runs one job of a write group. If the job fails, its writes are rolled back,
// and the other jobs of the group are not affected.
func (tx *Tx) runJob(fn func(*Tx) error) error {
	before := tx.Savepoint()
	tx.jobStart = len(tx.changes)

	err := fn(tx)
	tx.logLimit = 0
	err = cmp.Or(tx.err, err)
	if err != nil {
		tx.Rollback(before)
		tx.err = nil
	}

	// Replicas learn of a higher format level only from a commit, so a job that has
	// changed no row must not raise the level.
	if tx.changeCount == before.changeCount {
		tx.state.Level = before.level
	}
	return err
}

// reset prepares the Tx for the next transaction, and keeps its buffers for reuse.
func (tx *Tx) reset() {
	tx.overlay.reset()
	tx.lastRead = entry{key: tx.lastRead.key[:0]}
	tx.changes = recycle(tx.changes)
	tx.scratch = recycle(tx.scratch)
	tx.changeCount = 0
	tx.jobStart = 0
	tx.importing = false
	tx.err = nil
}
