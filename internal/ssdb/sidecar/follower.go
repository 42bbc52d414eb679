// Package sidecar follows a real SSDB as its slave, into an engine.
//
// SSDB's stream can lose and reorder changes without saying so. A Follower
// therefore holds its copy against the master with ordinary reads before it
// says SYNC.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 8 * time.Second
)

// A Follower keeps an engine equal to an SSDB. The engine must lead with
// KeepExpired, and take no other writes.
type Follower struct {
	eng      *engine.Engine
	upstream Upstream
	log      *slog.Logger
	shown    atomic.Pointer[Status]
	// pollNow ends the pause between two polls.
	pollNow chan struct{}
	// witness belongs to Run. It is nil if there is none.
	witness *witness

	// mu guards the rest, and is held across every write to the engine.
	mu sync.Mutex
	r  *replica
	// changed is closed and replaced whenever the status may have changed.
	changed chan struct{}
	// link is nil between connections, and down then says why.
	link *link
	down error
	// replace allows the next COPY whatever it would remove.
	replace bool
	wake    chan struct{}
	maxSeq  uint64
	marks   []mark
}

// A mark is when SSDB was first seen to have reached a seq that we have not.
type mark struct {
	seq uint64
	at  time.Time
}

// New returns a Follower that goes on from what the engine holds.
func New(eng *engine.Engine, upstream Upstream, log *slog.Logger) (*Follower, error) {
	f := &Follower{
		eng: eng, upstream: upstream, log: log.With("upstream", upstream.String()),
		changed: make(chan struct{}), wake: make(chan struct{}, 1), pollNow: make(chan struct{}, 1),
	}
	if err := f.reload(); err != nil {
		return nil, err
	}
	f.announce()
	return f, nil
}

var (
	errPromoted = errors.New("this node has been promoted, and follows SSDB no more")
	errResync   = errors.New("resync was asked for")
)

// Run follows until ctx ends or Promote succeeds. It retries every failure.
func (f *Follower) Run(ctx context.Context) {
	defer f.dismissWitness()
	var said string
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		began := time.Now()
		err := f.follow(ctx)
		if err = f.unlink(err); ctx.Err() != nil || errors.Is(err, errPromoted) {
			return
		}
		if time.Since(began) > lastRetry {
			pause = firstRetry
			said = ""
		}
		if err.Error() != said && !errors.Is(err, errResync) {
			said = err.Error()
			f.log.Warn("not following SSDB; will try again", "reason", said)
		}
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
			pause = firstRetry
		case <-time.After(pause):
		}
	}
}

// unlink goes back to what is stored: a failed write leaves the replica ahead.
func (f *Follower) unlink(cause error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.announce()
	f.link = nil
	f.down = cause
	err := f.reload()
	switch {
	case err != nil:
		return err
	case f.r.Promoted:
		return errPromoted
	case errors.Is(cause, errCopyAgain):
		err = f.store(func(*engine.Tx) error {
			f.r.OutOfSync++
			f.r.restart()
			return nil
		})
	}
	return errors.Join(cause, err)
}

func (f *Follower) reload() error {
	r, err := loadReplica(f.eng, f.log)
	if err == nil {
		f.r = r
	}
	return err
}

// store runs fn and saves the replica in one write. f.mu must be held. After a
// failure nothing more is stored on this connection.
func (f *Follower) store(fn func(*engine.Tx) error) error {
	if f.r.spoilt != nil {
		return f.r.spoilt
	}
	_, f.r.spoilt = f.eng.Write(func(tx *engine.Tx) error {
		if err := tx.RequireIncarnation(f.r.incarnation); err != nil {
			return err
		}
		// A feed that gives lost writes back moves the store forward, within one incarnation.
		parted := f.r.Started() && f.r.StoreSeq != tx.Seq()
		if err := fn(tx); err != nil {
			return err
		}
		if parted && (f.r.Copied || len(f.r.Cursor) > 0) && !f.r.Promoted {
			return fmt.Errorf("the store has moved on from its place in SSDB's log: %w", errCopyAgain)
		}
		return f.r.save(tx)
	})
	if f.r.spoilt != nil && f.link != nil {
		f.link.end(f.r.spoilt)
	}
	f.announce()
	return f.r.spoilt
}

func (f *Follower) announce() {
	for len(f.marks) > 0 && f.marks[0].seq <= f.r.Seq {
		f.marks = f.marks[1:]
	}
	f.shown.Store(new(f.recorded()))
	close(f.changed)
	f.changed = make(chan struct{})
}

// locked runs fn under f.mu. Between connections no poll watches the store, so it
// first reads the replica again if the store has been reopened.
func (f *Follower) locked(fn func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.announce()
	if f.link == nil && f.r.incarnation != f.eng.State().Incarnation {
		if err := f.reload(); err != nil {
			return err
		}
	}
	return fn()
}

// await returns once ready, which runs under f.mu, is true.
func (f *Follower) await(ctx context.Context, ready func() bool) error {
	for {
		f.mu.Lock()
		ok := ready()
		changed := f.changed
		f.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		}
	}
}

// sawSeq notes SSDB's max_seq. f.mu must be held.
func (f *Follower) sawSeq(seq uint64) {
	if seq < f.maxSeq {
		f.marks = nil
	}
	// Beyond a bound, the last mark stands for all later ones.
	if n := len(f.marks); seq > f.r.Seq && n >= 1<<16 {
		f.marks[n-1].seq = seq
	} else if seq > f.r.Seq && (n == 0 || seq > f.marks[n-1].seq) {
		f.marks = append(f.marks, mark{seq, time.Now()})
	}
	f.maxSeq = seq
	f.announce()
}
