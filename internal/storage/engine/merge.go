package engine

import (
	"bytes"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Merge folds a peer's change into a mirrored store, and returns the row or
// tombstone that was there before. A merge that alters the row is logged again,
// with c.Origin, which must be set; one that does not is not, so echoes die out.
// What this node adds to binlog.Merge's result reaches its peers in that same way.
func (tx *Tx) Merge(c binlog.Change) (old binlog.Row) {
	old = tx.current(c.Row.Key)
	row := binlog.Merge(tx.expiredBy(old, c.Row), tx.expiredBy(c.Row, old))
	row = tx.compactedMerge(row, old, c.Row)
	if row.Equal(old) {
		return old
	}
	// The op says what happened here, which may differ from what the peer did.
	switch onlyDeadline := c.Op == binlog.OpExpire || c.Op == binlog.OpPersist; {
	case row.Exists() != c.Row.Exists(),
		onlyDeadline && (!old.Exists() || row.Deadline != c.Row.Deadline || !bytes.Equal(old.Visible(), row.Visible())),
		c.Op == binlog.OpQSet && !old.Exists():
		c.Op = row.Op()
	case row.Key.Type() == binlog.Queue && old.Exists() && row.Exists():
		c.Op = binlog.OpQSet
	}
	tx.record(old, binlog.Change{Op: c.Op, Row: row, Origin: c.Origin})
	return old
}

// ReplaceRanges makes the spans' ranges hold exactly a peer's rows, whatever their
// stamps. Replicas and consumers follow each change; to other mirrors a row that
// is older than theirs is no news.
func (tx *Tx) ReplaceRanges(spans []binlog.Span, peer binlog.NodeID) {
	tx.caughtUp = 0
	tx.install(spans, func(old, row binlog.Row) {
		// A tally that goes back must not grow again: a third master may hold
		// more of it, and would lose that.
		if slices.ContainsFunc(old.Tallies, func(t binlog.Tally) bool { return !slices.Contains(row.Tallies, t) }) {
			tx.state.author = randomID[binlog.NodeID]()
		}
		tx.record(old, binlog.Change{Op: row.Op(), Row: row, Origin: peer})
	})
}

// Position returns the position of the store with the writes so far.
func (tx *Tx) Position() binlog.Position {
	return binlog.Position{Epoch: tx.state.Position.Epoch, Seq: tx.state.Position.Seq + tx.count}
}
