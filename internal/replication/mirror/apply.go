package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file turns one batch from a peer's feed into writes to the store. Each write
// runs the guards of guards.go and merges rows with merge.go, and the last one also
// stores the link's progress.

// Apply implements sink.Target. It merges one batch from the peer into the store.
func (l *Link) Apply(_ context.Context, batch binlog.Batch) error {
	replaced, err := l.mergeBatch(batch)
	if replaced && l.options.OnReplaced != nil {
		l.options.OnReplaced(l)
	}
	return err
}

// mergeBatch merges a batch, in one atomic write if it can. It reports whether the
// batch ended a COPY that replaced the store's rows.
func (l *Link) mergeBatch(batch binlog.Batch) (replaced bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()

	merge := newBatchMerge(batch, l.latestWrites, l.options.Now(), l.options.TombstoneGrace)
	for done := false; !done; {
		done, err = l.mergeStep(&merge)
		if errors.Is(err, engine.ErrTooLarge) && merge.logLimit > stepBytes {
			// No commit can hold the result, so try again in several writes. Readers can
			// then see a part of the batch.
			merge.logLimit = stepBytes
		} else if err != nil {
			return false, fmt.Errorf("not merging: %w", err)
		}
	}

	if batch.Reset {
		l.pendingResync = noResync
	}
	return merge.replaced, nil
}

// mergeStep makes one write of a merge, and reports whether it was the last.
//
// Only the last write stores the link's progress. After a crash between two writes
// the whole batch arrives again, and merging a row a second time changes nothing.
func (l *Link) mergeStep(merge *batchMerge) (done bool, err error) {
	// The write works on copies, so that nothing has moved on if it fails.
	batch := merge.batch
	next := *merge
	p := l.progress
	inInitialCopy := false

	_, err = l.store.Write(func(tx *engine.Tx) (err error) {
		if batch.Reset {
			p.beginCopy(batch, l.pendingResync, loadCaughtUp(&tx.View, batch.Checkpoint.Dataset), merge.now)
			p.replacements = loadReplacements(&tx.View)
		}
		if err := l.checkBatch(tx, batch, p, merge.now); err != nil {
			return err
		}

		inInitialCopy = l.updateInitialCopy(tx, batch)
		if inInitialCopy {
			// Clients must be refused before they can see the first rows, so this cannot
			// wait until the write has returned.
			l.inInitialCopy.Store(true)
		}

		done, err = next.step(tx, p)
		if done && tx.Err() == nil {
			next.replaced = p.replacing && batch.Synced
			p.finishBatch(tx, l.name, batch, next.conflicts)
		}
		return err
	})
	if err != nil {
		return false, err
	}

	*merge = next
	if done {
		l.setProgress(p)
		l.inInitialCopy.Store(inInitialCopy)
	}
	return done, nil
}

// checkBatch returns the reason why a batch must not be merged, if there is one.
// Otherwise it raises the store's format level to the peer's, which can fail too.
func (l *Link) checkBatch(tx *engine.Tx, batch binlog.Batch, p progress, now time.Time) error {
	state := tx.State()
	if !state.Leading {
		return engine.ErrNotLeading
	}
	err := cmp.Or(
		l.checkIncarnation(state),
		checkPeer(batch, state.Node),
		checkTimeApart(p.caughtUp, now, l.options.TombstoneGrace),
		checkClock(batch, now, l.options.MaxClockSkew),
	)
	if err != nil {
		return err
	}
	return tx.NeedLevel(batch.Checkpoint.Level)
}
