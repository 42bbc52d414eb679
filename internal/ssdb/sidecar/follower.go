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
	eng        *engine.Engine
	upstream   Upstream
	log        *slog.Logger
	lastStatus atomic.Pointer[Status]
	// pollNow ends the pause between two polls.
	pollNow chan struct{}
	// restartDetector belongs to Run. It is nil if there is none.
	restartDetector *restartDetector

	// mu guards the rest, and is held across every write to the engine.
	mu      sync.Mutex
	applier *applier
	// changed is closed and replaced whenever the status may have changed.
	changed chan struct{}
	// session is nil between connections, and down then says why.
	session       *session
	disconnectErr error
	// allowReplace allows the next COPY whatever it would remove.
	allowReplace bool
	reconnectNow chan struct{}
	maxSeq       uint64
	marks        []mark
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
		changed: make(chan struct{}), reconnectNow: make(chan struct{}, 1), pollNow: make(chan struct{}, 1),
	}
	if err := f.reload(); err != nil {
		return nil, err
	}
	f.updateStatus()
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
		err := f.runSession(ctx)
		if err = f.endSession(err); ctx.Err() != nil || errors.Is(err, errPromoted) {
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
		case <-f.reconnectNow:
			pause = firstRetry
		case <-time.After(pause):
		}
	}
}

// endSession goes back to what is stored: a failed write leaves the replica ahead.
func (f *Follower) endSession(cause error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.updateStatus()
	f.session = nil
	f.disconnectErr = cause
	err := f.reload()
	switch {
	case err != nil:
		return err
	case f.applier.Promoted:
		return errPromoted
	case errors.Is(cause, errCopyAgain):
		err = f.write(func(*engine.Tx) error {
			f.applier.OutOfSyncCount++
			f.applier.restart()
			return nil
		})
	}
	return errors.Join(cause, err)
}

func (f *Follower) reload() error {
	r, err := loadApplier(f.eng, f.log)
	if err == nil {
		f.applier = r
	}
	return err
}

// write runs fn and saves the replica in one write. f.mu must be held. After a
// failure nothing more is stored on this connection.
func (f *Follower) write(fn func(*engine.Tx) error) error {
	if f.applier.writeErr != nil {
		return f.applier.writeErr
	}
	_, f.applier.writeErr = f.eng.Write(func(tx *engine.Tx) error {
		if err := tx.RequireIncarnation(f.applier.incarnation); err != nil {
			return err
		}
		// A feed that gives lost writes back moves the store forward, within one incarnation.
		parted := f.applier.Started() && f.applier.StoreSeq != tx.Seq()
		if err := fn(tx); err != nil {
			return err
		}
		if parted && (f.applier.Copied || len(f.applier.Cursor) > 0) && !f.applier.Promoted {
			return fmt.Errorf("the store has moved on from its place in SSDB's log: %w", errCopyAgain)
		}
		return f.applier.save(tx)
	})
	if f.applier.writeErr != nil && f.session != nil {
		f.session.end(f.applier.writeErr)
	}
	f.updateStatus()
	return f.applier.writeErr
}

func (f *Follower) updateStatus() {
	for len(f.marks) > 0 && f.marks[0].seq <= f.applier.Seq {
		f.marks = f.marks[1:]
	}
	f.lastStatus.Store(new(f.recorded()))
	close(f.changed)
	f.changed = make(chan struct{})
}

// withLock runs fn under f.mu. Between connections no poll watches the store, so it
// first reads the replica again if the store has been reopened.
func (f *Follower) withLock(fn func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.updateStatus()
	if f.session == nil && f.applier.incarnation != f.eng.State().Incarnation {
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
	if n := len(f.marks); seq > f.applier.Seq && n >= 1<<16 {
		f.marks[n-1].seq = seq
	} else if seq > f.applier.Seq && (n == 0 || seq > f.marks[n-1].seq) {
		f.marks = append(f.marks, mark{seq, time.Now()})
	}
	f.maxSeq = seq
	f.updateStatus()
}
