package binlog

import (
	"bytes"
	"slices"
	"strconv"
)

// Row is the whole state of one plain key, hash field, sorted-set member or queue item.
// Most programs need only Key, Exists, Visible and Deadline. The other fields are there
// so that mirrors can merge their versions of the row.
type Row struct {
	Key Key
	// Value is the base value, to which Visible adds the tallies. A sorted set's score
	// is decimal text.
	Value []byte
	// Deleted says that there is no base value. The row may still exist through its tallies.
	Deleted bool
	// Stamp is that of the write that set Value or Deleted.
	Stamp Stamp
	// Deadline is when a plain key expires, in Unix milliseconds, or 0 if it does not.
	Deadline int64
	// DeadlineStamp is that of the write that set or cleared Deadline.
	DeadlineStamp Stamp
	// Tallies hold the increments of a mirrored dataset, sorted by their nodes.
	Tallies []Tally
}

// Tally is what one node's increments contribute to a row: Sum minus FloorSum. Keeping
// each node's contribution apart lets increments on different masters add up. A set or
// a delete does not remove a tally but raises its floor, so it cancels only the increments
// that it had seen.
type Tally struct {
	// Since tells one tally from another. Its Node is the node that increments. Its Time
	// is that of the first increment, with the top bit set if tally compaction may move
	// the tally into the base value once it is old.
	Since Stamp
	// Time is the clock at the latest increment, and Sum is the total of all increments.
	Time, Sum int64
	// FloorTime and FloorSum are the Time and Sum that the latest set or delete had seen.
	// A FloorTime later than Time says when the tally was compacted.
	FloorTime, FloorSum int64
}

// isLive reports whether the tally has increments that no set, delete or compaction has covered.
func (t Tally) isLive() bool { return t.Time > t.FloorTime }

// Exists reports whether the row has a value, without regard to its deadline. A row
// that does not exist stands for a delete.
func (r Row) Exists() bool {
	return !r.Deleted || slices.ContainsFunc(r.Tallies, Tally.isLive)
}

// Expired reports whether the row's deadline has passed at now, in Unix
// milliseconds.
func (r Row) Expired(now int64) bool { return r.Deadline != 0 && r.Deadline <= now }

// Visible returns the value that a reader gets, which is the base value plus the
// tallies. If the base value is not an integer, the tallies are ignored.
func (r Row) Visible() []byte {
	var sum int64
	hasLiveTally := false
	for _, t := range r.Tallies {
		if t.isLive() {
			sum += t.Sum - t.FloorSum
			hasLiveTally = true
		}
	}
	if !hasLiveTally {
		return r.Value
	}

	if len(r.Value) > 0 {
		base, err := strconv.ParseInt(string(r.Value), 10, 64)
		if err != nil {
			return r.Value
		}
		sum += base
	}
	return strconv.AppendInt(nil, sum, 10)
}

// Equal reports whether two rows are the same in every field.
func (r Row) Equal(other Row) bool {
	return r.Stamp == other.Stamp && r.Deleted == other.Deleted &&
		r.Deadline == other.Deadline && r.DeadlineStamp == other.DeadlineStamp &&
		bytes.Equal(r.Key, other.Key) && bytes.Equal(r.Value, other.Value) && slices.Equal(r.Tallies, other.Tallies)
}

// Clone returns a row that shares no memory with r.
func (r Row) Clone() Row {
	r.Key = slices.Clone(r.Key)
	r.Value = slices.Clone(r.Value)
	r.Tallies = slices.Clone(r.Tallies)
	return r
}

// Newest returns the time of the latest write to the row, in Unix nanoseconds. That may
// be the write of its value, of its deadline, or an increment.
func (r Row) Newest() int64 {
	newest := max(r.Stamp.Time, r.DeadlineStamp.Time)
	for _, t := range r.Tallies {
		newest = max(newest, t.Time)
	}
	return newest
}
