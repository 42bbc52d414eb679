package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file has the writes of a replica. They store rows exactly as another store sent
// them, either in commits from its feed or in the spans of a COPY.

// Apply stores a batch from a sink and the batch's checkpoint, as one atomic write. The
// engine must not be leading.
func (e *Engine) Apply(batch binlog.Batch) error {
	_, err := e.ApplyIn(e.State().Incarnation, batch)
	return err
}

// ApplyIn is Apply for a caller that read the store's checkpoint in the incarnation id.
// It fails with ErrNewIncarnation if that incarnation has ended. It returns the store's
// incarnation after the batch, which is a new one if the batch begins a COPY.
func (e *Engine) ApplyIn(id Incarnation, batch binlog.Batch) (Incarnation, error) {
	return e.apply(id, batch, e.options.Relay)
}

// Replay stores complete commits that continue from the store's position, and keeps them
// in the outbox. It gives a master back the writes that it has lost, but that its feed
// still has.
func (e *Engine) Replay(commits []binlog.Commit) error {
	if len(commits) == 0 {
		return nil
	}
	state := e.State()
	last := commits[len(commits)-1]
	checkpoint := state.Checkpoint
	checkpoint.Position = last.End
	checkpoint.Mirrored = last.Mirrored
	checkpoint.StreamSeq = 0
	checkpoint.Level = max(checkpoint.Level, last.Level)

	_, err := e.apply(state.Incarnation, binlog.Batch{Commits: commits, Checkpoint: checkpoint}, true)
	return err
}

func (e *Engine) apply(id Incarnation, batch binlog.Batch, keepCommits bool) (after Incarnation, err error) {
	applyBatch := func(tx *Tx) error {
		if err := tx.RequireIncarnation(id); err != nil {
			return err
		}
		err := tx.applyBatch(batch, keepCommits)
		after = tx.state.Incarnation
		return err
	}
	_, err = e.submit(applyBatch, jobOptions{exclusive: true})
	return after, err
}

// applyBatch stores a batch. keepCommits asks for its commits to be added to the outbox.
func (tx *Tx) applyBatch(batch binlog.Batch, keepCommits bool) error {
	state := &tx.state
	checkpoint := batch.Checkpoint
	if state.Leading {
		return errors.New("a store that takes writes cannot follow a feed")
	}
	// During a COPY the sink leaves out the changes to rows that have not been copied
	// yet. Such commits are incomplete, so they must not be passed on.
	keepCommits = keepCommits && state.Complete() && !batch.Reset

	state.Mirrored = checkpoint.Mirrored
	if batch.Reset { // A COPY begins.
		state.newIncarnation()
		state.Readable = state.Readable && state.Dataset == checkpoint.Dataset
		state.Loading = false
		state.Position = checkpoint.Position
		tx.setHistory(batch.History)
	}

	for _, commit := range batch.Commits {
		if err := tx.applyCommit(commit, keepCommits); err != nil {
			return err
		}
	}
	tx.installSpans(batch.Spans, tx.replaceRow)
	if state.Position != checkpoint.Position {
		return fmt.Errorf("a batch leaves the store at %v, but its checkpoint says %v",
			state.Position, checkpoint.Position)
	}

	if batch.Synced { // A COPY ends.
		state.RelayEdition = randomID[binlog.Edition]()
	}
	checkpoint.Cursor = slices.Clone(checkpoint.Cursor)
	state.Checkpoint = checkpoint
	state.Readable = state.Readable || checkpoint.Complete()
	if !keepCommits {
		// The outbox must reach the store's position without a gap, which it no longer does.
		tx.dropOutbox()
	}
	return nil
}

// applyCommit stores one commit's rows, and adds the commit to the outbox if keep is set.
func (tx *Tx) applyCommit(commit binlog.Commit, keep bool) error {
	if commit.Prev != tx.state.Position {
		return fmt.Errorf("a commit follows %v, but the store is at %v", commit.Prev, tx.state.Position)
	}
	if commit.End == commit.Prev {
		return nil
	}

	for _, change := range commit.Changes {
		row := change.Row
		if !commit.Mirrored && !row.Exists() {
			row = absentRow(row.Key) // Only a mirrored dataset keeps tombstones.
		}
		// This store has the same rows as the commit's node had, so Added proves that the
		// row is absent here too, which saves a read. A mirrored store must still read.
		// Each node purges tombstones in its own time, so this one may still have one.
		old := absentRow(row.Key)
		if !change.Added || tx.state.Mirrored {
			old = tx.rowToOverwrite(row.Key)
		}
		tx.replaceRow(old, row)
		if keep {
			tx.changes = change.Append(tx.changes)
		}
	}

	if keep {
		tx.appendToOutbox(commit)
	} else {
		tx.advancePosition(commit)
	}
	return nil
}

// installSpans makes the key range of each span hold exactly the span's rows. It calls
// replace for each row that differs.
func (tx *Tx) installSpans(spans []binlog.Span, replace func(old, row binlog.Row)) {
	// All the reads come before the first write. A scan after a write would make the
	// overlay build its ordered index.
	existing := make([][]binlog.Row, len(spans))
	for i, span := range spans {
		tx.ScanRows(span.After, span.Through, true, func(row binlog.Row) bool {
			existing[i] = append(existing[i], row.Clone())
			return true
		})
	}
	for i, span := range spans {
		diffRows(existing[i], span.Rows, replace)
	}
}

// diffRows calls replace for each difference between two lists of rows in key order. An
// existing row that is not wanted is swept: it is replaced by an absent row, and leaves
// no tombstone.
func diffRows(existing, wanted []binlog.Row, replace func(old, row binlog.Row)) {
	for _, row := range wanted {
		for len(existing) > 0 && existing[0].Key.Compare(row.Key) < 0 {
			replace(existing[0], absentRow(existing[0].Key))
			existing = existing[1:]
		}
		old := absentRow(row.Key)
		if len(existing) > 0 && existing[0].Key.Compare(row.Key) == 0 {
			old = existing[0]
			existing = existing[1:]
		}
		if !old.Equal(row) {
			replace(old, row)
		}
	}
	for _, old := range existing {
		replace(old, absentRow(old.Key))
	}
}
