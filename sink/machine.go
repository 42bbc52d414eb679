package sink

import (
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// machine decides what a target is given. It does no I/O: the chunks of a COPY and the
// commit groups of the feed go in, and batches come out.
//
// Its invariant is that, up to the COPY cursor, the target equals the source at the
// checkpoint's position. A change past the cursor can be dropped, because a later chunk
// brings its row. A chunk can be installed only at exactly the position of its snapshot,
// so during COPY the feed is applied no further than the next chunk's position.
type machine struct {
	// checkpoint is the target's, once it has stored all the batches handed out so far.
	checkpoint binlog.Checkpoint
	// needsReset says that the next chunk begins a COPY. Until that chunk arrives, the
	// target stays as it is.
	needsReset bool
	// chunks wait for the feed to reach their positions.
	chunks []chunk.Chunk
	// commits follow one another from checkpoint.Position on.
	commits []queuedCommit
	// pendingGap lies after the last of commits. step returns it once it can go no further.
	pendingGap *gapError
}

type queuedCommit struct {
	binlog.Commit
	streamSeq uint64 // The message that brought it.
}

// gapError says that the feed does not continue from the target's position. Only a new
// COPY can repair that.
type gapError struct{ reason string }

func (g *gapError) Error() string { return g.reason }

func gapf(format string, args ...any) *gapError { return &gapError{fmt.Sprintf(format, args...)} }

func datasetChangedGap(from, to binlog.DatasetID) *gapError {
	return gapf("the feed has turned from dataset %v to %v", from, to)
}

// errSuperseded is the gap that isSuperseded finds.
var errSuperseded = gapf("the feed's source has been restored, repaired or copied again since this copy's position")

func newMachine(checkpoint binlog.Checkpoint) machine {
	return machine{checkpoint: checkpoint, needsReset: checkpoint.Position == binlog.Position{}}
}

// restart drops all that is queued, and makes the next chunk begin a COPY.
func (m *machine) restart() { *m = machine{checkpoint: m.checkpoint, needsReset: true} }

// nextChunk returns the key after which the next chunk must begin. It returns EndKey if
// no more chunks are needed.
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

// chunkIsDue reports whether the first queued chunk was read at the target's position.
func (m *machine) chunkIsDue() bool {
	return len(m.chunks) > 0 && m.chunks[0].Position == m.checkpoint.Position
}

// queueEnd returns the position from which the next commit group must continue.
func (m *machine) queueEnd() binlog.Position {
	if n := len(m.commits); n > 0 {
		return m.commits[n-1].End
	}
	return m.checkpoint.Position
}

// needsFeed reports whether step can do no more without a commit group.
func (m *machine) needsFeed() bool {
	if m.needsReset || m.pendingGap != nil || len(m.commits) > 0 {
		return false
	}
	chunkIsAhead := len(m.chunks) > 0 && !m.chunkIsDue()
	return m.checkpoint.Complete() || chunkIsAhead
}

// takeGroup queues the new commits of a group. Its check that they continue the queue
// is all that is needed to catch a stream that was trimmed or made again, a source that
// was rolled back, and a second writer.
func (m *machine) takeGroup(group wire.CommitGroup, streamSeq uint64) {
	if m.needsReset || m.pendingGap != nil {
		return
	}

	end := m.queueEnd()
	firstNew := slices.IndexFunc(group.Commits, func(c binlog.Commit) bool { return c.Prev == end })
	switch {
	case group.Dataset != m.checkpoint.Dataset:
		m.pendingGap = datasetChangedGap(m.checkpoint.Dataset, group.Dataset)
	case m.isSuperseded(group.Edition, group.Base):
		m.pendingGap = errSuperseded
	case firstNew >= 0:
		for _, c := range group.Commits[firstNew:] {
			m.commits = append(m.commits, queuedCommit{c, streamSeq})
		}
	case group.End.Epoch == end.Epoch && group.End.Seq <= end.Seq:
		// An epoch has one writer and never forks, so this group is a repeat.
	default:
		m.pendingGap = gapf("the feed goes on from %v, but this copy is at %v", group.Prev, end)
	}
}

// isSuperseded reports whether the source has withdrawn what the target holds, although
// the positions may match. That is so if the stream holds another edition, or if all that
// the target has from the stream lies before its base (see wire.Header.Base).
func (m *machine) isSuperseded(edition binlog.Edition, base uint64) bool {
	beforeBase := m.checkpoint.StreamSeq != 0 && m.checkpoint.StreamSeq < base
	return edition != m.checkpoint.Edition || beforeBase
}

// takeTail tells the machine where the stream ends. The tail must have been read after
// all queued chunks arrived. A source sends a chunk only once its position is in the
// stream, so a chunk that is still ahead when the target is at the tail shows a gap.
func (m *machine) takeTail(tail binlog.Position) {
	if m.needsFeed() && tail == m.checkpoint.Position && len(m.chunks) > 0 {
		m.pendingGap = gapf("a chunk was read at %v, which the feed does not lead to from %v", m.chunks[0].Position, tail)
	}
}

// step returns the next batch. It returns false if it needs a chunk or a commit group
// first, or if it has met a gap. After a gap the machine must be restarted.
func (m *machine) step() (batch binlog.Batch, ok bool, gap *gapError) {
	copying := m.needsReset || !m.checkpoint.Complete()
	if copying && len(m.chunks) == 0 {
		return batch, false, m.pendingGap
	}

	if m.needsReset {
		m.beginCopy(&batch)
	}
	for len(m.commits) > 0 && !m.chunkIsDue() {
		m.addCommit(&batch)
	}
	m.checkFirstChunk()
	hasChunk := m.chunkIsDue()
	if hasChunk {
		m.addChunk(&batch)
	}

	if !hasChunk && len(batch.Commits) == 0 {
		return batch, false, m.pendingGap
	}
	batch.Checkpoint = m.checkpoint
	return batch, true, nil
}

// beginCopy makes the batch reset the target, and moves to the first chunk's position.
func (m *machine) beginCopy(batch *binlog.Batch) {
	first := &m.chunks[0]
	batch.Reset = true
	batch.History = first.History

	m.needsReset = false
	m.checkpoint = binlog.Checkpoint{
		Dataset:  first.Dataset,
		Edition:  first.Edition,
		Position: first.Position,
		Gaps:     m.checkpoint.Gaps,
	}
}

// addCommit moves the first queued commit into the batch.
func (m *machine) addCommit(batch *binlog.Batch) {
	c := m.commits[0]
	m.commits[0] = queuedCommit{} // This is so that the queue's array does not keep the commit alive.
	m.commits = m.commits[1:]

	batch.Commits = append(batch.Commits, m.upToCursor(c.Commit))
	m.checkpoint.Position = c.End
	m.checkpoint.StreamSeq = c.streamSeq
	m.checkpoint.Mirrored = c.Mirrored
	m.checkpoint.Level = max(m.checkpoint.Level, c.Level)
}

// checkFirstChunk empties both queues and records a gap, if the feed can never reach
// the snapshot of the first queued chunk.
func (m *machine) checkFirstChunk() {
	if len(m.chunks) == 0 {
		return
	}
	c := &m.chunks[0]
	switch {
	case c.Dataset != m.checkpoint.Dataset || c.Position.Seq < m.checkpoint.Position.Seq:
		m.pendingGap = gapf("a chunk was read at %v of dataset %v, which does not follow %v of dataset %v",
			c.Position, c.Dataset, m.checkpoint.Position, m.checkpoint.Dataset)
	case c.Edition != m.checkpoint.Edition:
		m.pendingGap = errSuperseded
	default:
		return
	}
	m.chunks = nil
	m.commits = nil
}

// addChunk moves the first queued chunk, which must be due, into the batch.
func (m *machine) addChunk(batch *binlog.Batch) {
	c := m.chunks[0]
	m.chunks[0] = chunk.Chunk{} // This is so that the queue's array does not keep the rows alive.
	m.chunks = m.chunks[1:]

	m.checkpoint.Cursor = slices.Clone(c.Through)
	m.checkpoint.StreamSeq = c.StreamSeq
	m.checkpoint.Mirrored = c.Mirrored
	m.checkpoint.Level = max(m.checkpoint.Level, c.Level)
	batch.Spans = c.Spans
	batch.Node = c.Node
	batch.Synced = m.checkpoint.Complete()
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
