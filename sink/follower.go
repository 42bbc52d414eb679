package sink

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// follower is the goroutine that drives the machine, and the only one that writes to the
// target. It works in sessions. Each session looks the stream up again, and ends at the
// first failure or surprise. recovery.go says what happens between two sessions.
type follower struct {
	*Sink
	machine     machine
	reconnector transport.Reconnector

	heartbeats *nats.Subscription
	replies    replyInbox

	// mayReplace says that the next COPY may be of another dataset than the target's.
	mayReplace bool
	// needsReload says that the target has failed, so the machine may be ahead of it.
	needsReload bool
	// unreadable says that the feed holds content which this release or this target
	// cannot read. The state then stays OUT_OF_SYNC until a batch is applied.
	unreadable bool
	// skippedAt is the machine's queueEnd when the broker last skipped messages.
	skippedAt binlog.Position

	// These count events in a row, and make the waits longer.
	failures     int // Failures to read or apply a batch.
	copyRestarts int // COPYs that met a gap
	stalls       int // Sessions in which the stream had more, but delivered nothing.
}

// run runs sessions until ctx ends.
func (f *follower) run(ctx context.Context) {
	f.replies = replyInbox{prefix: f.conn.NATS.NewInbox() + ".", origin: time.Now()}
	var monitor sync.WaitGroup
	defer monitor.Wait()
	monitor.Go(func() { f.monitor(ctx) })

	for ctx.Err() == nil {
		err := f.runSession(ctx)
		if ctx.Err() != nil {
			return
		}
		if delay := f.handleSessionEnd(err); delay > 0 {
			f.backOff(ctx, delay)
		}
	}
}

// loadCheckpoint sets the machine to the target's checkpoint.
func (f *follower) loadCheckpoint(ctx context.Context) error {
	checkpoint, err := f.config.Target.Checkpoint(ctx)
	if err != nil {
		return fmt.Errorf("cannot read the target's checkpoint: %w", err)
	}
	// The target learns of a gap only with the next batch that it stores.
	checkpoint.Gaps = max(checkpoint.Gaps, f.machine.checkpoint.Gaps)

	f.update(func(t *statusTracker) {
		f.machine = newMachine(checkpoint)
		if t.copyPending {
			f.machine.restart() // The target has not stored the first batch of that COPY.
		}
		t.checkpoint = checkpoint
	})
	f.needsReload = false
	return nil
}

// runSession opens the stream and follows it. It returns why the session ended.
func (f *follower) runSession(ctx context.Context) error {
	f.beginPendingResync()
	if f.needsReload {
		if err := f.loadCheckpoint(ctx); err != nil {
			return targetError{err}
		}
	}

	connectionID := f.conn.ConnectionID()
	stream, err := f.conn.OpenStream(ctx)
	f.reconnector.Observe(f.conn, err)
	if err != nil {
		return err
	}
	if err := f.subscribeToHeartbeats(stream.Subjects); err != nil {
		return f.conn.Explain(err)
	}

	tail, hasTail, err := stream.Tail(ctx)
	if err != nil {
		return err
	}
	if !hasTail {
		return fmt.Errorf("feed %s is empty: check that its master runs", f.conn.Address)
	}
	if err := f.attach(ctx, tail); err != nil {
		return err
	}

	s := newSession(ctx, f, connectionID, stream.Subjects)
	defer s.close()
	if f.machine.needsFeed() {
		if err := s.startReading(stream, tail); err != nil {
			return err
		}
	}
	return s.run()
}

// beginPendingResync restarts the machine if Resync was called.
func (f *follower) beginPendingResync() {
	f.update(func(t *statusTracker) {
		if f.pendingResync == nil {
			return
		}
		f.mayReplace = f.mayReplace || f.pendingResync.Replace
		f.pendingResync = nil
		f.copyRestarts = 0
		f.machine.restart()
		t.copyPending = true
		t.copyCause = t.reason
	})
}

// attach checks that the feed holds the target's dataset, or one that it may take.
func (f *follower) attach(ctx context.Context, tail transport.Tail) error {
	dataset := f.machine.checkpoint.Dataset
	if dataset == 0 && f.config.FromNow {
		return f.skipToTail(ctx, tail)
	}
	if !f.machine.needsReset && tail.Dataset != dataset {
		return datasetChangedGap(dataset, tail.Dataset)
	}
	return f.checkDataset(ctx, tail.Dataset)
}

// skipToTail gives a new target the checkpoint that a finished COPY would have left.
func (f *follower) skipToTail(ctx context.Context, tail transport.Tail) error {
	checkpoint := binlog.Checkpoint{
		Dataset:   tail.Dataset,
		Edition:   tail.Edition,
		Position:  tail.Position,
		Cursor:    binlog.EndKey(),
		StreamSeq: tail.Next - 1,
	}
	f.machine = newMachine(checkpoint)
	return f.apply(ctx, binlog.Batch{Checkpoint: checkpoint})
}

// checkDataset refuses to copy a dataset that would wipe out the target's own rows.
func (f *follower) checkDataset(ctx context.Context, dataset binlog.DatasetID) error {
	held := f.machine.checkpoint.Dataset
	if held == 0 || held == dataset || f.mayReplace || f.config.AnyDataset {
		return nil
	}

	if scanner, ok := f.config.Target.(Scanner); ok {
		empty, err := isEmpty(ctx, scanner)
		if err != nil {
			return targetError{err}
		}
		if empty {
			return nil
		}
	}
	return targetError{fmt.Errorf("the feed holds dataset %v, but this copy holds dataset %v and keeps it "+
		"(was the master wiped, or is the URL wrong?): bring that master back, or give this data up with "+
		"`resync --replace` (for tail and sink, the flag --replace)", dataset, held)}
}

func isEmpty(ctx context.Context, scanner Scanner) (bool, error) {
	empty := true
	err := scanner.Scan(ctx, nil, func(binlog.Row) bool {
		empty = false
		return false
	})
	return empty, err
}

// apply gives the target a batch. The position in the status moves only if the target stores it.
func (f *follower) apply(ctx context.Context, batch binlog.Batch) error {
	if err := f.config.checkLevel(batch); err != nil {
		f.unreadable = true
		return f.targetFailed(err)
	}

	f.setApplyBegan(time.Now())
	err := f.config.Target.Apply(ctx, batch)
	f.setApplyBegan(time.Time{})
	if err != nil {
		return f.targetFailed(err)
	}

	f.unreadable = false
	f.failures = 0
	if batch.Reset {
		f.mayReplace = false
	}
	if batch.Synced {
		f.copyRestarts = 0
	}

	reportNow := false
	f.update(func(t *statusTracker) { reportNow = t.recordBatch(batch, time.Now()) })
	if reportNow {
		f.sendReport()
	}
	return nil
}

// setApplyBegan records when the Apply that is under way began. The zero time says that none is.
func (f *follower) setApplyBegan(began time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tracker.applyBeganAt = began
}

// targetFailed records a failure of the target, whose checkpoint must then be read again.
func (f *follower) targetFailed(err error) error {
	f.needsReload = true
	f.failures++
	return targetError{err}
}
