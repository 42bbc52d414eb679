package sink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// This file says what the follower does when a session has ended: which state it shows,
// whether it copies again, and how long it waits.

const (
	// retryInterval is the wait after NATS or the source could not be reached.
	retryInterval = 200 * time.Millisecond
	// The wait after a failure of the target doubles from retryInterval up to maxTargetBackoff.
	maxTargetBackoff = 5 * time.Second
	// The wait after a COPY that has met a gap again doubles from minCopyBackoff up to maxCopyBackoff.
	minCopyBackoff = time.Second
	maxCopyBackoff = time.Minute
	// maxDoublings is enough to reach either limit, and keeps the shift from overflowing.
	maxDoublings = 8
)

// errRestartSession ends a session that is to be followed by a new one at once.
var errRestartSession = errors.New("the session must be restarted")

// targetError is a reason not to go on that lies with the target or its data, and not with the feed.
type targetError struct{ error }

// handleSessionEnd shows why a session ended, and returns how long to wait for the next.
func (f *follower) handleSessionEnd(err error) time.Duration {
	var gap *gapError
	switch {
	case errors.Is(err, errRestartSession):
		return 0
	case errors.Is(err, transport.ErrSkipped):
		f.skippedAt = f.machine.queueEnd()
		return 0
	case errors.As(err, &gap):
		return f.restartCopy(gap)
	case errors.Is(err, codec.ErrVersion):
		f.unreadable = true
		f.failures++
		fallthrough
	case errors.As(err, &targetError{}):
		f.showFailure(OutOfSync, err.Error())
		return doubled(retryInterval, f.failures, maxTargetBackoff)
	}
	f.showFailure(Disconnected, err.Error())
	return retryInterval
}

// restartCopy counts a gap, and makes the next session copy again. If COPY itself keeps
// meeting gaps, it returns a growing delay, so as not to load the source for nothing.
func (f *follower) restartCopy(gap *gapError) (delay time.Duration) {
	if !f.machine.checkpoint.Complete() {
		f.copyRestarts++
	}
	reason := gap.reason
	if f.copyRestarts > 1 {
		delay = doubled(minCopyBackoff, f.copyRestarts-2, maxCopyBackoff)
		reason = fmt.Sprintf("%s; COPY has met a gap %d times in a row and tries again in %v: "+
			"this sink is too slow for the feed's retention, so raise --retention or --sync-speed on the source",
			reason, f.copyRestarts, delay)
	}

	f.machine.checkpoint.Gaps++
	f.machine.restart()
	f.update(func(t *statusTracker) {
		t.checkpoint.Gaps = f.machine.checkpoint.Gaps
		t.copyPending = true
		t.copyCause = gap.reason
	})
	f.showFailure(OutOfSync, reason)
	return delay
}

// doubled returns first, doubled so many times, but no more than limit.
func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, maxDoublings), limit)
}

// backOff waits for the delay. A call of Resync ends the wait early.
func (f *follower) backOff(ctx context.Context, delay time.Duration) {
	elapsed := time.After(delay)
	for !f.resyncIsPending() {
		select {
		case <-f.wakeup:
		case <-elapsed:
			return
		case <-ctx.Done():
			return
		}
	}
}
