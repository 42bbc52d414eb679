package binlog

import (
	"fmt"
	"strconv"
)

// This file has the ids that together say which data a store holds.

// DatasetID names a body of data. A new store draws one at random, and its
// replicas inherit it.
type DatasetID uint64

// String returns the id as 16 hexadecimal digits.
func (d DatasetID) String() string { return fmt.Sprintf("%016x", uint64(d)) }

// MarshalText returns the form that String gives.
func (d DatasetID) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads the form that String gives.
func (d *DatasetID) UnmarshalText(text []byte) error { return parseID(d, text, 64) }

// Epoch names one uninterrupted period in which a node is the writer of a dataset. It is
// drawn at random whenever a node begins to lead, so epochs have no order.
type Epoch uint64

// String returns the epoch as 16 hexadecimal digits.
func (e Epoch) String() string { return fmt.Sprintf("%016x", uint64(e)) }

// MarshalText returns the form that String gives.
func (e Epoch) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText reads the form that String gives.
func (e *Epoch) UnmarshalText(text []byte) error { return parseID(e, text, 64) }

// Edition tells apart two stores that may hold different rows at the same position, as
// a relay does before and after a repair. It is 0 until rows have been changed outside
// the log in such a way, and each such change draws a new one at random.
type Edition uint64

// parseID reads an id of so many bits from hexadecimal digits.
func parseID[T ~uint32 | ~uint64](id *T, text []byte, bits int) error {
	n, err := strconv.ParseUint(string(text), 16, bits)
	*id = T(n)
	return err
}

// Position is a point between two commits. Seq counts changes, and continues across
// epochs. But a store that was rolled back uses the same numbers again, so two positions
// are the same point only if both their Epoch and their Seq are equal.
type Position struct {
	Epoch Epoch  `json:"epoch"`
	Seq   uint64 `json:"seq"`
}

// String returns "epoch:seq".
func (p Position) String() string { return fmt.Sprintf("%s:%d", p.Epoch, p.Seq) }
