package sinktest

import (
	"maps"
	"slices"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

const node binlog.NodeID = 7

// source is a model of a master, and of the sink that cuts its story into batches.
type source struct {
	rows     map[string]binlog.Row
	dataset  binlog.DatasetID
	position binlog.Position
	history  binlog.History
	mirrored bool
	clock    int64

	// sent is the checkpoint of the last batch, and commits have come since.
	sent    binlog.Checkpoint
	commits []binlog.Commit
	opening bool
}

func newSource(dataset binlog.DatasetID) *source {
	start := binlog.Position{Epoch: binlog.Epoch(dataset << 32)}
	return &source{
		rows: map[string]binlog.Row{}, dataset: dataset, position: start, history: binlog.History{start},
		clock: time.Now().UnixNano(), opening: true,
	}
}

func (s *source) stamp() binlog.Stamp {
	s.clock++
	return binlog.Stamp{Time: s.clock, Node: node}
}

// commit makes one commit of changes, whose Seq and stamps it fills in.
func (s *source) commit(changes ...binlog.Change) {
	c := binlog.Commit{Prev: s.position, Time: s.clock, Node: node, Mirrored: s.mirrored}
	for _, change := range changes {
		s.position.Seq++
		change.Seq, change.Row.Stamp = s.position.Seq, s.stamp()
		if change.Op == 0 {
			change.Op = change.Row.Op()
		}
		s.rows[string(change.Row.Key)] = change.Row
		if !change.Row.Exists() && !s.mirrored {
			delete(s.rows, string(change.Row.Key))
		}
		if !s.opening && change.Row.Key.Compare(s.sent.Cursor) <= 0 {
			c.Changes = append(c.Changes, change)
		}
	}
	c.End = s.position
	if !s.opening {
		s.commits = append(s.commits, c)
	}
}

// restart opens a new epoch, as a master does when it starts.
func (s *source) restart() {
	c := binlog.Commit{Prev: s.position, Time: s.clock, Node: node, Mirrored: s.mirrored}
	s.position.Epoch++
	s.history = s.history.Extend(s.position)
	c.End = s.position
	if !s.opening {
		s.commits = append(s.commits, c)
	}
}

// gap loses the commits that wait, and those to come until the next batch, which
// opens a COPY.
func (s *source) gap() {
	s.commits = nil
	s.opening = true
	s.sent.Gaps++
}

func (s *source) sorted() []binlog.Row {
	return slices.SortedFunc(maps.Values(s.rows), func(a, b binlog.Row) int { return a.Key.Compare(b.Key) })
}

// next returns the next batch, with up to limit rows if COPY is not over.
func (s *source) next(limit int) binlog.Batch {
	b := binlog.Batch{Reset: s.opening, Commits: s.commits, Node: node}
	if s.opening {
		b.History = s.history
		s.sent.Cursor = nil
	}
	if !s.sent.Complete() && (limit > 0 || s.opening) {
		span := binlog.Span{After: s.sent.Cursor, Through: binlog.EndKey()}
		span.Rows = slices.DeleteFunc(s.sorted(), func(r binlog.Row) bool { return r.Key.Compare(span.After) <= 0 })
		if limit = max(limit, 1); len(span.Rows) > limit {
			span.Rows, span.Through = span.Rows[:limit], span.Rows[limit-1].Key
		}
		b.Spans, b.Synced, s.sent.Cursor = []binlog.Span{span}, span.Through.IsEnd(), span.Through
	}
	s.sent.Dataset = s.dataset
	s.sent.Position = s.position
	s.sent.Mirrored = s.mirrored
	s.sent.StreamSeq++
	b.Checkpoint = s.sent
	s.commits = nil
	s.opening = false
	return b
}
