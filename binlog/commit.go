package binlog

import (
	"encoding/binary"
	"fmt"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// Op says what a change was, in SSDB's words.
type Op byte

// The operations. Their numbers are stored and published.
const (
	OpSet Op = iota + 1
	OpDel
	OpHSet
	OpHDel
	OpZSet
	OpZDel
	OpQPushBack
	OpQPushFront
	OpQPopBack
	OpQPopFront
	OpQSet
	OpExpire
	OpPersist
)

var opNames = [...]string{"", "set", "del", "hset", "hdel", "zset", "zdel",
	"qpush_back", "qpush_front", "qpop_back", "qpop_front", "qset", "expire", "persist"}

func (o Op) valid() bool { return o > 0 && int(o) < len(opNames) }

// String returns the operation's name, such as "qpush_back".
func (o Op) String() string {
	if !o.valid() {
		return fmt.Sprintf("op(%d)", byte(o))
	}
	return opNames[o]
}

// Op returns the plain write or delete that leaves a row as r is.
func (r Row) Op() Op {
	write := OpSet
	del := OpDel
	switch r.Key.Type() {
	case Hash:
		write = OpHSet
		del = OpHDel
	case ZSet:
		write = OpZSet
		del = OpZDel
	case Queue:
		write = OpQPushBack
		del = OpQPopFront
	}
	if r.Exists() {
		return write
	}
	return del
}

// Change is one write to one row. It carries the row's whole new state, so
// applying it twice is harmless.
type Change struct {
	// Seq numbers the change. ParseCommit fills it in from the commit.
	Seq uint64
	Op  Op
	Row Row
	// Origin is the node where a mirrored change was first made, and 0 for a
	// change that the commit's own node made.
	Origin NodeID
	// Replaced is, in a mirrored dataset, the stamp of the value that the
	// change overwrote. A peer that holds a later one has a conflict.
	Replaced Stamp
	// Added says that the store had neither a row nor a tombstone at this key
	// before. It is never set for a plain key, which is written without a look.
	Added bool
}

const (
	changeOrigin   = 0x80
	changeReplaced = 0x40
	changeAdded    = 0x20
	changeOpMask   = 0x1f

	minChangeSize = 4 + 1 + stampSize
)

// Append appends the change as it stands in a commit.
func (c Change) Append(dst []byte) []byte {
	at := len(dst)
	dst = append(dst, byte(c.Op))
	if c.Added {
		dst[at] |= changeAdded
	}
	if c.Origin != 0 {
		dst[at] |= changeOrigin
		dst = binary.BigEndian.AppendUint32(dst, uint32(c.Origin))
	}
	if c.Replaced != (Stamp{}) {
		dst[at] |= changeReplaced
		dst = c.Replaced.append(dst)
	}
	return c.Row.Append(dst)
}

// MaxCommit is the most bytes in an encoded commit.
const MaxCommit = 256 << 20

// Commit is the changes that a node stored in one atomic write. It applies only
// to a store that is exactly at Prev, and leaves it at End. A commit without
// changes opens an epoch or, if End is Prev, only marks a position.
type Commit struct {
	Prev, End Position
	// Time is when it was made, in Unix nanoseconds on its node's clock.
	Time int64
	// Node made the commit.
	Node NodeID
	// Mirrored says that the dataset keeps tombstones and tallies.
	Mirrored bool
	Changes  []Change
	// Level is the dataset's level once the commit is applied.
	Level Level
}

// commitMirrored is the lowest bit of a commit's flags. In version 2 the other
// bits hold the number of the level, so both versions have headers of one length.
const commitMirrored = 1

// Append appends the commit, which must have all its changes.
func (c Commit) Append(dst []byte) []byte {
	dst = c.AppendHeader(dst)
	for i := range c.Changes {
		dst = c.Changes[i].Append(dst)
	}
	return dst
}

// AppendHeader appends all of the commit but its changes. A header's length
// never varies.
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
	count := c.End.Seq - c.Prev.Seq
	in.Require(count <= uint64(in.Len()/minChangeSize), "a commit that lacks changes")
	if in.Err() != nil {
		return Commit{}, in.Err()
	}
	c.Changes = make([]Change, count)
	for i := range c.Changes {
		change := &c.Changes[i]
		op := in.Byte()
		change.Seq, change.Op, change.Added = c.Prev.Seq+uint64(i)+1, Op(op&changeOpMask), op&changeAdded != 0
		in.RequireKnown(change.Op.valid(), "operation")
		if op&changeOrigin != 0 {
			change.Origin = NodeID(in.Uint32())
		}
		if op&changeReplaced != 0 {
			change.Replaced = readStamp(&in)
		}
		change.Row = readRow(&in)
	}
	return c, in.Done()
}
