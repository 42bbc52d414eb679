package binlog

import (
	"encoding/binary"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// This file has a row's two binary forms. The state is all of the row but its key, and is
// what a store keeps under that key. The full form puts the key before the state, and is
// used in commits and in COPY.

// The first byte of a state holds these flags.
const (
	rowDeleted = 1 << iota
	rowHasDeadline
	rowHasDeadlineStamp
	rowDeadlineStampIsStamp // The two are equal after most writes, so only one is stored.
	rowHasTallies
	rowFlagsEnd
)

const (
	// tallySize is the size of an encoded tally: a stamp and four integers.
	tallySize = stampSize + 4*8
	// usualMetadataSize is enough for the metadata of most rows.
	usualMetadataSize = 64
)

// AppendState appends all of the row but its Key. Equal states give equal bytes, so they
// can be compared by their digests. The value comes last, and runs to the end.
func (r Row) AppendState(dst []byte) []byte {
	return append(r.appendMetadata(dst), r.Value...)
}

// appendMetadata appends all of the state but the value.
func (r *Row) appendMetadata(dst []byte) []byte {
	flagsAt := len(dst)
	dst = append(dst, 0)
	dst = r.Stamp.append(dst)
	if r.Deleted {
		dst[flagsAt] |= rowDeleted
	}

	if r.Deadline != 0 {
		dst[flagsAt] |= rowHasDeadline
		dst = binary.BigEndian.AppendUint64(dst, uint64(r.Deadline))
	}
	switch r.DeadlineStamp {
	case Stamp{}:
	case r.Stamp:
		dst[flagsAt] |= rowDeadlineStampIsStamp
	default:
		dst[flagsAt] |= rowHasDeadlineStamp
		dst = r.DeadlineStamp.append(dst)
	}

	if len(r.Tallies) > 0 {
		dst[flagsAt] |= rowHasTallies
		dst = appendTallies(dst, r.Tallies)
	}
	return dst
}

func appendTallies(dst []byte, tallies []Tally) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(tallies)))
	for _, t := range tallies {
		dst = t.Since.append(dst)
		for _, n := range [...]int64{t.Time, t.Sum, t.FloorTime, t.FloorSum} {
			dst = binary.BigEndian.AppendUint64(dst, uint64(n))
		}
	}
	return dst
}

// ParseRow returns the row with this key and the state that AppendState wrote.
func ParseRow(key Key, state []byte) (Row, error) {
	in := codec.NewReader(state)
	flags := in.Byte()
	// A flag or a type from a later release may change the layout of all that follows. They
	// are checked first, so that the error is ErrVersion and not ErrDamaged.
	in.RequireKnown(flags < rowFlagsEnd, "row flag")
	in.RequireKnown(len(key) == 0 || key.Type().known(), "kind of row")

	r := Row{Key: key, Deleted: flags&rowDeleted != 0, Stamp: readStamp(&in)}
	if flags&rowHasDeadline != 0 {
		r.Deadline = int64(in.Uint64())
	}
	if flags&rowHasDeadlineStamp != 0 {
		r.DeadlineStamp = readStamp(&in)
	} else if flags&rowDeadlineStampIsStamp != 0 {
		r.DeadlineStamp = r.Stamp
	}
	if flags&rowHasTallies != 0 {
		r.Tallies = readTallies(&in)
	}
	r.Value = in.Rest()

	in.Require(key.Valid(), "invalid row key")
	in.Require(!r.Deleted || len(r.Value) == 0, "a deleted row with a value")
	return r, in.Err()
}

func readTallies(in *codec.Reader) []Tally {
	tallies := make([]Tally, in.Count(tallySize))
	for i := range tallies {
		tallies[i] = Tally{
			Since:     readStamp(in),
			Time:      int64(in.Uint64()),
			Sum:       int64(in.Uint64()),
			FloorTime: int64(in.Uint64()),
			FloorSum:  int64(in.Uint64()),
		}
		in.Require(i == 0 || tallies[i-1].Since.Node < tallies[i].Since.Node, "tallies out of order")
	}
	return tallies
}

// Append appends the row's Key and state, each with its length before it, so that more
// may follow.
func (r Row) Append(dst []byte) []byte {
	var buffer [usualMetadataSize]byte
	metadata := r.appendMetadata(buffer[:0])

	dst = codec.AppendBytes(dst, r.Key)
	dst = binary.AppendUvarint(dst, uint64(len(metadata)+len(r.Value)))
	dst = append(dst, metadata...)
	return append(dst, r.Value...)
}

// CutRow reads the row that Append put at the start of b, and also returns the bytes
// that follow it.
func CutRow(b []byte) (row Row, rest []byte, err error) {
	in := codec.NewReader(b)
	row = readRow(&in)
	return row, in.Rest(), in.Err()
}

func readRow(in *codec.Reader) Row {
	key := in.Bytes()
	state := in.Bytes()
	row, err := ParseRow(key, state)
	in.Fail(err)
	return row
}
