package binlog

import (
	"bytes"
	"cmp"
	"slices"
)

// Merge returns the row that has seen both a and b, which are versions of one
// row. It is commutative, associative and idempotent, so mirrors that have
// heard the same writes hold the same row, in whatever order they heard them.
func Merge(a, b Row) Row {
	out := a
	if compareValues(b, a) > 0 {
		out.Value = b.Value
		out.Deleted = b.Deleted
		out.Stamp = b.Stamp
	}
	if cmp.Or(b.DeadlineStamp.Compare(a.DeadlineStamp), cmp.Compare(b.Deadline, a.Deadline)) > 0 {
		out.Deadline, out.DeadlineStamp = b.Deadline, b.DeadlineStamp
	}
	out.Tallies = mergeTallies(a.Tallies, b.Tallies)
	return out
}

// Equal reports whether two rows are the same in every field.
func (r Row) Equal(other Row) bool {
	return r.Stamp == other.Stamp && r.Deleted == other.Deleted &&
		r.Deadline == other.Deadline && r.DeadlineStamp == other.DeadlineStamp &&
		bytes.Equal(r.Key, other.Key) && bytes.Equal(r.Value, other.Value) && slices.Equal(r.Tallies, other.Tallies)
}

func compareValues(a, b Row) int {
	present := 0
	if a.Deleted != b.Deleted {
		present = 1
		if a.Deleted {
			present = -1
		}
		if a.popped() || b.popped() {
			return -present // a pop beats any qset
		}
	}
	// At one stamp a value beats a delete, so that an imported row, which has
	// the lowest stamp, beats the absent base of a counter.
	return cmp.Or(a.Stamp.Compare(b.Stamp), present, bytes.Compare(a.Value, b.Value))
}

// popped tells the pop of a queue's item from an item that has yet to arrive.
func (r *Row) popped() bool { return r.Deleted && r.Stamp != Stamp{} && r.Key.Type() == Queue }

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
	return append(append(out, a...), b...)
}

func mergeTally(a, b Tally) Tally {
	// A node starts a tally afresh once its old one was purged with a tombstone.
	if a.Since.After(b.Since) {
		return a
	}
	if b.Since.After(a.Since) {
		return b
	}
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
