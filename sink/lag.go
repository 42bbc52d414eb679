package sink

import (
	"fmt"
	"time"
)

// This file has the part of the statusTracker that measures how far a sink is behind, and
// that takes a sink out of SYNC when it falls behind although nothing has failed.

const (
	// stuckAfter is how long a sink that is behind may apply nothing, and still say SYNC.
	stuckAfter = 5 * time.Second
	// caughtUpLag is the lag below which a sink that has fallen behind says SYNC again.
	caughtUpLag = 2 * time.Second
	// lateAfter is the age at which a heartbeat counts as having waited in a queue, and
	// a call of Apply as slow.
	lateAfter = time.Second
	// flowingFor is how long a connection counts as carrying data after it last did. On
	// the slowest network that is supported, one message takes two seconds.
	flowingFor = 3 * time.Second
)

// These are the values of lagTracker.lagReason.
const (
	reasonSlowNetwork = "the connection to the feed's source is too slow for the rate of writes: it needs more bandwidth"
	reasonStalled     = "catching up with the feed after a stall"
)

// lagTracker holds the statusTracker's fields for lag.
type lagTracker struct {
	// While the sink is behind, its lag is baseLag plus the time since lagSince.
	baseLag  time.Duration
	lagSince time.Time

	dataFlowedAt time.Time // When the connection was last seen carrying data.
	progressedAt time.Time // When the sink last applied a batch, or was not behind.
	applyBeganAt time.Time // When the Apply that is under way began; zero if none is.

	// lagReason says why the sink has left SYNC although nothing failed. It stays set
	// until the sink has caught up, so that the state does not flap.
	lagReason string
}

// lagChanges returns how many changes the source is known to be ahead.
func (t *statusTracker) lagChanges() uint64 {
	newest := max(t.heartbeat.Newest.Seq, t.tail.Seq)
	return newest - min(newest, t.checkpoint.Position.Seq)
}

// lagTime returns how far the sink is behind in time.
func (t *statusTracker) lagTime(now time.Time) time.Duration {
	var lag time.Duration
	if t.lagChanges() > 0 && !t.lagSince.IsZero() {
		lag = t.baseLag + now.Sub(t.lagSince)
	}
	// A heartbeat that came late says nothing about the writes since it was made.
	if t.congested(now) {
		lag = max(lag, now.Sub(t.heartbeatMadeAt))
	}
	return lag
}

func (t *statusTracker) dataIsFlowing(now time.Time) bool {
	return now.Sub(t.dataFlowedAt) < flowingFor
}

// congested reports whether the source's replies are waiting behind data. Only data that
// came well after the latest heartbeat was made shows that. Otherwise the source may
// simply have died.
func (t *statusTracker) congested(now time.Time) bool {
	if t.noResponder || t.heartbeatMadeAt.IsZero() {
		return false
	}
	return t.dataIsFlowing(now) && t.dataFlowedAt.Sub(t.heartbeatMadeAt) > lateAfter
}

// stuck reports whether the sink is behind, and has made no progress for stuckAfter.
func (t *statusTracker) stuck(now time.Time) bool {
	return t.lagChanges() > 0 && now.Sub(t.progressedAt) >= stuckAfter
}

// explainStuck returns the state and the reason for a sink that is stuck.
func (t *statusTracker) explainStuck(now time.Time) (State, string) {
	switch {
	case !t.applyBeganAt.IsZero() && now.Sub(t.applyBeganAt) > lateAfter:
		return OutOfSync, fmt.Sprintf("the target has not finished a write for %v: check its disk or its server",
			now.Sub(t.applyBeganAt).Round(time.Second))
	case t.lagReason == reasonSlowNetwork:
		return Init, reasonSlowNetwork
	case t.dataIsFlowing(now):
		return Init, "a large write is on its way"
	}
	return Disconnected, fmt.Sprintf("the source is ahead, but the feed has brought nothing for %v: "+
		"check the broker's log, and its limits on consumers", now.Sub(t.progressedAt).Round(time.Second))
}

// updateLagReason sets or clears lagReason. It runs as time passes, and also before each
// heartbeat and batch is recorded, since those would hide that the sink had fallen behind.
func (t *statusTracker) updateLagReason(now time.Time) {
	heartbeatAge := now.Sub(t.heartbeatMadeAt)
	switch {
	case t.heartbeatMadeAt.IsZero():
	case t.state == Copy:
		t.lagReason = ""
	case heartbeatAge >= silentAfter && t.congested(now):
		t.lagReason = reasonSlowNetwork
	case t.state == Sync && heartbeatAge < silentAfter && t.stuck(now) && t.lagReason == "":
		t.lagReason = reasonStalled
	case heartbeatAge < caughtUpLag && t.lagTime(now) < caughtUpLag:
		t.lagReason = ""
	}
}

// warning returns a line for the log if the sink is falling behind, or else "".
func (t *statusTracker) warning(now time.Time) string {
	switch {
	case t.state == Copy:
		return ""
	case t.congested(now) && t.lagTime(now) >= silentAfter:
		return reasonSlowNetwork
	case t.lagReason == reasonStalled && t.stuck(now):
		return "this copy is behind, and makes no progress"
	}
	return ""
}
