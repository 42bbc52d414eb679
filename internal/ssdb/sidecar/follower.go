package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/notify"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// The delay before a session or a check is tried again doubles between these bounds.
const (
	minRetryDelay = 250 * time.Millisecond
	maxRetryDelay = 8 * time.Second
)

// These errors end a session, and tell Run what to do next.
var (
	errPromoted = errors.New("this node has been promoted, and no longer follows SSDB")
	errResync   = errors.New("a resync was requested")
	// errCopyAgain is wrapped by errors after which the copy cannot be repaired by
	// ordinary reads. The next session then begins with a COPY.
	errCopyAgain = errors.New("only a new COPY can repair it")
)

// A Follower keeps an engine equal to an SSDB. It runs one session after another,
// and holds the state that their goroutines share.
//
// The engine must take no other writes, and must lead with KeepExpired. A key is
// then removed only when SSDB removes it, which matters because SSDB may extend a
// deadline that has already passed here.
type Follower struct {
	eng      *engine.Engine
	upstream Upstream
	log      *slog.Logger

	// lastStatus is the status as of the latest event. It can be read without mu.
	lastStatus atomic.Pointer[Status]
	// pollNow cuts short the pause between two polls of SSDB.
	pollNow notify.Wakeup
	// reconnectNow cuts short the pause between two sessions.
	reconnectNow notify.Wakeup
	// restartDetector may be nil. Only the goroutine of Run uses it.
	restartDetector *restartDetector

	// mu guards the fields below, and is held across every write to the engine.
	mu      sync.Mutex
	applier *applier
	// changed is notified whenever the status may have changed.
	changed notify.Broadcast
	// session is nil while there is no connection, and disconnectErr then says why.
	session       *session
	disconnectErr error
	// allowReplace lets the next session start a COPY that admit would refuse.
	allowReplace bool
	lag          lagTracker
}

// New returns a Follower that resumes from the progress stored in the engine.
func New(eng *engine.Engine, upstream Upstream, log *slog.Logger) (*Follower, error) {
	f := &Follower{
		eng:          eng,
		upstream:     upstream,
		log:          log.With("upstream", upstream.String()),
		pollNow:      notify.NewWakeup(),
		reconnectNow: notify.NewWakeup(),
	}
	if err := f.reloadApplier(); err != nil {
		return nil, err
	}
	f.updateStatus()
	return f, nil
}

// Run follows SSDB until ctx ends or Promote succeeds. It retries after every failure.
func (f *Follower) Run(ctx context.Context) {
	defer f.closeRestartDetector()

	var loggedReason string
	for delay := minRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		began := time.Now()
		cause := f.runSession(ctx)
		err := f.endSession(cause)
		if ctx.Err() != nil || errors.Is(err, errPromoted) {
			return
		}

		// The failure of a session that lasted a while is not part of a series.
		if time.Since(began) > maxRetryDelay {
			delay = minRetryDelay
			loggedReason = ""
		}
		if err.Error() != loggedReason && !errors.Is(err, errResync) {
			loggedReason = err.Error()
			f.log.Warn("not following SSDB; will try again", "reason", loggedReason)
		}

		select {
		case <-ctx.Done():
			return
		case <-f.reconnectNow:
			delay = minRetryDelay
		case <-time.After(delay):
		}
	}
}

// endSession records why a session ended, and prepares for the next one. It reads
// the applier from the store again, because a failed write leaves the applier in
// memory ahead of what is stored.
func (f *Follower) endSession(cause error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.updateStatus()

	f.session = nil
	f.disconnectErr = cause
	err := f.reloadApplier()
	switch {
	case err != nil:
		return err
	case f.applier.Promoted:
		return errPromoted
	case errors.Is(cause, errCopyAgain):
		err = f.recordOutOfSync()
	}
	return errors.Join(cause, err)
}

func (f *Follower) reloadApplier() error {
	loaded, err := loadApplier(f.eng, f.log)
	if err == nil {
		f.applier = loaded
	}
	return err
}

// recordOutOfSync counts a loss of sync, and makes the next session begin with a
// COPY. f.mu must be held.
func (f *Follower) recordOutOfSync() error {
	return f.updateProgress(func() {
		f.applier.OutOfSyncCount++
		f.applier.restartCopy()
	})
}

// write runs fn and saves the applier's state in one atomic write. f.mu must be
// held. A failure ends the session, and every later write fails too until the
// applier has been read from the store again.
func (f *Follower) write(fn func(*engine.Tx) error) error {
	a := f.applier
	if a.writeErr != nil {
		return a.writeErr
	}

	_, a.writeErr = f.eng.Write(func(tx *engine.Tx) error {
		if err := tx.RequireIncarnation(a.incarnation); err != nil {
			return err
		}

		// The rows can also change within one incarnation: after a power cut, the
		// node takes its lost writes back from its own feed. Our position in SSDB's
		// log then no longer describes the rows. That is harmless only if fn gives
		// the position up, by restarting the COPY or by promoting the node.
		changedByOthers := a.Started() && a.StoreSeq != tx.Seq()
		if err := fn(tx); err != nil {
			return err
		}
		keepsPosition := (a.Copied || len(a.Cursor) > 0) && !a.Promoted
		if changedByOthers && keepsPosition {
			return fmt.Errorf("the store no longer matches its saved position in SSDB's log: %w", errCopyAgain)
		}
		return a.save(tx)
	})

	if a.writeErr != nil && f.session != nil {
		f.session.end(a.writeErr)
	}
	f.updateStatus()
	return a.writeErr
}

// updateProgress is write for an update that changes the applier's state but no row.
func (f *Follower) updateProgress(update func()) error {
	return f.write(func(*engine.Tx) error {
		update()
		return nil
	})
}

// updateStatus rebuilds the status, and wakes the callers of await. f.mu must be held.
func (f *Follower) updateStatus() {
	f.lag.advance(f.applier.Seq)
	f.lastStatus.Store(new(f.buildStatus()))
	f.changed.Notify()
}

// withLock runs fn under f.mu, and then updates the status.
//
// During a session, poll notices if the store is reopened. Between sessions nothing
// does, so withLock looks for that itself, and reloads the applier before it runs fn.
func (f *Follower) withLock(fn func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.updateStatus()

	if f.session == nil && f.applier.incarnation != f.eng.State().Incarnation {
		if err := f.reloadApplier(); err != nil {
			return err
		}
	}
	return fn()
}

// await blocks until ready returns true, or ctx ends. It calls ready under f.mu.
func (f *Follower) await(ctx context.Context, ready func() bool) error {
	for {
		f.mu.Lock()
		ok := ready()
		changed := f.changed.Changed()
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

// sleep waits for d, and returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
