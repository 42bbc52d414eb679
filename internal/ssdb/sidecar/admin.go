package sidecar

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	// stillness is how long SSDB must take no write for a drain to end. It is
	// above the 300 ms for which SSDB sleeps between looks at its log.
	stillness  = 500 * time.Millisecond
	drainTries = 4
)

// checked waits out a check that is under way, and returns the link.
func (f *Follower) checked(ctx context.Context, action string) (l *session, err error) {
	waitErr := f.await(ctx, func() bool {
		l = f.session
		err = nil
		if l == nil || !f.applier.Copied {
			err = f.statusLocked().refusal(action)
		}
		return err != nil || f.applier.Checked && l.verified
	})
	return l, errors.Join(waitErr, err)
}

// Verify holds every row against SSDB, and changes none. If some differ, the
// state is OUT_OF_SYNC until Resync.
func (f *Follower) Verify(ctx context.Context, o Observer) (report Report, err error) {
	l, err := f.checked(ctx, "verify")
	if err != nil {
		return Report{}, err
	}
	err = f.check(ctx, l, func(c *checker) error {
		c.observer = o
		if err := c.all(); err != nil {
			return err
		}
		err := c.conclude()
		c.reportFlaws()
		report = c.report
		return err
	})
	return report, err
}

// Resync begins to copy SSDB again, in place. Without replace it leaves alone the
// data that admit protects.
func (f *Follower) Resync(replace bool) error {
	return f.withLock(func() error {
		_, waits := errors.AsType[needsOperatorError](f.disconnectErr)
		if f.session == nil && waits && !replace {
			return f.disconnectErr
		}
		if f.applier.Started() {
			if err := f.write(func(*engine.Tx) error {
				f.applier.restart()
				return nil
			}); err != nil {
				return err
			}
		}
		if f.session != nil {
			f.applier.writeErr = errResync
			f.session.end(errResync)
		}
		f.allowReplace = replace
		f.disconnectErr = errResync
		f.hurry()
		return nil
	})
}

// Catchup returns once the copy is in SYNC with all that SSDB had at the call.
// It fails at once where waiting would not help.
func (f *Follower) Catchup(ctx context.Context) error {
	began := time.Now()
	m, seq, err := f.upstream.dial(ctx)
	if err != nil {
		return err
	}
	m.close()
	// That answer may have come from another SSDB than the one that the link follows,
	// so the link must get one too.
	signal(f.pollNow)
	waitErr := f.await(ctx, func() bool {
		s := f.statusLocked()
		if _, waits := errors.AsType[needsOperatorError](f.disconnectErr); f.session == nil && (waits || errors.Is(f.disconnectErr, errNoBinlog)) || f.applier.Diverged != "" || s.flawed {
			err = s.refusal("catch up")
		}
		return err != nil || s.State == Sync && s.Seq >= seq && !s.askedAt.Before(began)
	})
	return errors.Join(waitErr, err)
}

// Promote applies the rest of SSDB's log and ends the link for good. It refuses
// while SSDB takes writes or cannot be reached, unless forced, and always
// refuses a store that has never been whole.
func (f *Follower) Promote(ctx context.Context, force bool) error {
	if force {
		return f.withLock(func() error {
			if !f.applier.Complete {
				return f.statusLocked().refusal("promote an unfinished copy")
			}
			return f.cut()
		})
	}
	l, err := f.checked(ctx, "drain SSDB's log")
	if err != nil {
		if s := f.Status(); s.State == Disconnected && s.Complete {
			err = fmt.Errorf("%w; --force promotes without the writes that SSDB has not sent", err)
		}
		return err
	}
	return f.check(ctx, l, (*checker).drain)
}

func (c *checker) drain() error {
	f := c.follower
	for range drainTries {
		if err := c.catchUp(); err != nil {
			return err
		}
		f.mu.Lock()
		writes := f.applier.writes
		f.mu.Unlock()
		sleep(c.ctx, stillness)
		if err := c.catchUp(); err != nil {
			return err
		}
		cut := false
		err := f.withLock(func() error {
			if s := f.statusLocked(); s.State != Sync && !s.flawed {
				return s.refusal("promote")
			}
			if cut = f.applier.writes == writes; cut {
				return f.cut()
			}
			return nil
		})
		if cut || err != nil {
			return err
		}
	}
	return errors.New("SSDB still takes writes, which a promoted node would lack: stop its clients first, or use --force")
}

func (f *Follower) cut() error {
	err := f.write(func(*engine.Tx) error {
		f.applier.Promoted = true
		f.applier.PromotedFrom = f.upstream.Addr
		return nil
	})
	if err != nil {
		return err
	}
	f.applier.writeErr = errPromoted
	if f.session != nil {
		f.session.end(errPromoted)
	}
	f.hurry()
	return nil
}

// hurry ends Run's pause between connections.
func (f *Follower) hurry() { signal(f.reconnectNow) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
