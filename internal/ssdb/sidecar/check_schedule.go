package sidecar

import (
	"errors"
	"fmt"
	"time"
)

// This file runs the check that a session needs before it may report SYNC. There are
// three kinds:
//
//   - After a COPY, every row is compared, and what differs is repaired.
//   - When a stream is resumed and SSDB may have restarted, or its log has proved
//     wrong, every row is compared. A difference makes the state OUT_OF_SYNC.
//   - When a stream is resumed from the same SSDB process, only a sample is compared.

// statusChecking is the reason that the status shows during a check.
const statusChecking = "checking the copy against SSDB"

// runRequiredChecks runs a check whenever the session needs one, until the session
// ends. It retries a check that fails, unless only a new COPY can help.
func (f *Follower) runRequiredChecks(s *session) error {
	checkIsDue := func() bool { return f.applier.streaming && (!f.applier.Checked || !s.verified) }

	delay := minRetryDelay
	for {
		if f.await(s.ctx, checkIsDue) != nil {
			return nil
		}
		err := f.runCheck(s.ctx, s, (*checker).runRequired)
		if err == nil {
			delay = minRetryDelay
			continue
		}
		if errors.Is(err, errCopyAgain) || s.ctx.Err() != nil {
			return err
		}

		f.log.Warn("the check against SSDB failed; will try again", "reason", err)
		_ = f.withLock(func() error {
			s.checkStatus = "the check against SSDB failed: " + err.Error()
			return nil
		})
		sleep(s.ctx, delay)
		delay = min(2*delay, maxRetryDelay)
	}
}

// runRequired runs the kind of check that the session needs, and saves its outcome.
func (c *checker) runRequired() error {
	f := c.follower
	c.chooseKind()

	began := time.Now()
	if err := c.compareAll(); err != nil {
		return err
	}
	if !c.sample {
		f.log.Info("checked the copy against SSDB",
			"rows", c.report.Rows, "different", c.report.Different, "took", time.Since(began).Round(time.Millisecond))
	}

	if !c.repairs && c.report.Different > 0 {
		if err := c.saveDivergence(); err != nil {
			return err
		}
	}
	return f.withLock(func() error { return f.updateProgress(c.recordChecked) })
}

// chooseKind decides whether the check repairs, and whether a sample is enough.
func (c *checker) chooseKind() {
	f := c.follower
	s := c.session
	f.mu.Lock()
	defer f.mu.Unlock()

	if f.applier.upstreamIsSSDBJet && !s.verified {
		// An ssdbjet can go back in time without a restart, so what an earlier session
		// compared proves nothing.
		s.fullyCompared = false
	}
	c.repairs = f.applier.needsRepair
	c.sample = !c.repairs && s.fullyCompared && f.applier.Addr == f.upstream.Addr
	s.verified = false
}

// recordChecked updates the progress and the session after a check that has run to
// its end. Follower.mu must be held.
func (c *checker) recordChecked() {
	a := c.follower.applier
	addr := c.follower.upstream.Addr
	if !c.sample {
		a.Addr = addr
		c.session.fullyCompared = true
	}
	a.needsRepair = false

	// During the check, scheduleQueueRepair may have added a probe and cleared Addr.
	// Either makes another check due at once.
	a.Checked = len(a.probes) == 0
	a.Complete = a.Complete || a.Checked
	c.session.verified = a.Addr == addr
}

// saveDivergence stores the result of a check that did not repair. Any difference
// makes the state OUT_OF_SYNC, and a result without differences ends that state.
func (c *checker) saveDivergence() error {
	f := c.follower
	var diverged string
	if c.report.Different > 0 {
		diverged = fmt.Sprintf("the copy differs from SSDB at %.200s (%s), though SSDB's log shows no gap; "+
			"if SSDB was restored, repaired or run with `binlog: no` on purpose, run `ssdbjet resync`",
			c.report.First.Key, c.report.First.Reason)
		f.log.Error(diverged)
	}

	return f.withLock(func() error {
		return f.updateProgress(func() {
			if diverged != "" && f.applier.Diverged == "" {
				f.applier.OutOfSyncCount++
			}
			f.applier.Diverged = diverged
		})
	})
}
