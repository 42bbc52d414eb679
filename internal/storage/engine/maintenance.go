package engine

// maintenanceStep is how many keys one maintenance task handles before client writes
// get a turn.
const maintenanceStep = 256

// maintenance is the state of the background work that the writer does between client
// writes. runMaintenance lists the tasks.
type maintenance struct {
	// deleteExpired says that this node deletes expired keys while it leads. It is false
	// if the deletes come from elsewhere; see LeadOptions.KeepExpired.
	deleteExpired bool

	// These two fields are the progress of deleteDroppedOutboxes. No record is left of
	// any outbox generation below deletedBelow, and the next step begins at deleteFrom.
	deletedBelow uint32
	deleteFrom   []byte
}

// runMaintenance does one step of each task in one transaction, and reports whether
// more work is left. While writes are suspended, it only tries to recover the store.
func (w *writer) runMaintenance() (more bool) {
	if w.engine.WriteError() != nil {
		w.tryRecover()
		return false
	}

	err := w.transact(false, func(tx *Tx) error {
		if tx.state.Leading && w.maintenance.deleteExpired && tx.state.Deadlines > 0 {
			more = tx.deleteExpired()
		}
		// Only a mirrored dataset has tombstones. It has no use for the filter of keys
		// with a deadline, since it reads the old row before every write anyway.
		if tx.state.Mirrored {
			more = tx.purgeTombstones() || more
		} else {
			more = tx.ttlKeys.fill(tx) || more
		}
		more = w.deleteDroppedOutboxes() || more
		more = w.trimOutbox() || more
		return nil
	})

	// suspendWrites has already logged a failed write.
	if err != nil && w.engine.WriteError() == nil {
		w.engine.options.Logger.Error("cannot expire keys or trim the outbox", "error", err)
	}
	return more && err == nil
}
