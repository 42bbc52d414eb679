package sink

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

var (
	noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	here = binlog.Position{Epoch: 1, Seq: 10}
)

func syncedGauge() statusTracker {
	g := statusTracker{state: Sync, checkpoint: binlog.Checkpoint{Dataset: 7, Position: here, Cursor: binlog.EndKey()}}
	g.recordReply(noon)
	g.recordHeartbeat(wire.Heartbeat{Dataset: 7, Writer: 1, Newest: here, Acked: here}, 0, noon)
	return g
}

func TestSyncNeedsALiveSourceOfTheSameData(t *testing.T) {
	for name, c := range map[string]struct {
		beat   *wire.Heartbeat
		after  time.Duration
		link   uint64
		down   error
		state  State
		reason string
	}{
		"idle":               {after: time.Second, state: Sync},
		"silent":             {after: time.Minute, state: Disconnected, reason: "silent for 1m0s"},
		"broker away":        {down: errors.New("no route"), state: Disconnected, reason: "no route"},
		"just reconnected":   {link: 1, state: Init},
		"source stopped":     {beat: &wire.Heartbeat{Dataset: 7, Writer: 1, Gone: true}, state: Disconnected, reason: "stopped"},
		"predecessor's end":  {beat: &wire.Heartbeat{Dataset: 7, Writer: 2, Gone: true}, state: Sync},
		"source rolled back": {beat: &wire.Heartbeat{Dataset: 7, Newest: binlog.Position{Epoch: 2, Seq: 10}}, state: Init, reason: "new epoch"},
		"other dataset":      {beat: &wire.Heartbeat{Dataset: 8}, state: OutOfSync, reason: "dataset"},
		"stale relay":        {beat: &wire.Heartbeat{Dataset: 7, Newest: here, StaleReason: "cut off"}, state: Disconnected, reason: "cut off"},
		"stranger refused":   {beat: &wire.Heartbeat{Refused: true, StaleReason: "not mine"}, state: Sync},
		"only a stranger":    {beat: &wire.Heartbeat{Refused: true, StaleReason: "not mine"}, after: time.Minute, state: OutOfSync, reason: "not mine"},
	} {
		g := syncedGauge()
		now := noon.Add(c.after)
		if c.beat != nil {
			g.recordHeartbeat(*c.beat, 0, now)
		}
		if s := g.status(now, c.link, c.down); s.State != c.state || !strings.Contains(s.Reason, c.reason) {
			t.Errorf("%s: %s (%s), want %s (%s)", name, s.State, s.Reason, c.state, c.reason)
		}
	}
}

func TestLag(t *testing.T) {
	g := syncedGauge()
	want := func(now time.Time, changes uint64, seconds float64) {
		t.Helper()
		if s := g.status(now, 0, nil); s.LagChanges != changes || s.LagSeconds != seconds || s.Position != g.checkpoint.Position {
			t.Errorf("lag is %d changes and %v s, want %d and %v", s.LagChanges, s.LagSeconds, changes, seconds)
		}
	}
	// An hour without writes is no lag, also when the next write's beat comes first.
	later := noon.Add(time.Hour)
	ahead := binlog.Position{Epoch: 1, Seq: 15}
	g.recordReply(later)
	g.recordHeartbeat(wire.Heartbeat{Dataset: 7, Newest: ahead, NewestTime: int64(100 * time.Second)}, 0, later)
	want(later.Add(time.Second), 5, 1)

	applied := func(seq uint64, made time.Duration) {
		at := g.checkpoint
		at.Position.Seq = seq
		g.recordBatch(binlog.Batch{Commits: []binlog.Commit{{Time: int64(made)}}, Checkpoint: at}, later)
	}
	applied(12, 70*time.Second)
	want(later.Add(2*time.Second), 3, 32)
	applied(15, 100*time.Second)
	want(later.Add(2*time.Second), 0, 0)
}
