package binlog

import (
	"bytes"
	"cmp"

	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// Merge combines a and b, which are two versions of one row. The later value wins, and
// so does the later deadline, each by its own stamp. The tallies of all nodes are kept.
//
// Merge is commutative, associative and idempotent. So mirrors that have received the
// same writes hold the same row, whatever the order in which they received them.
func Merge(a, b Row) Row {
	out := a
	if compareValues(b, a) > 0 {
		out.Value = b.Value
		out.Deleted = b.Deleted
		out.Stamp = b.Stamp
	}
	if cmp.Or(b.DeadlineStamp.Compare(a.DeadlineStamp), cmp.Compare(b.Deadline, a.Deadline)) > 0 {
		out.Deadline = b.Deadline
		out.DeadlineStamp = b.DeadlineStamp
	}
	out.Tallies = mergeTallies(a.Tallies, b.Tallies)
	return out
}

// compareValues returns a positive number if the base value or delete of a wins over
// that of b, a negative number if it loses, and 0 if they are the same.
func compareValues(a, b Row) int {
	byPresence := 0
	if a.Deleted != b.Deleted {
		byPresence = 1
		if a.Deleted {
			byPresence = -1
		}
		if a.isPoppedItem() || b.isPoppedItem() {
			return -byPresence // An item that was popped never comes back, even by a later qset.
		}
	}
	// At equal stamps a value beats a delete. That matters for an imported row, which has
	// the lowest stamp: it must beat the absent base value of a row that has only tallies.
	return cmp.Or(a.Stamp.Compare(b.Stamp), byPresence, bytes.Compare(a.Value, b.Value))
}

// isPoppedItem reports whether r is the tombstone of a queue's item. A deleted row without
// a stamp is not one: it stands for an item that has yet to arrive.
func (r *Row) isPoppedItem() bool {
	return r.Deleted && r.Stamp != Stamp{} && r.Key.Type().layout() == rowtype.NameAndItemID
}

// mergeTallies merges two lists that are sorted by node into one with a tally for each node.
func mergeTallies(a, b []Tally) []Tally {
	if len(b) == 0 {
		return a
	}
	out := make([]Tally, 0, max(len(a), len(b)))
	for len(a) > 0 && len(b) > 0 {
		switch cmp.Compare(a[0].Since.Node, b[0].Since.Node) {
		case -1:
			out = append(out, a[0])
			a = a[1:]
		case 1:
			out = append(out, b[0])
			b = b[1:]
		default:
			out = append(out, mergeTally(a[0], b[0]))
			a = a[1:]
			b = b[1:]
		}
	}
	out = append(out, a...)
	return append(out, b...)
}

// mergeTally merges two tallies of one node.
func mergeTally(a, b Tally) Tally {
	// A node begins a new tally once its old one is gone, for example purged along with a
	// tombstone. The new one replaces the old.
	if a.Since.After(b.Since) {
		return a
	}
	if b.Since.After(a.Since) {
		return b
	}

	// These are two versions of one tally. Its total and its floor each only move forward.
	if cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(b.Sum, a.Sum)) > 0 {
		a.Time = b.Time
		a.Sum = b.Sum
	}
	if cmp.Or(cmp.Compare(b.FloorTime, a.FloorTime), cmp.Compare(b.FloorSum, a.FloorSum)) > 0 {
		a.FloorTime = b.FloorTime
		a.FloorSum = b.FloorSum
	}
	return a
}
