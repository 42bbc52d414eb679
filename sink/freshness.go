package sink

import (
	"fmt"
	"time"
)

const (
	// askEvery is how often a sink asks its source for a beat.
	askEvery = 500 * time.Millisecond
	// stuckAfter is how long a sink that is behind may apply nothing, and still
	// say SYNC.
	stuckAfter = 5 * time.Second
	// caughtUp is the lag below which a sink that has lapsed says SYNC again.
	caughtUp = 2 * time.Second
	// lateAfter is the age at which a beat counts as having waited in a queue.
	lateAfter = time.Second
	// flowingFor is how long a link counts as carrying data after it last did. On
	// the slowest link that is supported, one message takes two seconds.
	flowingFor = 3 * time.Second
)

// These are the reasons for a lapse.
const (
	slowLink = "the link to the feed's source is too slow for the rate of writes: it needs more bandwidth"
	stalled  = "catching up with the feed after a stall"
)

// evidence is what a sink knows of how recent its knowledge is. A beat alone
// proves nothing, as it may have waited behind data for any length of time. But
// the answer to a question was made after the question was sent, and so was every
// beat that arrives behind that answer. This needs no clock but the sink's own.
type evidence struct {
	asked      time.Time // when the latest question that has its answer was sent
	arrived    time.Time // when the latest beat arrived
	absent     bool      // the broker has said that no source takes questions
	flowed     time.Time // when the connection was last seen carrying data
	progressed time.Time // when the sink last applied a batch, or was not behind
	applying   time.Time // when the Apply that is under way began

	// lapse is why the sink has left SYNC although nothing failed. It stays set
	// until the sink has caught up, so that the state does not flap.
	lapse string
}

// answered notes the answer to a question that was sent at asked.
func (e *evidence) answered(asked time.Time) {
	e.absent = false
	if asked.After(e.asked) {
		e.asked = asked
	}
}

// latestMaking returns the latest time at which a beat that has arrived by now
// can have been made. Any later one would be behind the next question's answer.
func (e *evidence) latestMaking(now time.Time) time.Time {
	if e.asked.IsZero() {
		return time.Time{}
	}
	if next := e.asked.Add(askEvery); next.Before(now) {
		return next
	}
	return now
}

// answerOverdue reports whether a question has long been on its way.
func (e *evidence) answerOverdue(now time.Time) bool {
	return !e.absent && !e.asked.IsZero() && now.Sub(e.latestMaking(now)) > askEvery
}

// congested reports whether the source's answers wait behind data. Data that came
// before the answers stopped shows nothing: the source may have died since.
func (g *gauge) congested(now time.Time) bool {
	return !g.absent && !g.heard.IsZero() && now.Sub(g.flowed) < flowingFor && g.flowed.Sub(g.heard) > lateAfter
}

// stuck reports whether the sink is behind, and has made no progress for long.
func (g *gauge) stuck(now time.Time) bool {
	return g.lag() > 0 && now.Sub(g.progressed) >= stuckAfter
}

func (g *gauge) explainStuck(now time.Time) (State, string) {
	switch {
	case !g.applying.IsZero() && now.Sub(g.applying) > lateAfter:
		return OutOfSync, fmt.Sprintf("the target has not finished a write for %v: check its disk or its server", now.Sub(g.applying).Round(time.Second))
	case g.lapse == slowLink:
		return Init, slowLink
	case now.Sub(g.flowed) < flowingFor:
		return Init, "a large write is on its way"
	}
	return Disconnected, fmt.Sprintf("the source is ahead, but the feed has brought nothing for %v: check the broker's log, and its limits on consumers",
		now.Sub(g.progressed).Round(time.Second))
}

// lagTime returns how far the sink is behind in time.
func (g *gauge) lagTime(now time.Time) time.Duration {
	var lag time.Duration
	if g.lag() > 0 && !g.since.IsZero() {
		lag = g.delay + now.Sub(g.since)
	}
	// A beat that came late knows nothing of the writes since it was made.
	if g.congested(now) {
		lag = max(lag, now.Sub(g.heard))
	}
	return lag
}

// review begins or ends a lapse. It runs before each change that could hide one,
// and also as time passes.
func (g *gauge) review(now time.Time) {
	age := now.Sub(g.heard)
	switch {
	case g.heard.IsZero():
	case g.state == Copy:
		g.lapse = ""
	case age >= silentAfter && g.congested(now):
		g.lapse = slowLink
	case g.state == Sync && age < silentAfter && g.stuck(now) && g.lapse == "":
		g.lapse = stalled
	case age < caughtUp && g.lagTime(now) < caughtUp:
		g.lapse = ""
	}
}
