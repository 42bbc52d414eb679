package sink

import (
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

const (
	// silentAfter is how old the source's last word may be before SYNC says
	// nothing about it any more.
	silentAfter        = 4 * time.Second
	frequentReportsFor = time.Second
)

// statusTracker is all that a sink's status is worked out from. It does no I/O.
type statusTracker struct {
	state        State
	reason       string
	connectionID uint64 // the connection on which state was earned
	checkpoint   binlog.Checkpoint
	copyPending  bool   // a COPY is to open
	copyCause    string // why the present COPY began
	copy         CopyStatus
	tail         binlog.Position
	changes      uint64

	heartbeat             wire.Heartbeat
	heartbeatMadeAt       time.Time // how recent beat is known to be, which may be long before it arrived
	heartbeatConnectionID uint64
	refusalReason         string // what a source that was turned away says
	refusedAt             time.Time
	frequentReportsUntil  time.Time

	// While the sink is behind, its lag is delay plus the time since since.
	baseLag  time.Duration
	lagSince time.Time

	evidence
}

func (g *statusTracker) lagChanges() uint64 {
	newest := max(g.heartbeat.Newest.Seq, g.tail.Seq)
	return newest - min(newest, g.checkpoint.Position.Seq)
}

func (g *statusTracker) recordHeartbeat(beat wire.Heartbeat, link uint64, now time.Time) {
	if beat.Refused {
		g.refusalReason = beat.StaleReason
		g.refusedAt = now
		return
	}
	// A writer that has handed over may have its last word after its successor's first.
	if beat.Gone && beat.Writer != g.heartbeat.Writer {
		return
	}
	g.updateLagReason(now)
	made := g.latestHeartbeatTime(now)
	if g.lagChanges() == 0 {
		g.baseLag = 0
		g.lagSince = made
		g.progressedAt = now
		if g.congested(now) {
			g.lagSince = g.heartbeatMadeAt // the sink is only known to have been current then
		}
	}
	if beat.WantsFrequentReports {
		g.frequentReportsUntil = now.Add(frequentReportsFor)
	}
	g.heartbeat = beat
	g.heartbeatMadeAt = made
	g.heartbeatConnectionID = link
	g.heartbeatArrivedAt = now
}

// confirmedAtTail reports whether a live source has said that the stream ends where the
// sink is, so that there is no need to look.
func (g *statusTracker) confirmedAtTail(now time.Time) bool {
	return now.Sub(g.heartbeatMadeAt) < silentAfter && g.heartbeat.Dataset == g.checkpoint.Dataset && g.heartbeat.Acked == g.checkpoint.Position
}

func (g *statusTracker) recordChunk(c chunk.Chunk) {
	if len(c.After) == 0 {
		g.copy = CopyStatus{}
	}
	for _, span := range c.Spans {
		g.copy.Rows += uint64(len(span.Rows))
	}
	g.copy.Bytes += uint64(c.Bytes)
	g.copy.Progress = min(float64(c.Permille), 999) / 1000
}

// recordBatch notes a stored batch, and reports whether the source wants to hear of it.
func (g *statusTracker) recordBatch(b binlog.Batch, now time.Time) (eager bool) {
	g.updateLagReason(now)
	g.progressedAt = now
	g.checkpoint, g.lagSince, g.baseLag = b.Checkpoint, g.latestHeartbeatTime(now), 0
	if b.Reset {
		g.copyPending = false
		g.tail = binlog.Position{}
	}
	for _, c := range b.Commits {
		g.changes += uint64(len(c.Changes))
	}
	if n := len(b.Commits); n > 0 {
		// Both times are the source's, so the two clocks need not agree.
		g.baseLag = max(0, time.Duration(g.heartbeat.NewestTime-b.Commits[n-1].Time))
	}
	return now.Before(g.frequentReportsUntil)
}

// status works the status out. down is why the broker is away, if it is.
func (g *statusTracker) status(now time.Time, link uint64, down error) Status {
	s := Status{
		State: g.state, Reason: g.reason, Dataset: g.checkpoint.Dataset, Position: g.checkpoint.Position,
		LagChanges: g.lagChanges(), OutOfSyncCount: g.checkpoint.Gaps, Changes: g.changes, Copy: g.copy, Source: g.heartbeat.Address, Master: g.heartbeat.Master,
	}
	s.LagSeconds = g.lagTime(now).Seconds()
	s.Copy.Cursor = g.checkpoint.Cursor.String()
	if g.copyPending && s.Copy.Progress == 0 {
		s.Copy.Cursor = binlog.Key{}.String()
	} else if g.checkpoint.Complete() && !g.copyPending {
		s.Copy.Progress = 1
	}
	heard := !g.heartbeatMadeAt.IsZero() && g.heartbeatConnectionID == link
	silent := !heard || g.heartbeat.Gone || now.Sub(g.heartbeatMadeAt) >= silentAfter
	switch {
	case g.state == OutOfSync:
	case down != nil && g.state != Init:
		s.State, s.Reason = Disconnected, down.Error()
	case silent && now.Sub(g.refusedAt) < silentAfter:
		s.State = OutOfSync
		s.Reason = "this copy keeps its data, and waits: the node now at the feed is not its master, and says: " + g.refusalReason
	case g.state != Sync:
	case g.connectionID != link:
		s.State = Init
		s.Reason = "finding its place in the feed"
	case heard && silent && !g.heartbeat.Gone && g.congested(now):
		s.State = Init
		s.Reason = reasonSlowNetwork
	case silent && !g.heartbeat.Gone && g.heartbeat.StaleReason != "" && now.Sub(g.heartbeatArrivedAt) < silentAfter:
		s.State = Disconnected
		s.Reason = "the feed's source is not up to date: " + g.heartbeat.StaleReason
	case !heard:
		s.State = Disconnected
		s.Reason = "the feed's source has not been heard yet: check that it runs and can reach NATS, and this user's permissions"
	case g.heartbeat.Gone:
		s.State = Disconnected
		s.Reason = "the feed's source has stopped"
	case silent:
		s.State, s.Reason = Disconnected, fmt.Sprintf("the feed's source has been silent for %v: check that it runs and can reach NATS", now.Sub(g.heartbeatMadeAt).Round(time.Second))
	case g.heartbeat.Dataset != g.checkpoint.Dataset:
		s.State, s.Reason = OutOfSync, fmt.Sprintf("the feed's source holds dataset %v, and this copy %v", g.heartbeat.Dataset, g.checkpoint.Dataset)
	case g.heartbeat.Newest.Epoch != g.checkpoint.Position.Epoch:
		// The source may have gone back in time, and this copy be on the branch that it left.
		s.State = Init
		s.Reason = "the feed's source has begun a new epoch, which this copy has yet to reach"
	case g.heartbeat.StaleReason != "":
		s.State = Disconnected
		s.Reason = "the feed's source is not up to date: " + g.heartbeat.StaleReason
	case g.stuck(now):
		s.State, s.Reason = g.explainStuck(now)
	case g.lagReason != "":
		s.State = Init
		s.Reason = g.lagReason
	}
	return s
}
