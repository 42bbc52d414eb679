package sinktest

import (
	"maps"
	"slices"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// The model's master is sourceNode. Increments from a mirror come from peerNode.
const (
	sourceNode binlog.NodeID = 7
	peerNode   binlog.NodeID = 8
)

// modelSource stands in for a master and for the sink that follows it. It keeps the
// master's rows in memory, and produces the batches that the sink would give a target.
type modelSource struct {
	// These fields model the master. rows includes tombstones if mirrored is set.
	rows     map[string]binlog.Row
	dataset  binlog.DatasetID
	position binlog.Position
	history  binlog.History
	mirrored bool
	clock    int64

	// These fields model the sink. sent is the checkpoint of the last batch, and waiting
	// holds the commits made since. needsReset says that the next batch begins a COPY.
	sent       binlog.Checkpoint
	waiting    []binlog.Commit
	needsReset bool
}

func newModelSource(dataset binlog.DatasetID) *modelSource {
	// Real epochs are random. These are at least different for each dataset.
	start := binlog.Position{Epoch: binlog.Epoch(dataset << 32)}
	return &modelSource{
		rows:       map[string]binlog.Row{},
		dataset:    dataset,
		position:   start,
		history:    binlog.History{start},
		clock:      time.Now().UnixNano(),
		needsReset: true,
	}
}

// commit makes one commit of changes. It fills in their seqs and stamps, and their
// operations if those are not set.
func (s *modelSource) commit(changes ...binlog.Change) {
	commit := s.beginCommit()
	for _, change := range changes {
		s.position.Seq++
		s.clock++
		change.Seq = s.position.Seq
		change.Row.Stamp = binlog.Stamp{Time: s.clock, Node: sourceNode}
		if change.Op == 0 {
			change.Op = change.Row.Op()
		}

		if change.Row.Exists() || s.mirrored {
			s.rows[string(change.Row.Key)] = change.Row
		} else {
			delete(s.rows, string(change.Row.Key))
		}
		// A sink drops the changes beyond the COPY cursor, because the COPY brings those rows.
		if change.Row.Key.Compare(s.sent.Cursor) <= 0 {
			commit.Changes = append(commit.Changes, change)
		}
	}
	s.endCommit(commit)
}

// openEpoch makes the commit with which a master begins a new epoch when it starts.
func (s *modelSource) openEpoch() {
	commit := s.beginCommit()
	s.position.Epoch++
	s.history = s.history.Extend(s.position)
	s.endCommit(commit)
}

func (s *modelSource) beginCommit() binlog.Commit {
	return binlog.Commit{Prev: s.position, Time: s.clock, Node: sourceNode, Mirrored: s.mirrored}
}

// endCommit queues a commit for the next batch. A batch that begins a COPY has no use for
// commits from before it.
func (s *modelSource) endCommit(commit binlog.Commit) {
	commit.End = s.position
	if !s.needsReset {
		s.waiting = append(s.waiting, commit)
	}
}

// causeGap makes the sink lose the waiting commits, and all further ones until the next
// batch. That batch begins a new COPY.
func (s *modelSource) causeGap() {
	s.waiting = nil
	s.needsReset = true
	s.sent.Gaps++
}

func (s *modelSource) sortedRows() []binlog.Row {
	return slices.SortedFunc(maps.Values(s.rows), func(a, b binlog.Row) int { return a.Key.Compare(b.Key) })
}

// nextBatch returns the waiting commits and, during a COPY, up to copyRows copied rows.
// The batch that begins a COPY always copies at least one row, if there is one.
func (s *modelSource) nextBatch(copyRows int) binlog.Batch {
	batch := binlog.Batch{Reset: s.needsReset, Commits: s.waiting, Node: sourceNode}
	if s.needsReset {
		batch.History = s.history
		s.sent.Cursor = nil
		copyRows = max(copyRows, 1)
	}
	if !s.sent.Complete() && copyRows > 0 {
		span := s.nextSpan(copyRows)
		batch.Spans = []binlog.Span{span}
		batch.Synced = span.Through.IsEnd()
		s.sent.Cursor = span.Through
	}

	s.sent.Dataset = s.dataset
	s.sent.Position = s.position
	s.sent.Mirrored = s.mirrored
	s.sent.StreamSeq++
	batch.Checkpoint = s.sent

	s.waiting = nil
	s.needsReset = false
	return batch
}

// nextSpan returns the span that holds up to limit rows after the COPY cursor.
func (s *modelSource) nextSpan(limit int) binlog.Span {
	cursor := s.sent.Cursor
	rows := slices.DeleteFunc(s.sortedRows(), func(row binlog.Row) bool { return row.Key.Compare(cursor) <= 0 })
	if len(rows) <= limit {
		return binlog.Span{After: cursor, Through: binlog.EndKey(), Rows: rows}
	}
	return binlog.Span{After: cursor, Through: rows[limit-1].Key, Rows: rows[:limit]}
}
