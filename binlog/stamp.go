package binlog

import (
	"cmp"
	"encoding/binary"
	"fmt"
)

// NodeID names a node. It is random, and never 0: stamps that every node must
// arrive at alike (imports, expiry on mirrors) have node 0.
type NodeID uint32

// String returns the id as 8 hexadecimal digits.
func (n NodeID) String() string { return fmt.Sprintf("%08x", uint32(n)) }

// MarshalText returns the form that String gives.
func (n NodeID) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText reads the form that String gives.
func (n *NodeID) UnmarshalText(text []byte) error { return parseID(n, text, 32) }

// Stamp orders the writes to a row: a hybrid logical clock, then a node. The
// zero Stamp is the lowest.
type Stamp struct {
	// Time is Unix nanoseconds, or just above the last stamp that the node saw
	// if that is later.
	Time int64
	Node NodeID
}

const stampSize = 12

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
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, uint64(s.Time)), uint32(s.Node))
}
