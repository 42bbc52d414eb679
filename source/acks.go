package source

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// signal wakes all who wait for a change. Its owner's lock guards it.
type signal struct{ changed chan struct{} }

func (s *signal) wait() <-chan struct{} {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

func (s *signal) notify() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

type ack struct {
	position binlog.Position
	seq      uint64
}

// ackTracker is the latest messages that the stream has acknowledged. They say where in
// the stream a position is found, which is all that COPY needs. Only together with
// the gaps do they say whether a commit was stored.
type ackTracker struct {
	mu     sync.Mutex
	recent []ack
	last   binlog.Position
	gaps   gapList
	// confirmedAt is when the latest exchange began that found the stream as this
	// source had left it. doubted says that someone waits for a later one.
	confirmedAt time.Time
	checkWanted bool
	signal
}

const maxRecentAcks = 256

func (a *ackTracker) add(p binlog.Position, seq uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.recent = append(a.recent[max(0, len(a.recent)+1-maxRecentAcks):], ack{p, seq})
	a.last = p
	a.notify()
}

func (a *ackTracker) addGap(g gap) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.gaps = a.gaps.with(g)
}

// checkStored returns ErrGap unless the stream has stored the commit that ends at p,
// and every commit between after and p.
func (a *ackTracker) checkStored(store State, after, p binlog.Position) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.gaps.overlaps(store, after, p) {
		return ErrGap
	}
	return nil
}

func (a *ackTracker) confirmOwnership(began time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.confirmedAt = began
	a.checkWanted = false
	a.notify()
}

// requestOwnershipCheck returns nil if there is proof from after since, or else asks for it and
// returns a channel to wait on.
func (a *ackTracker) requestOwnershipCheck(since time.Time) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.confirmedAt.After(since) {
		return nil
	}
	a.checkWanted = true
	return a.wait()
}

func (a *ackTracker) ownershipCheckWanted() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.checkWanted
}

func (a *ackTracker) forgetRecent() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.recent = nil
}

func (a *ackTracker) latest() binlog.Position {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.last
}

// find returns the first message known to reach p, or else a channel to wait on.
func (a *ackTracker) find(store State, p binlog.Position) (seq uint64, wait <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := len(a.recent) - 1; i >= 0 && store.covers(a.recent[i].position, p); i-- {
		seq = a.recent[i].seq
	}
	if seq == 0 {
		return 0, a.wait()
	}
	return seq, nil
}

func (s *Source) awaitAck(ctx context.Context, p binlog.Position) (seq uint64, err error) {
	for {
		store, _ := s.config.Log.Watch()
		seq, wait := s.acks.find(store, p)
		if wait == nil {
			return seq, nil
		}
		select {
		case <-wait:
		case <-s.ended:
			if seq, wait = s.acks.find(store, p); wait == nil {
				return seq, nil
			}
			return 0, errStopped
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// WaitPublished returns once the stream has stored the commit that ends at the
// store's position p. It returns ErrGap if the stream has gone on without it.
func (s *Source) WaitPublished(ctx context.Context, p binlog.Position) error {
	return s.awaitStored(ctx, p, p)
}

func (s *Source) awaitStored(ctx context.Context, after, p binlog.Position) error {
	if _, err := s.awaitAck(ctx, p); err != nil {
		return err
	}
	store, _ := s.config.Log.Watch()
	return s.acks.checkStored(store, after, p)
}

var errStopped = errors.New("the source has stopped")

// confirmationLifetime is how long a proof that the feed is this source's holds. A successor
// waits longer, for the lease or for an answer, before it takes the feed.
const confirmationLifetime = 100 * time.Millisecond

// Confirm is WaitPublished, and also makes sure that the feed was still this
// source's at the call. A write that changed nothing needs that: its position may
// have been published long ago, by a source that has been deposed since.
func (s *Source) Confirm(ctx context.Context, p binlog.Position) error {
	since := time.Now().Add(-confirmationLifetime)
	if err := s.WaitPublished(ctx, p); err != nil {
		return err
	}
	return s.awaitOwnership(ctx, since)
}

// ConfirmWriter returns once the stream has shown that the feed was still this
// source's at the call.
func (s *Source) ConfirmWriter(ctx context.Context) error {
	return s.awaitOwnership(ctx, time.Now().Add(-confirmationLifetime))
}

// LastConfirmed returns the latest time at which the feed is known to have been
// this source's. A Strict source renews it at least once a second.
func (s *Source) LastConfirmed() time.Time {
	s.acks.mu.Lock()
	defer s.acks.mu.Unlock()
	return s.acks.confirmedAt
}

func (s *Source) awaitOwnership(ctx context.Context, since time.Time) error {
	for wait := s.acks.requestOwnershipCheck(since); wait != nil; wait = s.acks.requestOwnershipCheck(since) {
		s.nudge()
		select {
		case <-wait:
		case <-s.ended:
			return errStopped
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Flush returns once the stream has all that the store had at the call. It returns
// ErrGap if the stream has gone on without a commit that was waiting.
func (s *Source) Flush(ctx context.Context) error {
	published := s.acks.latest()
	store, _ := s.config.Log.Watch()
	return s.awaitStored(ctx, published, store.Position)
}
