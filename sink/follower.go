package sink

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

const (
	retryInterval = 200 * time.Millisecond
	maxBackoff    = time.Minute
)

// follower is the goroutine that drives the machine. It works in sessions: each
// looks the feed up afresh, and ends at the first doubt.
type follower struct {
	*Sink
	machine machine
	beats   *nats.Subscription
	answers answers
	roamer  transport.Reconnector

	replace  bool // the next COPY may be of another dataset
	stale    bool // Apply has failed, so the machine may be ahead of the target
	failures int  // Applies that failed in a row
	restarts int  // COPYs in a row that met a gap
	stalls   int  // sessions in a row in which the feed did not come

	// unreadable says that the feed holds content which this release or this target
	// cannot read. The state then stays OUT_OF_SYNC until a batch is applied.
	unreadable bool

	skipped binlog.Position // the tip when the broker last skipped messages
}

// targetError is a reason not to go on that lies with the target or its data.
type targetError struct{ error }

// errRestartSession ends a session that is to be followed by a new one at once.
var errRestartSession = errors.New("look at the feed again")

// load sets the machine to the target's checkpoint.
func (f *follower) load(ctx context.Context) error {
	at, err := f.config.Target.Checkpoint(ctx)
	if err != nil {
		return fmt.Errorf("cannot read the target's checkpoint: %w", err)
	}
	at.Gaps = max(at.Gaps, f.machine.checkpoint.Gaps)
	f.update(func(g *statusTracker) {
		// A COPY that was to open, and did not, is still owed.
		f.machine = newMachine(at)
		if g.copyPending {
			f.machine.restart()
		}
		g.checkpoint = at
	})
	f.stale = false
	return nil
}

func (f *follower) run(ctx context.Context) {
	f.answers = answers{inbox: f.conn.NATS.NewInbox() + ".", origin: time.Now()}
	var monitor sync.WaitGroup
	defer monitor.Wait()
	monitor.Go(func() { f.monitor(ctx) })
	for ctx.Err() == nil {
		err := f.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if wait := f.recover(err); wait > 0 {
			f.rest(ctx, wait)
		}
	}
}

