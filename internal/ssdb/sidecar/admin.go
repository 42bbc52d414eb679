package sidecar

import (
	"context"
	"errors"
	"time"
)

// This file has the operations behind an operator's verify, resync and catchup.

// Verify compares every row with SSDB, and changes none. If some differ, the state
// becomes OUT_OF_SYNC, and an operator must call Resync to repair them.
func (f *Follower) Verify(ctx context.Context, observer Observer) (report Report, err error) {
	s, err := f.awaitCheckedSession(ctx, "verify")
	if err != nil {
		return Report{}, err
	}

	err = f.runCheck(ctx, s, func(c *checker) error {
		c.observer = observer
		if err := c.compareAll(); err != nil {
			return err
		}
		// Uncopyable data are reported after the result has been saved. They do not
		// count as divergence, because no resync could repair them.
		err := c.saveDivergence()
		c.reportUncopyable()
		report = c.report
		return err
	})
	return report, err
}

// awaitCheckedSession waits until the current session needs no further check, and
// returns it. If there is no session, or a COPY is under way, it refuses the action.
func (f *Follower) awaitCheckedSession(ctx context.Context, action string) (*session, error) {
	var s *session
	var refusal error
	waitErr := f.await(ctx, func() bool {
		s = f.session
		if s == nil || !f.applier.Copied {
			refusal = f.statusLocked().refusal(action)
			return true
		}
		return f.applier.Checked && s.verified
	})
	return s, errors.Join(waitErr, refusal)
}

// Resync starts a new COPY on top of the current rows, and does not wait for it. If
// the Follower is refusing to overwrite the local data (see admit), Resync fails
// unless replace is set.
func (f *Follower) Resync(replace bool) error {
	return f.withLock(func() error {
		if f.session == nil && needsOperator(f.disconnectErr) && !replace {
			return f.disconnectErr
		}

		// Saving progress in a store that has none would make its rows pass for SSDB's.
		if f.applier.Started() {
			if err := f.updateProgress(f.applier.restartCopy); err != nil {
				return err
			}
		}
		if f.session != nil {
			// Records that are still in flight must not store the old position again.
			f.applier.writeErr = errResync
			f.session.end(errResync)
		}

		f.allowReplace = replace
		f.disconnectErr = errResync
		f.reconnectNow.Notify()
		return nil
	})
}

// Catchup blocks until the copy is in SYNC, and has every write that SSDB had when
// Catchup was called. It fails at once if that cannot happen without an operator.
func (f *Follower) Catchup(ctx context.Context) error {
	began := time.Now()
	conn, targetSeq, err := f.upstream.dial(ctx)
	if err != nil {
		return err
	}
	conn.close()

	// The new connection may have reached another SSDB than the session follows, for
	// example after the address has moved to a restored server. So the session must
	// get a fresh answer on its own connection too.
	f.pollNow.Notify()

	var refusal error
	waitErr := f.await(ctx, func() bool {
		s := f.statusLocked()
		cannotConnect := f.session == nil && (needsOperator(f.disconnectErr) || errors.Is(f.disconnectErr, errNoBinlog))
		if cannotConnect || f.applier.Diverged != "" || s.onlyUncopyable {
			refusal = s.refusal("catch up")
			return true
		}
		return s.State == Sync && s.Seq >= targetSeq && !s.aliveAt.Before(began)
	})
	return errors.Join(waitErr, refusal)
}
