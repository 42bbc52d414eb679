package sink

import (
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// beatAt returns the beat of a source that has made one change a second since noon.
func beatAt(made time.Time) wire.Heartbeat {
	newest := here
	newest.Seq += uint64(made.Sub(noon) / time.Second)
	return wire.Heartbeat{Dataset: 7, Writer: 1, Newest: newest, Acked: newest, NewestTime: made.UnixNano()}
}

// applyThrough applies that source's changes up to a time.
func (g *statusTracker) applyThrough(made, now time.Time) {
	at := g.checkpoint
	at.Position = beatAt(made).Newest
	g.recordBatch(binlog.Batch{Commits: []binlog.Commit{{Time: made.UnixNano()}}, Checkpoint: at}, now)
}

func second(n int) time.Time { return noon.Add(time.Duration(n) * time.Second) }

func TestABeatThatWaitedInAQueueIsNotFresh(t *testing.T) {
	g := syncedGauge()
	g.recordReply(second(1))
	g.recordHeartbeat(wire.Heartbeat{Dataset: 7, Writer: 1, Newest: here, Acked: here}, 0, second(6))
	if s := g.status(second(6), 0, nil); s.State == Sync {
		t.Errorf("an answer that took five seconds gives %+v", s)
	}
}

func TestASinkThatIsBehindNeedsProgress(t *testing.T) {
	g := syncedGauge()
	at := func(n int) Status {
		g.recordReply(second(n))
		g.recordHeartbeat(beatAt(second(n)), 0, second(n))
		return g.status(second(n), 0, nil)
	}
	for n := 1; n <= 5; n++ {
		if s := at(n); s.State != Sync {
			t.Fatalf("after %d s the status is %+v", n, s)
		}
	}
	if s := at(6); s.State != Disconnected || !strings.Contains(s.Reason, "brought nothing for 5s") {
		t.Errorf("without progress the status is %+v", s)
	}
	g.applyThrough(second(1), second(7))
	if s := at(7); s.State != Init {
		t.Errorf("after one step the status is %+v", s)
	}
	g.applyThrough(second(8), second(8))
	if s := at(8); s.State != Sync {
		t.Errorf("once caught up the status is %+v", s)
	}
}

// The link carries a third of the writes. Its queue fills and drains every seven
// seconds, so the source's answers come in bursts.
func TestBehindASlowLinkTheStateAndTheLagAreSteady(t *testing.T) {
	g := syncedGauge()
	var last Status
	changes := 0
	for n := 1; n <= 100; n++ {
		now := second(n)
		g.dataFlowedAt = now
		if n%7 == 0 {
			g.recordReply(now)
			g.recordHeartbeat(beatAt(now), 0, now)
		}
		g.applyThrough(second(n/3), now)
		s := g.status(now, 0, nil)
		if n > 1 && s.State != last.State {
			changes++
		}
		if trueLag := float64(n - n/3); n > 7 && (s.LagSeconds < trueLag-1 || s.LagSeconds > trueLag+1) {
			t.Fatalf("after %d s the lag is given as %v s, and is %v s", n, s.LagSeconds, trueLag)
		}
		last = s
	}
	if changes != 1 || last.Reason != reasonSlowNetwork {
		t.Errorf("the state changed %d times, and ends as %+v", changes, last)
	}
}
