package engine

import (
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file starts and stops the writer, and restarts it after a failed write. When
// the disk fails a write, the engine refuses all writes but keeps serving reads. It
// then tries to reopen LevelDB at intervals, until the disk works again.

// recoveryInterval is the least time between two attempts to reopen the store.
const recoveryInterval = time.Second

// start loads the State, begins a new incarnation, and records on disk that the store
// is in use. It runs when the engine is opened, and each time that LevelDB is reopened.
func (w *writer) start() error {
	var state State
	err := w.engine.Read(func(v *View) error {
		state = v.readState()
		return v.checkStateNotLost(state)
	})
	if err != nil {
		return err
	}

	// Leading is not stored, and a master stays one when LevelDB is reopened.
	if previous := w.engine.published.Load(); previous != nil {
		state.Leading = previous.Leading
	}
	state.newIncarnation()
	if state.Node == 0 {
		state.Node = state.author // A new store takes this random id for good.
	}
	state.closedCleanly = false
	w.tx.state = state
	w.resetCaches()

	return w.transactExclusive(true, func(tx *Tx) error {
		// A reopened store may lack commits that others have already seen. An epoch
		// must never use a seq twice, so a master continues in a new epoch.
		if state.Leading {
			tx.commit(randomID[binlog.Epoch]())
		}
		return nil
	})
}

// startReadOnly is called after start has failed, and reports whether the engine can
// open all the same. It can if only the write at the end of start failed: the store
// then serves reads until the writer recovers. A new store cannot open in that way,
// because it holds nothing yet, not even its id.
func (w *writer) startReadOnly() bool {
	if w.engine.WriteError() == nil {
		return false
	}
	var stored State
	err := w.engine.Read(func(v *View) error {
		stored = v.readState()
		return nil
	})
	if err != nil || stored.Node == 0 {
		return false
	}
	w.engine.publishState(w.tx.state)
	return true
}

// stop records a clean shutdown, which also syncs all earlier writes to disk. If
// writes are suspended, it first makes one last attempt to recover.
func (w *writer) stop() error {
	w.nextRecovery = time.Time{}
	if w.engine.WriteError() != nil {
		w.tryRecover()
	}
	if err := w.engine.WriteError(); err != nil {
		return err
	}
	return w.transactExclusive(true, func(tx *Tx) error {
		tx.state.closedCleanly = true
		return nil
	})
}

// resetCaches drops what the writer keeps in memory about the store's contents. After
// a failed transaction or a reopen, that may describe writes which were never stored.
func (w *writer) resetCaches() {
	w.tx.expiryIndex = timeIndex{prefix: prefixExpiry}
	w.tx.arrivalIndex = timeIndex{prefix: prefixArrival}
	w.tx.ttlKeys = ttlKeyFilter{}
	w.maintenance.deletedBelow = 0
	w.maintenance.deleteFrom = nil
}

// suspendWrites makes all writes fail until tryRecover succeeds. It returns the error
// for the write that has just failed. That write may have reached the disk, and would
// then be there after the store is reopened.
func (w *writer) suspendWrites(cause error) error {
	err := fmt.Errorf("the store takes no writes: %w: %s", cause, leveldb.WriteErrorHint(cause))
	w.engine.writeError.Store(&err)
	w.engine.options.Logger.Error("a write to the store failed", "error", err)
	return fmt.Errorf("the outcome of this write is unknown, and %w", err)
}

// tryRecover tries to make the store writable again, unless the last attempt was too recent.
func (w *writer) tryRecover() {
	if time.Now().Before(w.nextRecovery) {
		return
	}
	err := w.engine.db.Reopen()
	if err == nil {
		err = w.start()
	}
	w.nextRecovery = time.Now().Add(recoveryInterval)
	if err != nil {
		w.engine.options.Logger.Debug("the store cannot recover yet", "error", err)
		return
	}
	w.engine.writeError.Store(nil)
	w.engine.options.Logger.Info("the store takes writes again")
}
