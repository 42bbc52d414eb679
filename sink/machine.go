package sink

import (
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// machine decides what a target is given. It does no I/O: chunks and runs go in,
// batches come out.
//
// Its invariant is that, up to the cursor, the target equals the source at the
// checkpoint's position. A change past the cursor can be dropped because a later
// chunk brings its row, and a chunk can be installed only at exactly the position
// of its snapshot. So during COPY the feed is applied no further than that.
type machine struct {
	// at is the target's checkpoint once it has all the batches handed out.
	at binlog.Checkpoint
	// opening says that the next chunk begins a COPY. Until then the target
	// stays as it is.
	opening bool
	// chunks wait for the feed to reach their positions.
	chunks []chunk.Chunk
	// commits follow one another from at.Position on.
	commits []queued
	// broken is the gap that lies behind commits.
	broken *gap
}

type queued struct {
	binlog.Commit
	streamSeq uint64
}

// gap says that the feed does not lead on from the target's position.
type gap struct{ reason string }

func (g *gap) Error() string { return g.reason }

func gapf(format string, args ...any) *gap { return &gap{fmt.Sprintf(format, args...)} }

func newMachine(at binlog.Checkpoint) machine {
	return machine{at: at, opening: at.Position == binlog.Position{}}
}

// restart drops all that waits, and makes the next chunk open a COPY.
func (m *machine) restart() { *m = machine{at: m.at, opening: true} }

// nextChunk returns the key after which the next chunk must begin, which is
// EndKey if no more are needed.
func (m *machine) nextChunk() binlog.Key {
	switch {
	case len(m.chunks) > 0:
		return m.chunks[len(m.chunks)-1].Through
	case m.opening:
		return nil
	}
	return m.at.Cursor
}

// takeChunk queues a chunk, unless it is not the next one.
func (m *machine) takeChunk(c chunk.Chunk) {
	if c.After.Compare(m.nextChunk()) == 0 {
		m.chunks = append(m.chunks, c)
	}
}

// tip returns the position that the next run must lead on from.
func (m *machine) tip() binlog.Position {
	if n := len(m.commits); n > 0 {
		return m.commits[n-1].End
	}
	return m.at.Position
}

// needsFeed reports whether step can do no more without a run.
func (m *machine) needsFeed() bool {
	return !m.opening && m.broken == nil && len(m.commits) == 0 &&
		(m.at.Complete() || len(m.chunks) > 0 && m.chunks[0].Position != m.at.Position)
}

// takeRun queues the commits of a run that are new. This is the one check that
// catches a trimmed or recreated stream, a source that was rolled back, and a
// writer that should not be.
func (m *machine) takeRun(run wire.CommitGroup, streamSeq uint64) {
	if m.opening || m.broken != nil {
		return
	}
	tip := m.tip()
	first := slices.IndexFunc(run.Commits, func(c binlog.Commit) bool { return c.Prev == tip })
	switch {
	case run.Dataset != m.at.Dataset:
		m.broken = gapf("the feed has turned from dataset %v to %v", m.at.Dataset, run.Dataset)
	case m.leftBehind(run.Edition, run.Base):
		m.broken = errAfresh
	case first >= 0:
		for _, c := range run.Commits[first:] {
			m.commits = append(m.commits, queued{c, streamSeq})
		}
	case run.End.Epoch == tip.Epoch && run.End.Seq <= tip.Seq:
		// An epoch has one writer and never forks, so this run is a repeat.
	default:
		m.broken = gapf("the feed goes on from %v, but this copy is at %v", run.Prev, tip)
	}
}

var errAfresh = gapf("the feed's source has been restored, repaired or copied anew since this copy's position")

// leftBehind reports whether the stream holds another edition, or has begun
// afresh, at base, beyond all that the target has from it.
func (m *machine) leftBehind(edition binlog.Edition, base uint64) bool {
	return edition != m.at.Edition || m.at.StreamSeq != 0 && m.at.StreamSeq < base
}

// takeTail tells the machine where the stream ends, as read after all the chunks
// that it has. Their positions were in the stream by then.
func (m *machine) takeTail(tail binlog.Position) {
	if m.needsFeed() && tail == m.at.Position && len(m.chunks) > 0 {
		m.broken = gapf("a chunk was cut at %v, which the feed does not lead to from %v", m.chunks[0].Position, tail)
	}
}

// step returns the next batch, or false if it needs a chunk or a run first. After
// a gap the machine must be restarted.
func (m *machine) step() (b binlog.Batch, ok bool, broken *gap) {
	if len(m.chunks) == 0 && (m.opening || !m.at.Complete()) {
		return b, false, m.broken
	}
	if m.opening {
		first := m.chunks[0]
		b.Reset = true
		b.History = first.History
		m.opening = false
		m.at = binlog.Checkpoint{Dataset: first.Dataset, Edition: first.Edition, Position: first.Position, Gaps: m.at.Gaps}
	}
	due := func() bool { return len(m.chunks) > 0 && m.chunks[0].Position == m.at.Position }
	for len(m.commits) > 0 && !due() {
		c := m.commits[0]
		m.commits[0], m.commits = queued{}, m.commits[1:]
		b.Commits = append(b.Commits, m.upToCursor(c.Commit))
		m.at.Position = c.End
		m.at.StreamSeq = c.streamSeq
		m.at.Mirrored = c.Mirrored
		m.at.Level = max(m.at.Level, c.Level)
	}
	if len(m.chunks) > 0 {
		switch c := m.chunks[0]; {
		case c.Dataset != m.at.Dataset || c.Position.Seq < m.at.Position.Seq:
			m.broken = gapf("a chunk was cut at %v of dataset %v, which does not follow %v of dataset %v", c.Position, c.Dataset, m.at.Position, m.at.Dataset)
			m.chunks = nil
			m.commits = nil
		case c.Edition != m.at.Edition:
			m.broken = errAfresh
			m.chunks = nil
			m.commits = nil
		case due():
			m.chunks[0], m.chunks = chunk.Chunk{}, m.chunks[1:]
			m.at.Cursor = slices.Clone(c.Through)
			m.at.StreamSeq = c.StreamSeq
			m.at.Mirrored = c.Mirrored
			m.at.Level = max(m.at.Level, c.Level)
			b.Spans, b.Node, b.Synced, ok = c.Spans, c.Node, m.at.Complete(), true
		}
	}
	if !ok && len(b.Commits) == 0 {
		return b, false, m.broken
	}
	b.Checkpoint = m.at
	return b, true, nil
}

// upToCursor drops the changes to rows that COPY has yet to bring.
func (m *machine) upToCursor(c binlog.Commit) binlog.Commit {
	if !m.at.Complete() {
		c.Changes = slices.DeleteFunc(slices.Clone(c.Changes), func(change binlog.Change) bool {
			return change.Row.Key.Compare(m.at.Cursor) > 0
		})
	}
	return c
}
