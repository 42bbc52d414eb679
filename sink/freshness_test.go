package sink

import (
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// heartbeatAt returns the heartbeat of a source that has made one change a second since noon.
func heartbeatAt(made time.Time) wire.Heartbeat {
	newest := syncedPosition
	newest.Seq += uint64(made.Sub(noon) / time.Second)
	return wire.Heartbeat{Dataset: 7, Writer: 1, Newest: newest, Acked: newest, NewestTime: made.UnixNano()}
}

// applyThrough applies that source's changes up to the time made, at the time now.
func (t *statusTracker) applyThrough(made, now time.Time) {
	checkpoint := t.checkpoint
	checkpoint.Position = heartbeatAt(made).Newest
	t.recordBatch(binlog.Batch{Commits: []binlog.Commit{{Time: made.UnixNano()}}, Checkpoint: checkpoint}, now)
}

// second returns the time n seconds after noon.
func second(n int) time.Time { return noon.Add(time.Duration(n) * time.Second) }

func TestAHeartbeatThatWaitedInAQueueIsNotFresh(t *testing.T) {
	tracker := syncedTracker()
	tracker.recordReply(second(1))
	tracker.recordHeartbeat(wire.Heartbeat{Dataset: 7, Writer: 1, Newest: syncedPosition, Acked: syncedPosition}, 0, second(6))
	if s := tracker.status(second(6), 0, nil); s.State == Sync {
		t.Errorf("a reply that took five seconds gives %+v", s)
	}
}

func TestASinkThatIsBehindNeedsProgress(t *testing.T) {
	tracker := syncedTracker()
	statusAt := func(n int) Status {
		tracker.recordReply(second(n))
		tracker.recordHeartbeat(heartbeatAt(second(n)), 0, second(n))
		return tracker.status(second(n), 0, nil)
	}
	for n := 1; n <= 5; n++ {
		if s := statusAt(n); s.State != Sync {
			t.Fatalf("after %d s the status is %+v", n, s)
		}
	}
	if s := statusAt(6); s.State != Disconnected || !strings.Contains(s.Reason, "brought nothing for 5s") {
		t.Errorf("without progress the status is %+v", s)
	}
	tracker.applyThrough(second(1), second(7))
	if s := statusAt(7); s.State != Init {
		t.Errorf("after one step the status is %+v", s)
	}
	tracker.applyThrough(second(8), second(8))
	if s := statusAt(8); s.State != Sync {
		t.Errorf("once caught up the status is %+v", s)
	}
}

// The network carries a third of the writes. Its queue fills and drains every seven
// seconds, so the source's replies come in bursts.
func TestOverASlowNetworkTheStateAndTheLagAreSteady(t *testing.T) {
	tracker := syncedTracker()
	var last Status
	stateChanges := 0
	for n := 1; n <= 100; n++ {
		now := second(n)
		tracker.dataFlowedAt = now
		if n%7 == 0 {
			tracker.recordReply(now)
			tracker.recordHeartbeat(heartbeatAt(now), 0, now)
		}
		tracker.applyThrough(second(n/3), now)
		s := tracker.status(now, 0, nil)
		if n > 1 && s.State != last.State {
			stateChanges++
		}
		if trueLag := float64(n - n/3); n > 7 && (s.LagSeconds < trueLag-1 || s.LagSeconds > trueLag+1) {
			t.Fatalf("after %d s the lag is given as %v s, and is %v s", n, s.LagSeconds, trueLag)
		}
		last = s
	}
	if stateChanges != 1 || last.Reason != reasonSlowNetwork {
		t.Errorf("the state changed %d times, and ends as %+v", stateChanges, last)
	}
}
