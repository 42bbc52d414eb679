package engine

import (
	"cmp"
	"errors"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// LeadOptions says how a store is to be led.
type LeadOptions struct {
	// Mirrored marks the dataset as mirrored, for good.
	Mirrored bool
	// KeepExpired leaves deleting expired keys to the caller. They are hidden
	// all the same.
	KeepExpired bool
	// Dataset is for a new store, and Epoch the one to open. Each is drawn at
	// random if it is 0.
	Dataset binlog.DatasetID
	Epoch   binlog.Epoch
}

// CanLead returns why a store in this state must not take writes, or nil.
func (s State) CanLead() error {
	switch {
	case s.Loading:
		return errors.New("an import into this folder was interrupted: run it again to finish it")
	case s.Dataset != 0 && !s.Complete():
		return errors.New("this folder holds an unfinished COPY: start it with --replica-of to let that finish, or to promote it")
	}
	return nil
}

// Lead opens a new epoch with an empty commit, and lets Write change rows.
func (e *Engine) Lead(how LeadOptions) (binlog.Position, error) {
	return e.submit(func(tx *Tx) error {
		s := &tx.state
		if err := s.CanLead(); err != nil {
			return err
		}
		s.Dataset = cmp.Or(s.Dataset, how.Dataset, randomID[binlog.DatasetID]())
		s.Cursor = binlog.EndKey()
		s.StreamSeq = 0
		s.Readable = true
		s.Leading = true
		s.Mirrored = s.Mirrored || how.Mirrored
		e.writer.maintenance.expire = !how.KeepExpired
		tx.commit(cmp.Or(how.Epoch, randomID[binlog.Epoch]()))
		return nil
	}, true, true)
}

// AcceptPartialCopy takes a store that is half healed for a whole one. No other store has
// held its mix of older and newer rows, so it moves to an epoch that no commit
// leads to, and every sink sees a gap.
func (e *Engine) AcceptPartialCopy() error {
	_, err := e.submit(func(tx *Tx) error {
		s := &tx.state
		s.Position.Epoch, s.Cursor, s.StreamSeq = randomID[binlog.Epoch](), binlog.EndKey(), 0
		tx.setHistory(s.History.Extend(s.Position))
		tx.dropOutbox()
		return nil
	}, true, true)
	return err
}

// NewEdition gives the store a new edition, for rows that may differ from those which
// others hold at its position. Whoever follows it from then on copies again.
func (e *Engine) NewEdition() error {
	_, err := e.submit(func(tx *Tx) error {
		tx.NewEdition()
		return nil
	}, true, true)
	return err
}

// NewEdition is Revise as a part of a Write. Rollback does not undo it, which costs
// at most a COPY that was not needed.
func (tx *Tx) NewEdition() {
	tx.state.Edition = randomID[binlog.Edition]()
	tx.state.RelayEdition = randomID[binlog.Edition]()
}

// StepDown ends Lead. Writes that began before it are stored when it returns.
func (e *Engine) StepDown() {
	// It cannot go through the disk, which may be the reason for it.
	_, _ = e.submit(nil, true, false) // fails only once the engine is closed
}

func (w *writer) stepDown() {
	w.tx.state.Leading = false
	w.engine.publishState(w.tx.state)
}

// Load is Write for an import into a store that has never led or followed. Rows
// get the lowest stamp and stay out of the binlog. The store cannot lead until a
// Load with last set.
func (e *Engine) Load(last bool, fn func(*Tx) error) error {
	_, err := e.submit(func(tx *Tx) error {
		s := &tx.state
		if s.Position != (binlog.Position{}) {
			return errors.New("this folder has been served already: import into an empty --dir")
		}
		s.Dataset, s.Cursor = cmp.Or(s.Dataset, randomID[binlog.DatasetID]()), binlog.EndKey()
		s.Loading = !last
		tx.loading = true
		return fn(tx)
	}, true, last)
	return err
}
