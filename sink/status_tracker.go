package sink

import (
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

const (
	// frequentReportsFor is how long a sink reports after each batch, once its source has asked for that.
	frequentReportsFor = time.Second
	// maxCopyPermille keeps the estimate of a COPY's progress below 1 until the COPY is stored.
	maxCopyPermille = 999
)

// statusTracker works out a sink's Status, and above all whether it may say SYNC. The
// follower tells it what the target holds, and the monitor what the source says. It has
// no clock and does no I/O. Sink.mu guards it.
type statusTracker struct {
	// state and reason are what the follower has found. The status shows something worse
	// if the heartbeats do not bear them out.
	state  State
	reason string
	// connectionID is the connection to the broker on which the follower reached state.
	connectionID uint64

	checkpoint binlog.Checkpoint // The checkpoint of the last batch that the target stored.
	tail       binlog.Position   // The stream's tail when the session began to read.
	changes    uint64            // Status.Changes

	// copyPending says that a new COPY is needed, and that the target has yet to store its first batch.
	copyPending bool
	copyCause   string // Why the present COPY began.
	copy        CopyStatus

	heartbeat wire.Heartbeat // The latest from the feed's writer.
	// heartbeatMadeAt dates the heartbeat as freshness does. It may be long before heartbeatArrivedAt.
	heartbeatMadeAt       time.Time
	heartbeatArrivedAt    time.Time
	heartbeatConnectionID uint64
	frequentReportsUntil  time.Time

	// refusalReason is from the latest heartbeat of a source that may not write the feed,
	// such as a master that was wiped. That heartbeat arrived at refusedAt.
	refusalReason string
	refusedAt     time.Time

	freshness
	lagTracker
}

// recordProgress sets the state Init, Copy or Sync.
func (t *statusTracker) recordProgress(state State, connectionID uint64) {
	t.state = state
	t.connectionID = connectionID
	switch state {
	case Copy:
		t.reason = t.copyCause
	case Sync:
		t.reason = ""
		t.copyCause = ""
	default:
		t.reason = "catching up with the feed"
	}
}

func (t *statusTracker) recordHeartbeat(heartbeat wire.Heartbeat, connectionID uint64, now time.Time) {
	if heartbeat.Refused {
		t.refusalReason = heartbeat.StaleReason
		t.refusedAt = now
		return
	}
	// After a handover, the old writer's final heartbeat may come after its successor's first.
	if heartbeat.Stopped && heartbeat.Writer != t.heartbeat.Writer {
		return
	}

	t.updateLagReason(now)
	madeAt := t.latestHeartbeatTime(now)
	if t.lagChanges() == 0 {
		// The sink had all that it knew of, so any lag that this heartbeat shows begins here.
		t.baseLag = 0
		t.lagSince = madeAt
		t.progressedAt = now
		if t.congested(now) {
			// It is only known to have been up to date as of the previous heartbeat.
			t.lagSince = t.heartbeatMadeAt
		}
	}

	if heartbeat.WantsFrequentReports {
		t.frequentReportsUntil = now.Add(frequentReportsFor)
	}
	t.heartbeat = heartbeat
	t.heartbeatMadeAt = madeAt
	t.heartbeatConnectionID = connectionID
	t.heartbeatArrivedAt = now
}

// recordChunk counts a chunk that has arrived.
func (t *statusTracker) recordChunk(c chunk.Chunk) {
	if len(c.After) == 0 { // The first chunk of a COPY.
		t.copy = CopyStatus{}
	}
	for _, span := range c.Spans {
		t.copy.Rows += uint64(len(span.Rows))
	}
	t.copy.Bytes += uint64(c.Bytes)
	t.copy.Progress = min(float64(c.ProgressPermille), maxCopyPermille) / 1000
}

// recordBatch records a batch that the target has stored. It reports whether the source
// wants to hear of it at once.
func (t *statusTracker) recordBatch(batch binlog.Batch, now time.Time) (reportNow bool) {
	t.updateLagReason(now)
	t.progressedAt = now
	t.checkpoint = batch.Checkpoint
	if batch.Reset {
		t.copyPending = false
		t.tail = binlog.Position{}
	}
	for _, c := range batch.Commits {
		t.changes += uint64(len(c.Changes))
	}

	t.lagSince = t.latestHeartbeatTime(now)
	t.baseLag = 0
	if n := len(batch.Commits); n > 0 {
		// Both times are on the source's clock, so the sink's clock need not agree with it.
		t.baseLag = max(0, time.Duration(t.heartbeat.NewestTime-batch.Commits[n-1].Time))
	}
	return now.Before(t.frequentReportsUntil)
}

// confirmedAtTail reports whether a live source has said that the stream ends at the
// target's position, so that there is no need to read the tail.
func (t *statusTracker) confirmedAtTail(now time.Time) bool {
	recent := now.Sub(t.heartbeatMadeAt) < silentAfter
	return recent && t.heartbeat.Dataset == t.checkpoint.Dataset && t.heartbeat.Acked == t.checkpoint.Position
}

// status returns the Status, without its Feed. connectionErr says why the broker cannot
// be reached, and is nil if it can.
func (t *statusTracker) status(now time.Time, connectionID uint64, connectionErr error) Status {
	state, reason := t.visibleState(now, connectionID, connectionErr)
	return Status{
		State:          state,
		Reason:         reason,
		Source:         t.heartbeat.Address,
		Master:         t.heartbeat.Master,
		Dataset:        t.checkpoint.Dataset,
		Position:       t.checkpoint.Position,
		LagChanges:     t.lagChanges(),
		LagSeconds:     t.lagTime(now).Seconds(),
		OutOfSyncCount: t.checkpoint.Gaps,
		Changes:        t.changes,
		Copy:           t.copyStatus(),
	}
}

func (t *statusTracker) copyStatus() CopyStatus {
	status := t.copy
	status.Cursor = t.checkpoint.Cursor.String()
	if t.copyPending && status.Progress == 0 {
		status.Cursor = binlog.Key{}.String() // The checkpoint's cursor is still the previous COPY's.
	} else if t.checkpoint.Complete() && !t.copyPending {
		status.Progress = 1
	}
	return status
}

// visibleState returns the state and the reason that the Status shows. It returns Sync
// only if the follower has reached it on the present connection, and a live source agrees.
func (t *statusTracker) visibleState(now time.Time, connectionID uint64, connectionErr error) (State, string) {
	heard := !t.heartbeatMadeAt.IsZero() && t.heartbeatConnectionID == connectionID
	silent := !heard || t.heartbeat.Stopped || now.Sub(t.heartbeatMadeAt) >= silentAfter

	switch {
	case t.state == OutOfSync:
		return t.state, t.reason
	case connectionErr != nil && t.state != Init:
		return Disconnected, connectionErr.Error()
	case silent && now.Sub(t.refusedAt) < silentAfter:
		return OutOfSync, "this copy keeps its data, and waits: the node now at the feed is not its master, and says: " +
			t.refusalReason
	case t.state != Sync:
		return t.state, t.reason
	case t.connectionID != connectionID:
		return Init, "finding its place in the feed"
	case silent:
		return t.explainSilence(now, heard)
	}
	return t.compareWithSource(now)
}

// explainSilence is for a sink that has no recent heartbeat of a running source. heard
// says that it has an older one, from the present connection.
func (t *statusTracker) explainSilence(now time.Time, heard bool) (State, string) {
	gone := t.heartbeat.Stopped
	arrivedRecently := now.Sub(t.heartbeatArrivedAt) < silentAfter
	switch {
	case heard && !gone && t.congested(now):
		return Init, reasonSlowNetwork
	case !gone && t.heartbeat.StaleReason != "" && arrivedRecently:
		// A source that does not reply may still send heartbeats that say what is wrong.
		return t.explainStaleSource()
	case !heard:
		return Disconnected, "the feed's source has not been heard yet: " +
			"check that it runs and can reach NATS, and this user's permissions"
	case gone:
		return Disconnected, "the feed's source has stopped"
	}
	return Disconnected, fmt.Sprintf("the feed's source has been silent for %v: check that it runs and can reach NATS",
		now.Sub(t.heartbeatMadeAt).Round(time.Second))
}

func (t *statusTracker) explainStaleSource() (State, string) {
	return Disconnected, "the feed's source is not up to date: " + t.heartbeat.StaleReason
}

// compareWithSource is for a sink whose follower is in Sync, and that has a recent heartbeat.
func (t *statusTracker) compareWithSource(now time.Time) (State, string) {
	switch {
	case t.heartbeat.Dataset != t.checkpoint.Dataset:
		return OutOfSync, fmt.Sprintf("the feed's source holds dataset %v, and this copy %v",
			t.heartbeat.Dataset, t.checkpoint.Dataset)
	case t.heartbeat.Newest.Epoch != t.checkpoint.Position.Epoch:
		// The source may have gone back in time, and the target may be on the branch of
		// history that the source has abandoned.
		return Init, "the feed's source has begun a new epoch, which this copy has yet to reach"
	case t.heartbeat.StaleReason != "":
		return t.explainStaleSource()
	case t.stuck(now):
		return t.explainStuck(now)
	case t.lagReason != "":
		return Init, t.lagReason
	}
	return t.state, t.reason
}
