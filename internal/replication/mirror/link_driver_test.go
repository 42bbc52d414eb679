package mirror_test

import (
	"errors"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/replication/mirror"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// linkDriver does for a mirror.Link what a sink does, but reads the peer's store directly
// instead of a feed. So a test decides exactly when each batch arrives.
type linkDriver struct {
	*mirror.Link
	// The link belongs to the master to, and merges the master from.
	to, from *master
	// startCopy makes the next step begin a COPY, as after a gap in the feed.
	startCopy bool
	// copies counts the COPYs that have begun.
	copies int
}

const (
	// chunkRows is the number of rows in each batch of a COPY.
	chunkRows = 16
	// batchLogBytes is about how much of the peer's binlog a batch holds in SYNC.
	batchLogBytes = 400
)

// step gives the link one batch, and reports whether there was one to give. If there
// was none, it records that the link is caught up, as the daemon does.
func (l *linkDriver) step() (moved bool, err error) {
	batch, ok := l.nextBatch()
	if !ok {
		return false, errors.Join(l.RecordCaughtUp(l.to.now()), l.to.allowTallyCompaction())
	}
	err = l.Apply(l.to.t.Context(), batch)
	if err == nil && batch.Reset {
		l.startCopy = false
		l.copies++
	}
	return true, err
}

// nextBatch returns the batch that follows the link's checkpoint, if there is one.
func (l *linkDriver) nextBatch() (binlog.Batch, bool) {
	at, _ := l.Checkpoint(l.to.t.Context())
	peer := l.from.store.State()
	batch := binlog.Batch{Node: peer.Node}

	logBytes := batchLogBytes
	if !at.Complete() {
		// The rows of a COPY are read at the peer's latest position, so the commits before
		// them must reach that position too.
		logBytes = 1 << 30
	}
	records, err := l.from.store.ReadLog(at.Position, logBytes)

	neverBegun := at.Position == (binlog.Position{})
	if l.startCopy || neverBegun || at.Dataset != peer.Dataset || errors.Is(err, engine.ErrTrimmed) {
		batch.Reset = true
		batch.History = peer.History
		records = nil
		at = binlog.Checkpoint{Dataset: peer.Dataset, Position: peer.Position, Mirrored: peer.Mirrored}
	}
	if at.Complete() && len(records) == 0 {
		return binlog.Batch{}, false
	}

	pastCursor := func(change binlog.Change) bool { return change.Row.Key.Compare(at.Cursor) > 0 }
	for _, record := range records {
		commit, err := binlog.ParseCommit(record)
		l.to.must(err)
		commit.Changes = slices.DeleteFunc(commit.Changes, pastCursor)
		batch.Commits = append(batch.Commits, commit)
		at.Position = commit.End
	}

	if !at.Complete() {
		span := binlog.Span{After: at.Cursor, Through: binlog.EndKey(), Rows: l.from.rows(at.Cursor, true, chunkRows)}
		if len(span.Rows) == chunkRows {
			span.Through = span.Rows[chunkRows-1].Key
		}
		batch.Spans = []binlog.Span{span}
		batch.Synced = span.Through.IsEnd()
		at.Cursor = span.Through
	}
	batch.Checkpoint = at
	return batch, true
}

// drain steps until the link has all of its peer's writes, or refuses a batch. It
// reports whether there was anything to merge.
func (l *linkDriver) drain() (moved bool, err error) {
	for {
		again, err := l.step()
		if !again || err != nil {
			return moved, err
		}
		moved = true
	}
}

// pull makes m merge everything that each of the peers has.
func (m *master) pull(peers ...*master) {
	m.t.Helper()
	for _, peer := range peers {
		_, err := m.links[peer.id].drain()
		m.must(err)
	}
}

// syncAll makes every master merge every other one. It does so twice, because a merge
// logs changes of its own.
func syncAll(masters ...*master) {
	for range 2 {
		for i, m := range masters {
			others := slices.Delete(slices.Clone(masters), i, i+1)
			m.pull(others...)
		}
	}
}
