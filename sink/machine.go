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
	// checkpoint is the target's checkpoint once it has all the batches handed out.
	checkpoint binlog.Checkpoint
	// needsReset says that the next chunk begins a COPY. Until then the target
	// stays as it is.
	needsReset bool
	// chunks wait for the feed to reach their positions.
	chunks []chunk.Chunk
	// commits follow one another from at.Position on.
	commits []queuedCommit
	// pendingGap is the gap that lies behind commits.
	pendingGap *gapError
}

type queuedCommit struct {
	binlog.Commit
	streamSeq uint64
}

// gapError says that the feed does not lead on from the target's position.
type gapError struct{ reason string }

func (g *gapError) Error() string { return g.reason }

func gapf(format string, args ...any) *gapError { return &gapError{fmt.Sprintf(format, args...)} }

func newMachine(at binlog.Checkpoint) machine {
	return machine{checkpoint: at, needsReset: at.Position == binlog.Position{}}
}

// restart drops all that waits, and makes the next chunk open a COPY.
func (m *machine) restart() { *m = machine{checkpoint: m.checkpoint, needsReset: true} }

// nextChunk returns the key after which the next chunk must begin, which is
// EndKey if no more are needed.
func (m *machine) nextChunk() binlog.Key {
	switch {
	case len(m.chunks) > 0:
		return m.chunks[len(m.chunks)-1].Through
	case m.needsReset:
		return nil
	}
	return m.checkpoint.Cursor
}

// takeChunk queues a chunk, unless it is not the next one.
func (m *machine) takeChunk(c chunk.Chunk) {
	if c.After.Compare(m.nextChunk()) == 0 {
		m.chunks = append(m.chunks, c)
	}
}

// queueEnd returns the position that the next run must lead on from.
func (m *machine) queueEnd() binlog.Position {
	if n := len(m.commits); n > 0 {
		return m.commits[n-1].End
	}
	return m.checkpoint.Position
}

// needsFeed reports whether step can do no more without a run.
func (m *machine) needsFeed() bool {
	return !m.needsReset && m.pendingGap == nil && len(m.commits) == 0 &&
		(m.checkpoint.Complete() || len(m.chunks) > 0 && m.chunks[0].Position != m.checkpoint.Position)
}

// takeGroup queues the commits of a run that are new. This is the one check that
// catches a trimmed or recreated stream, a source that was rolled back, and a
// writer that should not be.
func (m *machine) takeGroup(run wire.CommitGroup, streamSeq uint64) {
	if m.needsReset || m.pendingGap != nil {
		return
	}
	tip := m.queueEnd()
	first := slices.IndexFunc(run.Commits, func(c binlog.Commit) bool { return c.Prev == tip })
	switch {
	case run.Dataset != m.checkpoint.Dataset:
		m.pendingGap = gapf("the feed has turned from dataset %v to %v", m.checkpoint.Dataset, run.Dataset)
	case m.isSuperseded(run.Edition, run.Base):
		m.pendingGap = errSuperseded
	case first >= 0:
		for _, c := range run.Commits[first:] {
			m.commits = append(m.commits, queuedCommit{c, streamSeq})
		}
	case run.End.Epoch == tip.Epoch && run.End.Seq <= tip.Seq:
		// An epoch has one writer and never forks, so this run is a repeat.
	default:
		m.pendingGap = gapf("the feed goes on from %v, but this copy is at %v", run.Prev, tip)
	}
}

var errSuperseded = gapf("the feed's source has been restored, repaired or copied anew since this copy's position")

// isSuperseded reports whether the stream holds another edition, or has begun
// afresh, at base, beyond all that the target has from it.
func (m *machine) isSuperseded(edition binlog.Edition, base uint64) bool {
	return edition != m.checkpoint.Edition || m.checkpoint.StreamSeq != 0 && m.checkpoint.StreamSeq < base
}

// takeTail tells the machine where the stream ends, as read after all the chunks
// that it has. Their positions were in the stream by then.
func (m *machine) takeTail(tail binlog.Position) {
	if m.needsFeed() && tail == m.checkpoint.Position && len(m.chunks) > 0 {
		m.pendingGap = gapf("a chunk was cut at %v, which the feed does not lead to from %v", m.chunks[0].Position, tail)
	}
}

// step returns the next batch, or false if it needs a chunk or a run first. After
// a gap the machine must be restarted.
func (m *machine) step() (b binlog.Batch, ok bool, broken *gapError) {
	if len(m.chunks) == 0 && (m.needsReset || !m.checkpoint.Complete()) {
		return b, false, m.pendingGap
	}
	if m.needsReset {
		first := m.chunks[0]
		b.Reset = true
		b.History = first.History
		m.needsReset = false
		m.checkpoint = binlog.Checkpoint{Dataset: first.Dataset, Edition: first.Edition, Position: first.Position, Gaps: m.checkpoint.Gaps}
	}
	due := func() bool { return len(m.chunks) > 0 && m.chunks[0].Position == m.checkpoint.Position }
	for len(m.commits) > 0 && !due() {
		c := m.commits[0]
		m.commits[0], m.commits = queuedCommit{}, m.commits[1:]
		b.Commits = append(b.Commits, m.upToCursor(c.Commit))
		m.checkpoint.Position = c.End
		m.checkpoint.StreamSeq = c.streamSeq
		m.checkpoint.Mirrored = c.Mirrored
		m.checkpoint.Level = max(m.checkpoint.Level, c.Level)
	}
	if len(m.chunks) > 0 {
		switch c := m.chunks[0]; {
		case c.Dataset != m.checkpoint.Dataset || c.Position.Seq < m.checkpoint.Position.Seq:
			m.pendingGap = gapf("a chunk was cut at %v of dataset %v, which does not follow %v of dataset %v", c.Position, c.Dataset, m.checkpoint.Position, m.checkpoint.Dataset)
			m.chunks = nil
			m.commits = nil
		case c.Edition != m.checkpoint.Edition:
			m.pendingGap = errSuperseded
			m.chunks = nil
			m.commits = nil
		case due():
			m.chunks[0], m.chunks = chunk.Chunk{}, m.chunks[1:]
			m.checkpoint.Cursor = slices.Clone(c.Through)
			m.checkpoint.StreamSeq = c.StreamSeq
			m.checkpoint.Mirrored = c.Mirrored
			m.checkpoint.Level = max(m.checkpoint.Level, c.Level)
			b.Spans, b.Node, b.Synced, ok = c.Spans, c.Node, m.checkpoint.Complete(), true
		}
	}
	if !ok && len(b.Commits) == 0 {
		return b, false, m.pendingGap
	}
	b.Checkpoint = m.checkpoint
	return b, true, nil
}

// upToCursor drops the changes to rows that COPY has yet to bring.
func (m *machine) upToCursor(c binlog.Commit) binlog.Commit {
	if !m.checkpoint.Complete() {
		c.Changes = slices.DeleteFunc(slices.Clone(c.Changes), func(change binlog.Change) bool {
			return change.Row.Key.Compare(m.checkpoint.Cursor) > 0
		})
	}
	return c
}
