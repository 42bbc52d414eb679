package binlog

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// Row is the whole state of one plain key, hash field, sorted-set member or
// queue item. Most programs need only Key, Exists, Visible and Deadline; the
// rest is what mirrors merge by.
type Row struct {
	Key Key
	// Value is the base value; a sorted set's score is decimal text.
	// Visible adds the tallies to it.
	Value []byte
	// Deleted says that there is no base value.
	Deleted bool
	// Stamp is that of the write that gave Value or Deleted.
	Stamp Stamp
	// Deadline is when a plain key expires, in Unix milliseconds, or 0.
	Deadline      int64
	DeadlineStamp Stamp
	// Tallies hold the increments of a mirrored dataset, in the order of
	// their nodes.
	Tallies []Tally
}

// Tally is one node's increments to a row. It counts Sum minus FloorSum.
type Tally struct {
	// Since tells one tally from another. Its Node names who counts, and its Time
	// is that of the first increment, with the top bit set if the tally may be
	// folded into the base value once it is old.
	Since Stamp
	// Time is the clock at the latest increment, and Sum the total until then.
	Time, Sum int64
	// FloorTime and FloorSum are the Time and Sum that the latest set or
	// delete had seen. A FloorTime after Time says when the tally was folded.
	FloorTime, FloorSum int64
}

// Exists reports whether the row is there, leaving its deadline aside. A row
// that does not exist stands for a delete.
func (r Row) Exists() bool {
	return !r.Deleted || slices.ContainsFunc(r.Tallies, func(t Tally) bool { return t.Time > t.FloorTime })
}

// Expired reports whether the row's deadline has passed at now, in Unix
// milliseconds.
func (r Row) Expired(now int64) bool { return r.Deadline != 0 && r.Deadline <= now }

// Visible returns the value that a reader gets: the base value plus the
// tallies. A base value that is no integer hides them.
func (r Row) Visible() []byte {
	var sum int64
	counted := false
	for _, t := range r.Tallies {
		if t.Time > t.FloorTime {
			sum = sum + t.Sum - t.FloorSum
			counted = true
		}
	}
	if !counted {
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

// Clone returns a row that shares no memory with r.
func (r Row) Clone() Row {
	r.Key, r.Value, r.Tallies = slices.Clone(r.Key), slices.Clone(r.Value), slices.Clone(r.Tallies)
	return r
}

// Newest returns the latest clock reading in the row.
func (r Row) Newest() int64 {
	newest := max(r.Stamp.Time, r.DeadlineStamp.Time)
	for _, t := range r.Tallies {
		newest = max(newest, t.Time)
	}
	return newest
}

const (
	rowDeleted = 1 << iota
	rowDeadline
	rowDeadlineStamp
	rowDeadlineStampSame // as Stamp, which is so after most writes
	rowTallies
	rowFlagsEnd

	tallySize = stampSize + 4*8
)

// AppendState appends all of the row but its Key. Equal states give equal
// bytes. The value comes last, and runs to the end.
func (r Row) AppendState(dst []byte) []byte {
	return append(r.appendHead(dst), r.Value...)
}

func (r *Row) appendHead(dst []byte) []byte {
	at := len(dst)
	dst = r.Stamp.append(append(dst, 0))
	if r.Deleted {
		dst[at] |= rowDeleted
	}
	if r.Deadline != 0 {
		dst[at] |= rowDeadline
		dst = binary.BigEndian.AppendUint64(dst, uint64(r.Deadline))
	}
	switch r.DeadlineStamp {
	case Stamp{}:
	case r.Stamp:
		dst[at] |= rowDeadlineStampSame
	default:
		dst[at] |= rowDeadlineStamp
		dst = r.DeadlineStamp.append(dst)
	}
	if len(r.Tallies) > 0 {
		dst[at] |= rowTallies
		dst = binary.AppendUvarint(dst, uint64(len(r.Tallies)))
		for _, t := range r.Tallies {
			dst = t.Since.append(dst)
			for _, n := range [...]int64{t.Time, t.Sum, t.FloorTime, t.FloorSum} {
				dst = binary.BigEndian.AppendUint64(dst, uint64(n))
			}
		}
	}
	return dst
}

// ParseRow returns the row with this key and the state that AppendState gave.
func ParseRow(key Key, state []byte) (Row, error) {
	in := codec.NewReader(state)
	flags := in.Byte()
	// These come first, because either may change the layout of all that follows.
	in.RequireKnown(flags < rowFlagsEnd, "row flag")
	in.RequireKnown(len(key) == 0 || key.Type().known(), "kind of row")
	r := Row{Key: key, Deleted: flags&rowDeleted != 0, Stamp: readStamp(&in)}
	if flags&rowDeadline != 0 {
		r.Deadline = int64(in.Uint64())
	}
	if flags&rowDeadlineStamp != 0 {
		r.DeadlineStamp = readStamp(&in)
	} else if flags&rowDeadlineStampSame != 0 {
		r.DeadlineStamp = r.Stamp
	}
	if flags&rowTallies != 0 {
		r.Tallies = make([]Tally, in.Count(tallySize))
		for i := range r.Tallies {
			r.Tallies[i] = Tally{readStamp(&in), int64(in.Uint64()), int64(in.Uint64()), int64(in.Uint64()), int64(in.Uint64())}
			in.Require(i == 0 || r.Tallies[i-1].Since.Node < r.Tallies[i].Since.Node, "tallies out of order")
		}
	}
	r.Value = in.Rest()
	in.Require(key.Valid(), "invalid row key")
	in.Require(!r.Deleted || len(r.Value) == 0, "a deleted row with a value")
	return r, in.Err()
}

// Append appends the row with its Key, in a form that says where it ends.
func (r Row) Append(dst []byte) []byte {
	var room [64]byte
	head := r.appendHead(room[:0])
	dst = binary.AppendUvarint(codec.AppendBytes(dst, r.Key), uint64(len(head)+len(r.Value)))
	return append(append(dst, head...), r.Value...)
}

// CutRow reads the row that Append put at the start of b, and returns what
// follows it.
func CutRow(b []byte) (row Row, rest []byte, err error) {
	in := codec.NewReader(b)
	row = readRow(&in)
	return row, in.Rest(), in.Err()
}

func readRow(in *codec.Reader) Row {
	row, err := ParseRow(in.Bytes(), in.Bytes())
	in.Fail(err)
	return row
}

func readStamp(in *codec.Reader) Stamp { return Stamp{int64(in.Uint64()), NodeID(in.Uint32())} }
