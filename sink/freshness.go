package sink

import (
	"fmt"
	"time"
)

const (
	// heartbeatRequestInterval is how often a sink asks its source for a beat.
	heartbeatRequestInterval = 500 * time.Millisecond
	// stuckAfter is how long a sink that is behind may apply nothing, and still
	// say SYNC.
	stuckAfter = 5 * time.Second
	// caughtUpLag is the lag below which a sink that has lapsed says SYNC again.
	caughtUpLag = 2 * time.Second
	// lateAfter is the age at which a beat counts as having waited in a queue.
	lateAfter = time.Second
	// flowingFor is how long a link counts as carrying data after it last did. On
	// the slowest link that is supported, one message takes two seconds.
	flowingFor = 3 * time.Second
)

// These are the reasons for a lapse.
const (
	reasonSlowNetwork = "the link to the feed's source is too slow for the rate of writes: it needs more bandwidth"
	reasonStalled     = "catching up with the feed after a stall"
)

// evidence is what a sink knows of how recent its knowledge is. A beat alone
// proves nothing, as it may have waited behind data for any length of time. But
// the answer to a question was made after the question was sent, and so was every
// beat that arrives behind that answer. This needs no clock but the sink's own.
type evidence struct {
	requestSentAt      time.Time // when the latest question that has its answer was sent
	heartbeatArrivedAt time.Time // when the latest beat arrived
	noResponder        bool      // the broker has said that no source takes questions
	dataFlowedAt       time.Time // when the connection was last seen carrying data
	progressedAt       time.Time // when the sink last applied a batch, or was not behind
	applyBeganAt       time.Time // when the Apply that is under way began

	// lagReason is why the sink has left SYNC although nothing failed. It stays set
	// until the sink has caught up, so that the state does not flap.
	lagReason string
}

// recordReply notes the answer to a question that was sent at asked.
func (e *evidence) recordReply(asked time.Time) {
	e.noResponder = false
	if asked.After(e.requestSentAt) {
		e.requestSentAt = asked
	}
}

// latestHeartbeatTime returns the latest time at which a beat that has arrived by now
// can have been made. Any later one would be behind the next question's answer.
func (e *evidence) latestHeartbeatTime(now time.Time) time.Time {
	if e.requestSentAt.IsZero() {
		return time.Time{}
	}
	if next := e.requestSentAt.Add(heartbeatRequestInterval); next.Before(now) {
		return next
	}
	return now
}

// replyOverdue reports whether a question has long been on its way.
func (e *evidence) replyOverdue(now time.Time) bool {
	return !e.noResponder && !e.requestSentAt.IsZero() && now.Sub(e.latestHeartbeatTime(now)) > heartbeatRequestInterval
}

// congested reports whether the source's answers wait behind data. Data that came
// before the answers stopped shows nothing: the source may have died since.
func (g *statusTracker) congested(now time.Time) bool {
	return !g.noResponder && !g.heartbeatMadeAt.IsZero() && now.Sub(g.dataFlowedAt) < flowingFor && g.dataFlowedAt.Sub(g.heartbeatMadeAt) > lateAfter
}

// stuck reports whether the sink is behind, and has made no progress for long.
func (g *statusTracker) stuck(now time.Time) bool {
	return g.lagChanges() > 0 && now.Sub(g.progressedAt) >= stuckAfter
}

func (g *statusTracker) explainStuck(now time.Time) (State, string) {
	switch {
	case !g.applyBeganAt.IsZero() && now.Sub(g.applyBeganAt) > lateAfter:
		return OutOfSync, fmt.Sprintf("the target has not finished a write for %v: check its disk or its server", now.Sub(g.applyBeganAt).Round(time.Second))
	case g.lagReason == reasonSlowNetwork:
		return Init, reasonSlowNetwork
	case now.Sub(g.dataFlowedAt) < flowingFor:
		return Init, "a large write is on its way"
	}
	return Disconnected, fmt.Sprintf("the source is ahead, but the feed has brought nothing for %v: check the broker's log, and its limits on consumers",
		now.Sub(g.progressedAt).Round(time.Second))
}

// lagTime returns how far the sink is behind in time.
func (g *statusTracker) lagTime(now time.Time) time.Duration {
	var lag time.Duration
	if g.lagChanges() > 0 && !g.lagSince.IsZero() {
		lag = g.baseLag + now.Sub(g.lagSince)
	}
	// A beat that came late knows nothing of the writes since it was made.
	if g.congested(now) {
		lag = max(lag, now.Sub(g.heartbeatMadeAt))
	}
	return lag
}

// updateLagReason begins or ends a lapse. It runs before each change that could hide one,
// and also as time passes.
func (g *statusTracker) updateLagReason(now time.Time) {
	age := now.Sub(g.heartbeatMadeAt)
	switch {
	case g.heartbeatMadeAt.IsZero():
	case g.state == Copy:
		g.lagReason = ""
	case age >= silentAfter && g.congested(now):
		g.lagReason = reasonSlowNetwork
	case g.state == Sync && age < silentAfter && g.stuck(now) && g.lagReason == "":
		g.lagReason = reasonStalled
	case age < caughtUpLag && g.lagTime(now) < caughtUpLag:
		g.lagReason = ""
	}
}
