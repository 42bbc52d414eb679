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
func (f *Follower) checked(ctx context.Context, action string) (l *link, err error) {
	waitErr := f.await(ctx, func() bool {
		l = f.link
		err = nil
		if l == nil || !f.r.Copied {
			err = f.status().refusal(action)
		}
		return err != nil || f.r.Checked && l.sampled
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
	err = f.check(ctx, l, func(c *check) error {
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
	return f.locked(func() error {
		_, waits := errors.AsType[standstill](f.down)
		if f.link == nil && waits && !replace {
			return f.down
		}
		if f.r.Started() {
			if err := f.store(func(*engine.Tx) error {
				f.r.restart()
				return nil
			}); err != nil {
				return err
			}
		}
		if f.link != nil {
			f.r.spoilt = errResync
			f.link.end(errResync)
		}
		f.replace = replace
		f.down = errResync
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
		s := f.status()
		if _, waits := errors.AsType[standstill](f.down); f.link == nil && (waits || errors.Is(f.down, errNoBinlog)) || f.r.Diverged != "" || s.flawed {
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
		return f.locked(func() error {
			if !f.r.Complete {
				return f.status().refusal("promote an unfinished copy")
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
	return f.check(ctx, l, (*check).drain)
}

func (c *check) drain() error {
	f := c.f
	for range drainTries {
		if err := c.catchUp(); err != nil {
			return err
		}
		f.mu.Lock()
		writes := f.r.writes
		f.mu.Unlock()
		sleep(c.ctx, stillness)
		if err := c.catchUp(); err != nil {
			return err
		}
		cut := false
		err := f.locked(func() error {
			if s := f.status(); s.State != Sync && !s.flawed {
				return s.refusal("promote")
			}
			if cut = f.r.writes == writes; cut {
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
	err := f.store(func(*engine.Tx) error {
		f.r.Promoted = true
		f.r.PromotedFrom = f.upstream.Addr
		return nil
	})
	if err != nil {
		return err
	}
	f.r.spoilt = errPromoted
	if f.link != nil {
		f.link.end(errPromoted)
	}
	f.hurry()
	return nil
}

// hurry ends Run's pause between connections.
func (f *Follower) hurry() { signal(f.wake) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
