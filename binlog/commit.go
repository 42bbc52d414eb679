package binlog

import (
	"encoding/binary"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// MaxCommit is the most bytes in an encoded commit.
const MaxCommit = 256 << 20

// Commit is the changes that a node stored in one atomic write. It applies only
// to a store that is exactly at Prev, and leaves it at End.
//
// A commit without changes opens an epoch or, if End is Prev, only shows that the
// source is at that position.
type Commit struct {
	// Prev and End are the positions before and after. Their seqs differ by the number
	// of changes.
	Prev, End Position
	// Time is when the commit was made, in Unix nanoseconds on its node's clock.
	Time int64
	// Node is the node that made the commit.
	Node NodeID
	// Mirrored says that the dataset keeps tombstones and tallies.
	Mirrored bool
	// Changes are in the order in which they were made.
	Changes []Change
	// Level is the dataset's format level once the commit is applied.
	Level Level
}

// commitMirrored is the lowest bit of a commit's flags. In version 2 the other
// bits hold the number of the level, so both versions have headers of one length.
const commitMirrored = 1

// Append appends the commit, which must have all its changes. Their number is not
// encoded, since it follows from the positions.
func (c Commit) Append(dst []byte) []byte {
	dst = c.AppendHeader(dst)
	for i := range c.Changes {
		dst = c.Changes[i].Append(dst)
	}
	return dst
}

// AppendHeader appends all of the commit but its changes. A header's length never
// varies, so the changes can be found without parsing it.
func (c Commit) AppendHeader(dst []byte) []byte {
	flags := byte(0)
	if c.Mirrored {
		flags = commitMirrored
	}
	if c.Level == Level1 {
		dst = append(dst, versionWithoutLevel, flags)
	} else {
		dst = append(dst, versionWithLevel, flags|byte(c.Level.Number())<<1)
	}

	dst = codec.AppendPosition(dst, c.Prev)
	dst = codec.AppendPosition(dst, c.End)
	dst = binary.BigEndian.AppendUint64(dst, uint64(c.Time))
	return binary.BigEndian.AppendUint32(dst, uint32(c.Node))
}

// ParseHeader reads all of an encoded commit but its changes.
func ParseHeader(record []byte) (Commit, error) {
	in := codec.NewReader(record)
	c := readHeader(&in)
	return c, in.Err()
}

func readHeader(in *codec.Reader) Commit {
	version := in.Version("commit", versionWithLevel)
	flags := in.Byte()
	level := Level1
	if version == versionWithLevel {
		level = levelFromNumber(in, "commit", flags>>1)
	} else {
		in.RequireKnown(flags <= commitMirrored, "commit flag")
	}

	c := Commit{
		Level:    level,
		Prev:     codec.ReadPosition[Epoch](in),
		End:      codec.ReadPosition[Epoch](in),
		Time:     int64(in.Uint64()),
		Node:     NodeID(in.Uint32()),
		Mirrored: flags&commitMirrored != 0,
	}
	in.Require(c.End.Seq >= c.Prev.Seq, "a commit that ends before it begins")
	return c
}

// ParseCommit reads what Append wrote.
func ParseCommit(record []byte) (Commit, error) {
	in := codec.NewReader(record)
	c := readHeader(&in)

	// The count is checked before it is used, so that damaged bytes cannot cause a huge allocation.
	count := c.End.Seq - c.Prev.Seq
	in.Require(count <= uint64(in.Len()/minChangeSize), "a commit that lacks changes")
	if in.Err() != nil {
		return Commit{}, in.Err()
	}

	c.Changes = make([]Change, count)
	for i := range c.Changes {
		change := &c.Changes[i]
		change.Seq = c.Prev.Seq + uint64(i) + 1
		change.read(&in)
	}
	return c, in.Done()
}
