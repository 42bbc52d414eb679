package mirror

import (
	"bytes"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// latestWrites is the time of each node's latest write that has come in a commit, over
// any link. A feed keeps each node's writes in order, so an earlier one is a
// repeat that took a slower way. It is not stored: it only sharpens a count.
type latestWrites map[binlog.NodeID]int64

func (h latestWrites) record(s binlog.Stamp) { h[s.Node] = max(h[s.Node], s.Time) }

func (h latestWrites) hasSeen(s binlog.Stamp) bool { return s.Time <= h[s.Node] }

// sameNode reports whether two stamps come from one node. Each tally that is
// folded into a value adds one to the node in its stamp, and ids are random, so
// ids that lie close together are the same.
func sameNode(a, b binlog.NodeID) bool { return max(a, b)-min(a, b) < 1<<16 }

// sameWrite reports whether two stamps are equal but for folded tallies.
func sameWrite(a, b binlog.Stamp) bool { return a.Time == b.Time && sameNode(a.Node, b.Node) }

func competingValues(a, b binlog.Row) bool {
	return !sameNode(a.Stamp.Node, b.Stamp.Node) && !sameNode(a.Stamp.Node, 0) && !sameNode(b.Stamp.Node, 0) &&
		(a.Deleted != b.Deleted || !bytes.Equal(a.Value, b.Value))
}

// changeConflicts reports whether a peer's change and the row here were each written
// without knowledge of the other, so that one of two values is lost.
func (h latestWrites) changeConflicts(here binlog.Row, c binlog.Change, firstHand bool) bool {
	if !competingValues(here, c.Row) || c.Op == binlog.OpExpire || c.Op == binlog.OpPersist {
		return false
	}
	if c.Row.Stamp.After(here.Stamp) {
		return here.Stamp.After(c.Replaced) && !sameWrite(here.Stamp, c.Replaced)
	}
	// An older value is news only from its own node, and only in the change that
	// wrote it: an increment repeats the base value that it found.
	return firstHand && !h.hasSeen(c.Row.Stamp) && c.Row.Stamp.Time == c.Row.Newest()
}

// copiedRowConflicts is crossed for a row from COPY, which does not say what it
// replaced: both must have been written since the two parted, in Unix milliseconds.
func (h latestWrites) copiedRowConflicts(here, there binlog.Row, parted int64) bool {
	return competingValues(here, there) && !h.hasSeen(there.Stamp) && min(here.Stamp.Time, there.Stamp.Time) > parted*1e6
}
