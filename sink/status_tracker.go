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
	silentAfter = 4 * time.Second
	eagerFor    = time.Second
)

// gauge is all that a sink's status is worked out from. It does no I/O.
type gauge struct {
	state   State
	reason  string
	link    uint64 // the connection on which state was earned
	at      binlog.Checkpoint
	owed    bool   // a COPY is to open
	cause   string // why the present COPY began
	copy    CopyStatus
	tail    binlog.Position
	changes uint64

	beat      wire.Heartbeat
	heard     time.Time // how recent beat is known to be, which may be long before it arrived
	heardOn   uint64
	refused   string // what a source that was turned away says
	refusedAt time.Time
	eagerTill time.Time

	// While the sink is behind, its lag is delay plus the time since since.
	delay time.Duration
	since time.Time

	evidence
}

func (g *gauge) lag() uint64 {
	newest := max(g.beat.Newest.Seq, g.tail.Seq)
	return newest - min(newest, g.at.Position.Seq)
}

func (g *gauge) hear(beat wire.Heartbeat, link uint64, now time.Time) {
	if beat.Refused {
		g.refused = beat.StaleReason
		g.refusedAt = now
		return
	}
	// A writer that has handed over may have its last word after its successor's first.
	if beat.Gone && beat.Writer != g.beat.Writer {
		return
	}
	g.review(now)
	made := g.latestMaking(now)
	if g.lag() == 0 {
		g.delay = 0
		g.since = made
		g.progressed = now
		if g.congested(now) {
			g.since = g.heard // the sink is only known to have been current then
		}
	}
	if beat.WantsFrequentReports {
		g.eagerTill = now.Add(eagerFor)
	}
	g.beat = beat
	g.heard = made
	g.heardOn = link
	g.arrived = now
}

// vouches reports whether a live source has said that the stream ends where the
// sink is, so that there is no need to look.
func (g *gauge) vouches(now time.Time) bool {
	return now.Sub(g.heard) < silentAfter && g.beat.Dataset == g.at.Dataset && g.beat.Acked == g.at.Position
}

func (g *gauge) received(c chunk.Chunk) {
	if len(c.After) == 0 {
		g.copy = CopyStatus{}
	}
	for _, span := range c.Spans {
		g.copy.Rows += uint64(len(span.Rows))
	}
	g.copy.Bytes += uint64(c.Bytes)
	g.copy.Progress = min(float64(c.Permille), 999) / 1000
}

// applied notes a stored batch, and reports whether the source wants to hear of it.
func (g *gauge) applied(b binlog.Batch, now time.Time) (eager bool) {
	g.review(now)
	g.progressed = now
	g.at, g.since, g.delay = b.Checkpoint, g.latestMaking(now), 0
	if b.Reset {
		g.owed = false
		g.tail = binlog.Position{}
	}
	for _, c := range b.Commits {
		g.changes += uint64(len(c.Changes))
	}
	if n := len(b.Commits); n > 0 {
		// Both times are the source's, so the two clocks need not agree.
		g.delay = max(0, time.Duration(g.beat.NewestTime-b.Commits[n-1].Time))
	}
	return now.Before(g.eagerTill)
}

// status works the status out. down is why the broker is away, if it is.
func (g *gauge) status(now time.Time, link uint64, down error) Status {
	s := Status{
		State: g.state, Reason: g.reason, Dataset: g.at.Dataset, Position: g.at.Position,
		LagChanges: g.lag(), OutOfSyncCount: g.at.Gaps, Changes: g.changes, Copy: g.copy, Source: g.beat.Address, Master: g.beat.Master,
	}
	s.LagSeconds = g.lagTime(now).Seconds()
	s.Copy.Cursor = g.at.Cursor.String()
	if g.owed && s.Copy.Progress == 0 {
		s.Copy.Cursor = binlog.Key{}.String()
	} else if g.at.Complete() && !g.owed {
		s.Copy.Progress = 1
	}
	heard := !g.heard.IsZero() && g.heardOn == link
	silent := !heard || g.beat.Gone || now.Sub(g.heard) >= silentAfter
	switch {
	case g.state == OutOfSync:
	case down != nil && g.state != Init:
		s.State, s.Reason = Disconnected, down.Error()
	case silent && now.Sub(g.refusedAt) < silentAfter:
		s.State = OutOfSync
		s.Reason = "this copy keeps its data, and waits: the node now at the feed is not its master, and says: " + g.refused
	case g.state != Sync:
	case g.link != link:
		s.State = Init
		s.Reason = "finding its place in the feed"
	case heard && silent && !g.beat.Gone && g.congested(now):
		s.State = Init
		s.Reason = slowLink
	case silent && !g.beat.Gone && g.beat.StaleReason != "" && now.Sub(g.arrived) < silentAfter:
		s.State = Disconnected
		s.Reason = "the feed's source is not up to date: " + g.beat.StaleReason
	case !heard:
		s.State = Disconnected
		s.Reason = "the feed's source has not been heard yet: check that it runs and can reach NATS, and this user's permissions"
	case g.beat.Gone:
		s.State = Disconnected
		s.Reason = "the feed's source has stopped"
	case silent:
		s.State, s.Reason = Disconnected, fmt.Sprintf("the feed's source has been silent for %v: check that it runs and can reach NATS", now.Sub(g.heard).Round(time.Second))
	case g.beat.Dataset != g.at.Dataset:
		s.State, s.Reason = OutOfSync, fmt.Sprintf("the feed's source holds dataset %v, and this copy %v", g.beat.Dataset, g.at.Dataset)
	case g.beat.Newest.Epoch != g.at.Position.Epoch:
		// The source may have gone back in time, and this copy be on the branch that it left.
		s.State = Init
		s.Reason = "the feed's source has begun a new epoch, which this copy has yet to reach"
	case g.beat.StaleReason != "":
		s.State = Disconnected
		s.Reason = "the feed's source is not up to date: " + g.beat.StaleReason
	case g.stuck(now):
		s.State, s.Reason = g.explainStuck(now)
	case g.lapse != "":
		s.State = Init
		s.Reason = g.lapse
	}
	return s
}
