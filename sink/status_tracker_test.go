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
	noon           = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	syncedPosition = binlog.Position{Epoch: 1, Seq: 10}
)

// syncedTracker returns a tracker that is in SYNC at noon, with a fresh heartbeat.
func syncedTracker() statusTracker {
	tracker := statusTracker{state: Sync, checkpoint: binlog.Checkpoint{Dataset: 7, Position: syncedPosition, Cursor: binlog.EndKey()}}
	tracker.recordReply(noon)
	tracker.recordHeartbeat(wire.Heartbeat{Dataset: 7, Writer: 1, Newest: syncedPosition, Acked: syncedPosition}, 0, noon)
	return tracker
}

func TestSyncNeedsALiveSourceOfTheSameDataset(t *testing.T) {
	for name, c := range map[string]struct {
		heartbeat     *wire.Heartbeat
		after         time.Duration
		connectionID  uint64
		connectionErr error
		state         State
		reason        string
	}{
		"idle":             {after: time.Second, state: Sync},
		"silent":           {after: time.Minute, state: Disconnected, reason: "silent for 1m0s"},
		"broker away":      {connectionErr: errors.New("no route"), state: Disconnected, reason: "no route"},
		"just reconnected": {connectionID: 1, state: Init},
		"source stopped": {
			heartbeat: &wire.Heartbeat{Dataset: 7, Writer: 1, Stopped: true}, state: Disconnected, reason: "stopped",
		},
		"predecessor's end": {heartbeat: &wire.Heartbeat{Dataset: 7, Writer: 2, Stopped: true}, state: Sync},
		"source rolled back": {
			heartbeat: &wire.Heartbeat{Dataset: 7, Newest: binlog.Position{Epoch: 2, Seq: 10}}, state: Init, reason: "new epoch",
		},
		"other dataset": {heartbeat: &wire.Heartbeat{Dataset: 8}, state: OutOfSync, reason: "dataset"},
		"stale relay": {
			heartbeat: &wire.Heartbeat{Dataset: 7, Newest: syncedPosition, StaleReason: "cut off"}, state: Disconnected, reason: "cut off",
		},
		"a refused source too": {heartbeat: &wire.Heartbeat{Refused: true, StaleReason: "not mine"}, state: Sync},
		"only a refused source": {
			heartbeat: &wire.Heartbeat{Refused: true, StaleReason: "not mine"}, after: time.Minute, state: OutOfSync, reason: "not mine",
		},
	} {
		tracker := syncedTracker()
		now := noon.Add(c.after)
		if c.heartbeat != nil {
			tracker.recordHeartbeat(*c.heartbeat, 0, now)
		}
		s := tracker.status(now, c.connectionID, c.connectionErr)
		if s.State != c.state || !strings.Contains(s.Reason, c.reason) {
			t.Errorf("%s: %s (%s), want %s (%s)", name, s.State, s.Reason, c.state, c.reason)
		}
	}
}

func TestLag(t *testing.T) {
	tracker := syncedTracker()
	want := func(now time.Time, changes uint64, seconds float64) {
		t.Helper()
		s := tracker.status(now, 0, nil)
		if s.LagChanges != changes || s.LagSeconds != seconds || s.Position != tracker.checkpoint.Position {
			t.Errorf("lag is %d changes and %v s, want %d and %v", s.LagChanges, s.LagSeconds, changes, seconds)
		}
	}
	// An hour without writes is not lag, even when the next write's heartbeat comes first.
	later := noon.Add(time.Hour)
	ahead := binlog.Position{Epoch: 1, Seq: 15}
	tracker.recordReply(later)
	tracker.recordHeartbeat(wire.Heartbeat{Dataset: 7, Newest: ahead, NewestTime: int64(100 * time.Second)}, 0, later)
	want(later.Add(time.Second), 5, 1)

	applied := func(seq uint64, made time.Duration) {
		checkpoint := tracker.checkpoint
		checkpoint.Position.Seq = seq
		tracker.recordBatch(binlog.Batch{Commits: []binlog.Commit{{Time: int64(made)}}, Checkpoint: checkpoint}, later)
	}
	applied(12, 70*time.Second)
	want(later.Add(2*time.Second), 3, 32)
	applied(15, 100*time.Second)
	want(later.Add(2*time.Second), 0, 0)
}
