package binlog

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// NodeID names a node. It is random, and never 0. Node 0 is for the stamps that every
// node must compute alike: those of imported rows, and of keys that expire on mirrors.
type NodeID uint32

// String returns the id as 8 hexadecimal digits.
func (n NodeID) String() string { return fmt.Sprintf("%08x", uint32(n)) }

// MarshalText returns the form that String gives.
func (n NodeID) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText reads the form that String gives.
func (n *NodeID) UnmarshalText(text []byte) error { return parseID(n, text, 32) }

// Stamp orders the writes to a row, so that mirrors agree on which came last. Stamps
// compare by Time, which is a hybrid logical clock, and then by Node. The zero Stamp is
// the lowest.
type Stamp struct {
	// Time is the node's clock in Unix nanoseconds. If the node has seen a later stamp,
	// it is just above that one instead.
	Time int64
	// Node is the node that made the write.
	Node NodeID
}

// stampSize is the size of an encoded stamp.
const stampSize = 8 + 4

// Compare returns -1, 0 or 1 as s is before, equal to or after other.
func (s Stamp) Compare(other Stamp) int {
	if s.Time != other.Time {
		return cmp.Compare(s.Time, other.Time)
	}
	return cmp.Compare(s.Node, other.Node)
}

// After reports whether s is the higher stamp.
func (s Stamp) After(other Stamp) bool { return s.Compare(other) > 0 }

func (s Stamp) append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(s.Time))
	return binary.BigEndian.AppendUint32(dst, uint32(s.Node))
}

func readStamp(in *codec.Reader) Stamp {
	return Stamp{Time: int64(in.Uint64()), Node: NodeID(in.Uint32())}
}
