package mirror

import (
	"cmp"
	"math"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// stepBytes is the binlog that one write makes when a batch is merged in steps.
const stepBytes = 16 << 20

// batchMerge merges one batch of a peer into the store, in one write or in
// several. A merge can log far more than the batch holds: a peer's small change to
// a row logs the whole row as it is here.
type batchMerge struct {
	batch        binlog.Batch
	latestWrites latestWrites
	now          time.Time
	grace        time.Duration
	// logLimit is the bytes of binlog after which a write takes no further row.
	logLimit int

	// merged counts the changes and rows that earlier writes have stored, and
	// conflicts those of them that met a concurrent write.
	merged    int
	conflicts uint64
	// replaced says that the batch has ended a COPY that replaced the store's rows.
	replaced bool
}

func newBatchMerge(b binlog.Batch, h latestWrites, now time.Time, grace time.Duration) batchMerge {
	return batchMerge{batch: b, latestWrites: h, now: now, grace: grace, logLimit: math.MaxInt}
}

// step merges the next changes and rows, and reports whether they were the last.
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
			if err := m.mergeRow(tx, p, row); err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

func (m *batchMerge) mergeChange(tx *engine.Tx, peer binlog.NodeID, change binlog.Change) {
	firstHand := change.Origin == 0
	change.Origin = cmp.Or(change.Origin, peer)
	old := tx.Merge(change)
	if m.latestWrites.changeConflicts(old, change, firstHand) {
		m.conflicts++
	}
	m.latestWrites.record(change.Row.Stamp)
	m.merged++
}

func (m *batchMerge) mergeRow(tx *engine.Tx, p progress, row binlog.Row) error {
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
