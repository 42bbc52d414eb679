package mirror

import (
	"bytes"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file decides whether a merge was a conflict: two masters wrote different
// values to one row, each unaware of the other, so that one value is lost. The
// answer only feeds the count in a link's status. It never affects the merge.

// latestWrites holds, for each node, the stamp time of its latest write that has
// arrived in a commit over any link.
//
// A feed keeps each node's writes in order. So a write that is no later than this
// time has been seen before, and has now arrived again by a slower route. The map
// is not stored, because it only makes the count of conflicts more exact.
type latestWrites map[binlog.NodeID]int64

func (w latestWrites) record(s binlog.Stamp) { w[s.Node] = max(w[s.Node], s.Time) }

func (w latestWrites) hasSeen(s binlog.Stamp) bool { return s.Time <= w[s.Node] }

// changeConflicts reports whether a change from a peer's feed conflicts with the
// local row that it was merged into. madeByPeer says that the peer made the change
// itself, and is not passing on the change of a third node.
func (w latestWrites) changeConflicts(local binlog.Row, change binlog.Change, madeByPeer bool) bool {
	remote := change.Row
	if !competingValues(local, remote) || change.Op == binlog.OpExpire || change.Op == binlog.OpPersist {
		return false
	}
	if remote.Stamp.After(local.Stamp) {
		// The remote value wins. Its writer was unaware of the local value if what it
		// overwrote is older than that.
		return local.Stamp.After(change.Replaced) && !sameWrite(local.Stamp, change.Replaced)
	}

	// The local value wins. The older remote value counts only when it first
	// arrives from its own node, and only in the change that wrote it. A later
	// increment carries the same base value again.
	wroteTheValue := remote.Stamp.Time == remote.Newest()
	return madeByPeer && !w.hasSeen(remote.Stamp) && wroteTheValue
}

// copiedRowConflicts reports whether a row from a COPY conflicts with the local row
// that it was merged into. Such a row does not say what it overwrote, so this is an
// estimate: both values must have been written since the link was last caught up,
// which is given in Unix milliseconds.
func (w latestWrites) copiedRowConflicts(local, remote binlog.Row, caughtUp int64) bool {
	bothWrittenSince := min(local.Stamp.Time, remote.Stamp.Time) > caughtUp*int64(time.Millisecond)
	return competingValues(local, remote) && !w.hasSeen(remote.Stamp) && bothWrittenSince
}

// competingValues reports whether two versions of a row hold different values that
// two different masters wrote. A stamp of node 0 is no master's write: it belongs
// to an absent row, an imported row or an expiry.
func competingValues(a, b binlog.Row) bool {
	if sameNode(a.Stamp.Node, b.Stamp.Node) || sameNode(a.Stamp.Node, 0) || sameNode(b.Stamp.Node, 0) {
		return false
	}
	return a.Deleted != b.Deleted || !bytes.Equal(a.Value, b.Value)
}

// sameNodeDistance is the distance below which two node ids count as one node.
// Tally compaction adds one to the node id in a row's stamp for each tally that it
// moves into the value, so that the version with more tallies compacted wins a merge.
// Ids are random, so two that lie this close together are almost certainly the same id.
const sameNodeDistance = 1 << 16

// sameNode reports whether the node ids of two stamps name the same node.
func sameNode(a, b binlog.NodeID) bool { return max(a, b)-min(a, b) < sameNodeDistance }

// sameWrite reports whether two stamps are equal, apart from tally compaction.
func sameWrite(a, b binlog.Stamp) bool { return a.Time == b.Time && sameNode(a.Node, b.Node) }
