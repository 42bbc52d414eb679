package engine

import (
	"bytes"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file has the writes by which a mirror takes in a peer's rows. Unlike a replica, a
// mirror leads its own store, so it logs what it takes in as changes of its own feed.

// Merge merges a peer's change into a mirrored store, and returns the row or tombstone
// that was there before. change.Origin must be set.
//
// If the merge alters the row, the result is logged with the same origin. Otherwise
// nothing is logged, so a change that comes back to a node stops there. Whatever this node
// adds to the result of binlog.Merge, such as an expiry, reaches its peers in that way too.
func (tx *Tx) Merge(change binlog.Change) (old binlog.Row) {
	old = tx.rowOrTombstone(change.Row.Key)
	local := tx.expireIfOtherDid(old, change.Row)
	remote := tx.expireIfOtherDid(change.Row, old)
	merged := binlog.Merge(local, remote)
	merged = tx.compactAfterMerge(merged, old, change.Row)
	if merged.Equal(old) {
		return old
	}

	op := mergedOp(change, old, merged)
	tx.storeAndLog(old, binlog.Change{Op: op, Row: merged, Origin: change.Origin})
	return old
}

// mergedOp returns the operation to log when a peer's change has turned old into merged.
// It must describe what happened on this node, which may not be what the peer did. For
// example, a peer's expire can bring along a value that this node did not have.
func mergedOp(change binlog.Change, old, merged binlog.Row) binlog.Op {
	if merged.Exists() != change.Row.Exists() {
		return merged.Op()
	}

	if change.Op == binlog.OpExpire || change.Op == binlog.OpPersist {
		sameEffectHere := old.Exists() &&
			merged.Deadline == change.Row.Deadline &&
			bytes.Equal(old.Visible(), merged.Visible())
		if !sameEffectHere {
			return merged.Op()
		}
	}
	return mergedQueueOp(change.Op, old, merged)
}

// ReplaceRanges makes the key ranges of the spans hold exactly a peer's rows, whatever
// their stamps. Each difference is logged. Replicas and other sinks follow those changes.
// Other mirrors merge them as usual, so they ignore a row that is older than their own.
func (tx *Tx) ReplaceRanges(spans []binlog.Span, peer binlog.NodeID) {
	// The store may lose writes here, so it is no longer known to be caught up.
	tx.caughtUp = 0

	tx.installSpans(spans, func(old, row binlog.Row) {
		// If a tally goes back to an earlier version, this node must not add to it again.
		// A third master may hold the later version, and would lose those increments. A
		// new author makes this node start new tallies.
		isLost := func(tally binlog.Tally) bool { return !slices.Contains(row.Tallies, tally) }
		if slices.ContainsFunc(old.Tallies, isLost) {
			tx.state.author = randomID[binlog.NodeID]()
		}
		tx.storeAndLog(old, binlog.Change{Op: row.Op(), Row: row, Origin: peer})
	})
}
