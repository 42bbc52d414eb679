package mirror

import (
	"cmp"
	"math"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// stepBytes is about how much binlog each write makes when a batch is too large to
// be merged in one write.
const stepBytes = 16 << 20

// batchMerge merges the changes and rows of one batch from a peer into the store,
// and counts the conflicts.
//
// It can stop after any row and go on in another write, because a merge can log far
// more than the batch holds. For example, a peer's change to a key's deadline logs
// the whole merged row, including a large value that was written locally.
type batchMerge struct {
	batch        binlog.Batch
	latestWrites latestWrites
	now          time.Time
	grace        time.Duration
	// logLimit is the bytes of binlog after which a write takes no further row.
	logLimit int

	// merged counts the changes and rows that have been merged so far. The next
	// step skips that many.
	merged int
	// conflicts counts those of them that conflicted with a local value.
	conflicts uint64
	// replaced says that the batch has ended a COPY that replaced the store's rows.
	replaced bool
}

func newBatchMerge(batch binlog.Batch, seen latestWrites, now time.Time, grace time.Duration) batchMerge {
	return batchMerge{batch: batch, latestWrites: seen, now: now, grace: grace, logLimit: math.MaxInt}
}

// step merges the next changes and rows, and reports whether they were the last.
// The commits of a batch apply before its spans of copied rows.
func (m *batchMerge) step(tx *engine.Tx, p progress) (done bool, err error) {
	skip := m.merged
	for _, commit := range m.batch.Commits {
		for _, change := range commit.Changes {
			if skip > 0 {
				skip--
				continue
			}
			if tx.LoggedBytes() >= m.logLimit {
				return false, nil
			}
			m.mergeChange(tx, commit.Node, change)
		}
	}

	if p.replacing {
		tx.ReplaceRanges(m.batch.Spans, m.batch.Node)
		return true, nil
	}

	for _, span := range m.batch.Spans {
		for _, row := range span.Rows {
			if skip > 0 {
				skip--
				continue
			}
			if tx.LoggedBytes() >= m.logLimit {
				return false, nil
			}
			if err := m.mergeCopiedRow(tx, p, row); err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

// mergeChange merges one change from a commit that the node peer made.
func (m *batchMerge) mergeChange(tx *engine.Tx, peer binlog.NodeID, change binlog.Change) {
	// A change has an Origin only if the peer merged it from a third node.
	madeByPeer := change.Origin == 0
	change.Origin = cmp.Or(change.Origin, peer)

	old := tx.Merge(change)
	if m.latestWrites.changeConflicts(old, change, madeByPeer) {
		m.conflicts++
	}
	m.latestWrites.record(change.Row.Stamp)
	m.merged++
}

// mergeCopiedRow merges one row from a COPY. An error fails the write, which undoes
// the merge.
func (m *batchMerge) mergeCopiedRow(tx *engine.Tx, p progress, row binlog.Row) error {
	old := tx.Merge(binlog.Change{Op: row.Op(), Row: row, Origin: m.batch.Node})
	if p.peerRolledBack {
		if err := checkResurrection(old, row, m.now, m.grace); err != nil {
			return err
		}
	}
	if m.latestWrites.copiedRowConflicts(old, row, p.caughtUpBeforeCopy) {
		m.conflicts++
	}
	m.merged++
	return nil
}
