package engine

import (
	"cmp"
	"errors"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file has the changes of State that go with a change of the node's role. A store
// that leads takes client writes, and numbers them itself. One that does not lead changes
// its rows only through Apply or Load.

// LeadOptions are the options of Lead.
type LeadOptions struct {
	// Mirrored makes the dataset a mirrored one. That cannot be undone.
	Mirrored bool
	// KeepExpired leaves it to the caller to delete expired keys, as when they are
	// replicated from a real SSDB. Reads still hide them.
	KeepExpired bool
	// Dataset is the id to give a store that has no dataset yet, and Epoch is the epoch
	// to open. Each is picked at random if it is 0.
	Dataset binlog.DatasetID
	Epoch   binlog.Epoch
}

// CanLead returns nil if a store in this State may take client writes, and otherwise the
// reason why it must not.
func (s State) CanLead() error {
	switch {
	case s.Loading:
		return errors.New("an import into this folder was interrupted: run it again to finish it")
	case s.Dataset != 0 && !s.Complete():
		return errors.New("this folder holds an unfinished COPY: " +
			"start it with --replica-of to let that finish, or to promote it")
	}
	return nil
}

// Lead lets Write change rows. It opens a new epoch with an empty commit, and returns the
// position after that commit.
func (e *Engine) Lead(options LeadOptions) (binlog.Position, error) {
	return e.writeDurably(func(tx *Tx) error {
		state := &tx.state
		if err := state.CanLead(); err != nil {
			return err
		}
		state.Dataset = cmp.Or(state.Dataset, options.Dataset, randomID[binlog.DatasetID]())
		state.Cursor = binlog.EndKey()
		state.StreamSeq = 0
		state.Readable = true
		state.Leading = true
		state.Mirrored = state.Mirrored || options.Mirrored
		e.writer.maintenance.deleteExpired = !options.KeepExpired

		tx.commit(cmp.Or(options.Epoch, randomID[binlog.Epoch]()))
		return nil
	})
}

// StepDown makes the engine refuse client writes again. When it returns, the writes that
// were queued before it have finished.
func (e *Engine) StepDown() {
	// A failing disk may be the reason for stepping down, so this must not need a write.
	// The writer treats a job without a function as a request for stepDown. The job
	// reports an error only if the engine is closed or the disk has failed, and the
	// engine takes no writes then either.
	_, _ = e.submit(nil, jobOptions{exclusive: true})
}

func (w *writer) stepDown() {
	w.tx.state.Leading = false
	w.engine.publishState(w.tx.state)
}

// AcceptPartialCopy declares an unfinished COPY complete, so that the store can lead.
//
// The store then holds a mix of older and newer rows that no other store has ever held.
// So it moves to a new epoch that no commit leads to. Every sink sees a gap there, and
// starts a COPY.
func (e *Engine) AcceptPartialCopy() error {
	_, err := e.writeDurably(func(tx *Tx) error {
		state := &tx.state
		state.Position.Epoch = randomID[binlog.Epoch]()
		state.Cursor = binlog.EndKey()
		state.StreamSeq = 0
		tx.setHistory(state.History.Extend(state.Position))
		tx.dropOutbox()
		return nil
	})
	return err
}

// NewEdition gives the store a new edition. Call it when the store's rows may differ
// from those that other nodes hold at the same position. Every sink that follows the
// store from then on starts a COPY.
func (e *Engine) NewEdition() error {
	_, err := e.writeDurably(func(tx *Tx) error {
		tx.NewEdition()
		return nil
	})
	return err
}

// NewEdition does what Engine.NewEdition does, as part of a Write. Rollback does not undo
// it, which costs at most a COPY that was not needed.
func (tx *Tx) NewEdition() {
	tx.state.Edition = randomID[binlog.Edition]()
	tx.state.RelayEdition = randomID[binlog.Edition]()
}
