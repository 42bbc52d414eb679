package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Apply stores one step of a copy of another store, with its checkpoint, as one
// atomic write. The engine must not be leading.
func (e *Engine) Apply(b binlog.Batch) error {
	_, err := e.ApplyIn(e.State().Incarnation, b)
	return err
}

// ApplyIn is Apply for a caller that read the store's checkpoint in incarnation
// id, and fails with ErrNewIncarnation if that has ended. It returns the
// incarnation that the batch leaves the store in.
func (e *Engine) ApplyIn(id Incarnation, b binlog.Batch) (Incarnation, error) {
	return e.apply(id, b, e.options.Relay)
}

// Replay stores whole commits that continue the store, and keeps them in the
// outbox. It gives a master back the writes that only its feed still has.
func (e *Engine) Replay(commits []binlog.Commit) error {
	if len(commits) == 0 {
		return nil
	}
	state := e.State()
	last := commits[len(commits)-1]
	cp := state.Checkpoint
	cp.Position = last.End
	cp.Mirrored = last.Mirrored
	cp.StreamSeq = 0
	cp.Level = max(cp.Level, last.Level)
	_, err := e.apply(state.Incarnation, binlog.Batch{Commits: commits, Checkpoint: cp}, true)
	return err
}

func (e *Engine) apply(id Incarnation, b binlog.Batch, relay bool) (after Incarnation, err error) {
	_, err = e.submit(func(tx *Tx) error {
		if err := tx.RequireIncarnation(id); err != nil {
			return err
		}
		err := tx.applyBatch(b, relay)
		after = tx.state.Incarnation
		return err
	}, true, false)
	return after, err
}

func (tx *Tx) applyBatch(b binlog.Batch, relay bool) error {
	s := &tx.state
	cp := b.Checkpoint
	if s.Leading {
		return errors.New("a store that takes writes cannot follow a feed")
	}
	// During COPY commits lack changes, so they are of no use to a relay.
	relay = relay && s.Complete() && !b.Reset
	s.Mirrored = cp.Mirrored
	if b.Reset {
		s.newIncarnation()
		s.Readable = s.Readable && s.Dataset == cp.Dataset
		s.Loading = false
		s.Position = cp.Position
		tx.setHistory(b.History)
	}
	for _, c := range b.Commits {
		if err := tx.applyCommit(c, relay); err != nil {
			return err
		}
	}
	tx.install(b.Spans, tx.replace)
	if s.Position != cp.Position {
		return fmt.Errorf("a batch leaves the store at %v, but its checkpoint says %v", s.Position, cp.Position)
	}
	if b.Synced {
		s.RelayEdition = randomID[binlog.Edition]()
	}
	cp.Cursor = slices.Clone(cp.Cursor)
	s.Checkpoint, s.Readable = cp, s.Readable || cp.Complete()
	if !relay {
		tx.dropOutbox()
	}
	return nil
}

func (tx *Tx) applyCommit(c binlog.Commit, relay bool) error {
	if c.Prev != tx.state.Position {
		return fmt.Errorf("a commit follows %v, but the store is at %v", c.Prev, tx.state.Position)
	}
	if c.End == c.Prev {
		return nil
	}
	for _, change := range c.Changes {
		row := change.Row
		if !c.Mirrored && !row.Exists() {
			row = absent(row.Key)
		}
		// The store is where the commit's node was, so Added spares it the read.
		// Not so with tombstones, which each node purges in its own time.
		old := absent(row.Key)
		if !change.Added || tx.state.Mirrored {
			old = tx.rowToOverwrite(row.Key)
		}
		tx.replace(old, row)
		if relay {
			tx.changes = change.Append(tx.changes)
		}
	}
	if relay {
		tx.log(c)
	} else {
		tx.advance(c)
	}
	return nil
}

// install makes each span's range hold exactly the span's rows, by calls to
// replace. A row that a span lacks goes without a tombstone.
func (tx *Tx) install(spans []binlog.Span, replace func(old, row binlog.Row)) {
	// All is read before anything is written, which spares the overlay its index.
	stale := make([][]binlog.Row, len(spans))
	for i, span := range spans {
		tx.ScanRows(span.After, span.Through, true, func(row binlog.Row) bool {
			stale[i] = append(stale[i], row.Clone())
			return true
		})
	}
	for i, span := range spans {
		olds := stale[i]
		for _, row := range span.Rows {
			for ; len(olds) > 0 && olds[0].Key.Compare(row.Key) < 0; olds = olds[1:] {
				replace(olds[0], absent(olds[0].Key))
			}
			old := absent(row.Key)
			if len(olds) > 0 && olds[0].Key.Compare(row.Key) == 0 {
				old = olds[0]
				olds = olds[1:]
			}
			if !old.Equal(row) {
				replace(old, row)
			}
		}
		for _, old := range olds {
			replace(old, absent(old.Key))
		}
	}
}
