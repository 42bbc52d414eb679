package binlog

import (
	"encoding/binary"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// Change is one write to one row. It carries the row's whole new state, so
// applying it twice is harmless.
type Change struct {
	// Seq numbers the change. It is not encoded: ParseCommit derives it from the commit.
	Seq uint64
	// Op is the kind of write.
	Op Op
	// Row is the row after the write. If it does not exist, the write deleted it.
	Row Row
	// Origin is the node where a change from a mirror's peer was first made. It is 0 for
	// a change that the commit's own node made.
	Origin NodeID
	// Replaced is, in a mirrored dataset, the stamp of the value that the change
	// overwrote. A peer that holds a later value has found a conflict.
	Replaced Stamp
	// Added says that the store had neither a row nor a tombstone at this key before.
	// It is never set for a plain key, which is written without being read first.
	Added bool
}

// The first byte of an encoded change holds its Op and these flags.
const (
	changeHasOrigin   = 0x80
	changeHasReplaced = 0x40
	changeAdded       = 0x20
	changeOpMask      = 0x1f
)

// minChangeSize is the size of the shortest change. That has one byte each for its Op,
// the length of its key, its key, the length of its state and its row's flags, and a stamp.
const minChangeSize = 5 + stampSize

// Append appends the change in the form that it has in a commit.
func (c Change) Append(dst []byte) []byte {
	flagsAt := len(dst)
	dst = append(dst, byte(c.Op))
	if c.Added {
		dst[flagsAt] |= changeAdded
	}
	if c.Origin != 0 {
		dst[flagsAt] |= changeHasOrigin
		dst = binary.BigEndian.AppendUint32(dst, uint32(c.Origin))
	}
	if c.Replaced != (Stamp{}) {
		dst[flagsAt] |= changeHasReplaced
		dst = c.Replaced.append(dst)
	}
	return c.Row.Append(dst)
}

// read reads what Append wrote into a change that is zero but for its Seq.
func (c *Change) read(in *codec.Reader) {
	flags := in.Byte()
	c.Op = Op(flags & changeOpMask)
	c.Added = flags&changeAdded != 0
	in.RequireKnown(c.Op.valid(), "operation")

	if flags&changeHasOrigin != 0 {
		c.Origin = NodeID(in.Uint32())
	}
	if flags&changeHasReplaced != 0 {
		c.Replaced = readStamp(in)
	}
	c.Row = readRow(in)
}