// rest waits for d, or for an order.
func (f *follower) rest(ctx context.Context, d time.Duration) {
	for over := time.After(d); !f.ordered(); {
		select {
		case <-f.wake:
		case <-over:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (f *follower) ordered() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.order != nil
}

// recover shows why a session ended, and returns how long to wait for the next.
func (f *follower) recover(err error) time.Duration {
	var broken *gapError
	switch {
	case errors.Is(err, errRestartSession):
		return 0
	case errors.Is(err, transport.ErrSkipped):
		f.skipped = f.machine.queueEnd()
		return 0
	case errors.As(err, &broken):
		return f.heal(broken)
	case errors.Is(err, codec.ErrVersion):
		f.unreadable = true
		f.failures++
		fallthrough
	case errors.As(err, &targetError{}):
		f.show(OutOfSync, err.Error())
		return min(retryInterval<<min(f.failures, 8), 5*time.Second)
	}
	f.show(Disconnected, err.Error())
	return retryInterval
}

func (f *follower) heal(broken *gapError) (wait time.Duration) {
	reason := broken.reason
	if !f.machine.checkpoint.Complete() {
		f.restarts++
	}
	if f.restarts > 1 {
		wait = min(time.Second<<min(f.restarts-2, 8), maxBackoff)
		reason = fmt.Sprintf("%s; COPY has met a gap %d times in a row and tries again in %v: this sink is too slow for the feed's retention, so raise --retention or --sync-speed on the source",
			reason, f.restarts, wait)
	}
	f.machine.checkpoint.Gaps++
	f.machine.restart()
	f.update(func(g *statusTracker) {
		g.checkpoint.Gaps = f.machine.checkpoint.Gaps
		g.copyPending = true
		g.copyCause = broken.reason
	})
	f.show(OutOfSync, reason)
	return wait
}

// follow is one session.
func (f *follower) follow(ctx context.Context) error {
	f.update(func(g *statusTracker) {
		if f.order != nil {
			f.replace = f.replace || f.order.replace
			f.order = nil
			f.restarts = 0
			f.machine.restart()
			g.copyPending = true
			g.copyCause = g.reason
		}
	})
	if f.stale {
		if err := f.load(ctx); err != nil {
			return targetError{err}
		}
	}
	link := f.conn.ConnectionID()
	stream, err := f.conn.OpenStream(ctx)
	f.roamer.Observe(f.conn, err)
	if err != nil {
		return err
	}
	if err := f.listen(stream.Subjects); err != nil {
		return f.conn.Explain(err)
	}
	tail, ok, err := stream.Tail(ctx)
	if err != nil {
		return err
	} else if !ok {
		return fmt.Errorf("feed %s is empty: check that its master runs", f.conn.Address)
	}
	if err := f.begin(ctx, tail); err != nil {
		return err
	}
	s := newSession(ctx, f, link, stream.Subjects)
	defer s.close()
	if f.machine.needsFeed() {
		if err := s.read(stream, tail); err != nil {
			return err
		}
	}
	return s.run()
}

// begin checks that the feed is the target's, or may become so.
func (f *follower) begin(ctx context.Context, tail transport.Tail) error {
	m := &f.machine
	if m.checkpoint.Dataset == 0 && f.config.FromNow {
		now := binlog.Checkpoint{Dataset: tail.Dataset, Edition: tail.Edition, Position: tail.Position, Cursor: binlog.EndKey(), StreamSeq: tail.Next - 1}
		*m = newMachine(now)
		return f.apply(ctx, binlog.Batch{Checkpoint: now})
	}
	if !m.needsReset && tail.Dataset != m.checkpoint.Dataset {
		return gapf("the feed has turned from dataset %v to %v", m.checkpoint.Dataset, tail.Dataset)
	}
	return f.accept(ctx, tail.Dataset)
}

// accept refuses a dataset that would wipe out the target's.
func (f *follower) accept(ctx context.Context, dataset binlog.DatasetID) error {
	held := f.machine.checkpoint.Dataset
	if held == 0 || held == dataset || f.replace || f.config.AnyDataset {
		return nil
	}
	if scanner, ok := f.config.Target.(Scanner); ok {
		empty := true
		if err := scanner.Scan(ctx, nil, func(binlog.Row) bool {
			empty = false
			return false
		}); err != nil {
			return targetError{err}
		} else if empty {
			return nil
		}
	}
	return targetError{fmt.Errorf("the feed holds dataset %v, but this copy holds dataset %v and keeps it (was the master wiped, or is the URL wrong?): bring that master back, or give this data up with `resync --replace` (for tail and sink, the flag --replace)", dataset, held)}
}

// listen subscribes to the source's beats and answers.
func (f *follower) listen(subjects transport.Subjects) (err error) {
	if f.answers.subscription == nil {
		if f.answers.subscription, err = f.conn.NATS.Subscribe(f.answers.inbox+"*", f.onAnswer); err != nil {
			return err
		}
	}
	if f.beats == nil || f.beats.Subject != subjects.Heartbeat() {
		if f.beats != nil {
			_ = f.beats.Unsubscribe() // fails only once the connection is closed
		}
		if f.beats, err = f.conn.NATS.Subscribe(subjects.Heartbeat(), f.onBeat); err != nil {
			return err
		}
		f.update(func(*statusTracker) { f.subjects = subjects })
	}
	return nil
}

// refused notes a failure of the target, whose checkpoint must be read again.
func (f *follower) refused(err error) error {
	f.stale = true
	f.failures++
	return targetError{err}
}

// apply gives the target a batch. The position moves only if it takes it.
func (f *follower) apply(ctx context.Context, b binlog.Batch) error {
	if err := f.config.checkLevel(b); err != nil {
		f.unreadable = true
		return f.refused(err)
	}
	f.setApplying(time.Now())
	err := f.config.Target.Apply(ctx, b)
	f.setApplying(time.Time{})
	if err != nil {
		return f.refused(err)
	}
	f.unreadable = false
	f.failures = 0
	f.replace = f.replace && !b.Reset
	if b.Synced {
		f.restarts = 0
	}
	eager := false
	f.update(func(g *statusTracker) { eager = g.recordBatch(b, time.Now()) })
	if eager {
		f.report(false)
	}
	return nil
}
