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

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/engine"
)

// State is where a Follower stands, in the words of SSDB's info.
type State string

// The states.
const (
	Disconnected State = "DISCONNECTED"
	Init         State = "INIT"
	Copy         State = "COPY"
	Sync         State = "SYNC"
	OutOfSync    State = "OUT_OF_SYNC"
)

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 8 * time.Second
)

// Status is what a Follower shows of itself.
type Status struct {
	State  State
	Reason string
	// Seq is SSDB's last record that has been applied, and MaxSeq its newest.
	Seq, MaxSeq uint64
	// BehindSince is when the copy last had all that SSDB had; zero if it has now.
	BehindSince time.Time
	OutOfSync   uint64
	// Copied and Changes count the records on this connection. Cursor is the
	// last row of an unfinished COPY.
	Copied, Changes uint64
	Cursor          binlog.Key
	// Whole says that the store has been equal to SSDB at some time.
	Whole bool
	// Mixed says that a COPY, or the check after it, has yet to end.
	Mixed bool
}

// Lag returns the records that SSDB has logged and the copy has not reached.
func (s Status) Lag() uint64 { return max(s.MaxSeq, s.Seq) - s.Seq }

// A Follower keeps an engine equal to an SSDB. The engine must lead with
// KeepExpired, and take no other writes.
type Follower struct {
	eng      *engine.Engine
	upstream Upstream
	log      *slog.Logger
	shown    atomic.Pointer[Status]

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
	r, err := loadReplica(eng)
	if err != nil {
		return nil, err
	}
	f := &Follower{
		eng: eng, upstream: upstream, log: log.With("upstream", upstream.String()),
		r: r, changed: make(chan struct{}), wake: make(chan struct{}, 1),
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
	var said string
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		began := time.Now()
		err := f.follow(ctx)
		if err = f.unlink(err); ctx.Err() != nil || errors.Is(err, errPromoted) {
			return
		}
		if time.Since(began) > lastRetry {
			pause, said = firstRetry, ""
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
	f.link, f.down = nil, cause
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
	r, err := loadReplica(f.eng)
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
		parted := f.r.Begun() && f.r.StoreSeq != tx.Seq()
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
	f.shown.Store(new(f.status()))
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *Follower) locked(fn func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.announce()
	return fn()
}

// await returns once ready, which runs under f.mu, is true.
func (f *Follower) await(ctx context.Context, ready func() bool) error {
	for {
		f.mu.Lock()
		ok, changed := ready(), f.changed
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

// Status returns the present status. It never waits for a write.
func (f *Follower) Status() Status { return *f.shown.Load() }

// AwaitWhole returns once the store has been equal to SSDB.
func (f *Follower) AwaitWhole(ctx context.Context) error {
	return f.await(ctx, func() bool { return f.r.Whole && f.r.spoilt == nil })
}

func (f *Follower) status() Status {
	r := f.r
	s := Status{Seq: r.Seq, MaxSeq: max(f.maxSeq, r.Seq), OutOfSync: r.OutOfSync, Copied: r.copied, Changes: r.writes, Whole: r.Whole, Mixed: !r.Checked}
	if !r.Copied {
		s.Cursor = r.swept
	}
	if len(f.marks) > 0 {
		s.BehindSince = f.marks[0].at
	}
	_, waits := errors.AsType[standstill](f.down)
	switch {
	case r.Promoted:
		s.State, s.Reason = Disconnected, errPromoted.Error()
	case r.spoilt != nil:
		s.State, s.Reason = OutOfSync, r.spoilt.Error()
	case f.link == nil && f.down == nil:
		s.State = Init
	case f.link == nil && (waits || errors.Is(f.down, errCopyAgain)):
		s.State, s.Reason = OutOfSync, f.down.Error()
	case f.link == nil:
		s.State, s.Reason = Disconnected, f.down.Error()
	case !r.Copied:
		s.State = Copy
	case !r.Checked:
		s.State, s.Reason = Copy, f.link.doing
	case r.Diverged != "":
		s.State, s.Reason = OutOfSync, r.Diverged
	case !f.link.sampled:
		s.State, s.Reason = Init, f.link.doing
	default:
		s.State = Sync
	}
	return s
}

// A standstill is why a COPY waits for a person's word.
type standstill string

func (s standstill) Error() string { return string(s) }

func (s Status) refusal(action string) error {
	if s.Reason != "" {
		return fmt.Errorf("cannot %s in state %s: %s", action, s.State, s.Reason)
	}
	return fmt.Errorf("cannot %s in state %s: wait for SYNC", action, s.State)
}
