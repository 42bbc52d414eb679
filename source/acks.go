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

// acks is the latest messages that the stream has acknowledged.
type acks struct {
	mu     sync.Mutex
	recent []ack
	last   binlog.Position
	// proved is when the latest exchange began that found the stream as this
	// source had left it. doubted says that someone waits for a later one.
	proved  time.Time
	doubted bool
	signal
}

const keepAcks = 256

func (a *acks) add(p binlog.Position, seq uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.recent, a.last = append(a.recent[max(0, len(a.recent)+1-keepAcks):], ack{p, seq}), p
	a.notify()
}

func (a *acks) prove(began time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.proved, a.doubted = began, false
	a.notify()
}

// doubt returns nil if there is proof from after since, or else asks for it and
// returns a channel to wait on.
func (a *acks) doubt(since time.Time) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.proved.After(since) {
		return nil
	}
	a.doubted = true
	return a.wait()
}

func (a *acks) inDoubt() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.doubted
}

func (a *acks) reset() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.recent = nil
}

func (a *acks) latest() binlog.Position {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.last
}

// find returns the first message known to reach p, or else a channel to wait on.
func (a *acks) find(store State, p binlog.Position) (seq uint64, wait <-chan struct{}) {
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

// WaitPublished returns once the stream has acknowledged the store's position p.
func (s *Source) WaitPublished(ctx context.Context, p binlog.Position) error {
	_, err := s.awaitAck(ctx, p)
	return err
}

var errStopped = errors.New("the source has stopped")

// proofAge is how long a proof that the feed is this source's holds. A successor
// waits longer, for the lease or for an answer, before it takes the feed.
const proofAge = 100 * time.Millisecond

// Confirm is WaitPublished, and also makes sure that the feed was still this
// source's at the call. A write that changed nothing needs that: its position may
// have been published long ago, by a source that has been deposed since.
func (s *Source) Confirm(ctx context.Context, p binlog.Position) error {
	since := time.Now().Add(-proofAge)
	if err := s.WaitPublished(ctx, p); err != nil {
		return err
	}
	return s.awaitProof(ctx, since)
}

func (s *Source) awaitProof(ctx context.Context, since time.Time) error {
	for wait := s.acks.doubt(since); wait != nil; wait = s.acks.doubt(since) {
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

// Flush returns once the stream has all that the store had at the call.
func (s *Source) Flush(ctx context.Context) error {
	store, _ := s.config.Log.Watch()
	return s.WaitPublished(ctx, store.Position)
}
