package binlog

import (
	"fmt"
	"slices"
	"strconv"
)

// DatasetID names a body of data. A new store draws one at random, and its
// replicas inherit it.
type DatasetID uint64

// String returns the id as 16 hexadecimal digits.
func (d DatasetID) String() string { return fmt.Sprintf("%016x", uint64(d)) }

// MarshalText returns the form that String gives.
func (d DatasetID) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads the form that String gives.
func (d *DatasetID) UnmarshalText(text []byte) error { return parseID(d, text, 64) }

// Epoch names one node's unbroken time as the writer of a dataset. It is drawn
// at random whenever a node begins to lead, so epochs have no order.
type Epoch uint64

// String returns the epoch as 16 hexadecimal digits.
func (e Epoch) String() string { return fmt.Sprintf("%016x", uint64(e)) }

// MarshalText returns the form that String gives.
func (e Epoch) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText reads the form that String gives.
func (e *Epoch) UnmarshalText(text []byte) error { return parseID(e, text, 64) }

// Edition tells apart two stores that may hold different rows at one position, as
// a relay does before and after a repair. It is 0 until something like that has
// happened, and then random.
type Edition uint64

func parseID[T ~uint32 | ~uint64](id *T, text []byte, bits int) error {
	n, err := strconv.ParseUint(string(text), 16, bits)
	*id = T(n)
	return err
}

// Position is a point between two commits. Seq counts changes and runs on
// across epochs, but a store that was rolled back uses the same numbers again:
// two positions are the same point only if they are equal as a whole.
type Position struct {
	Epoch Epoch  `json:"epoch"`
	Seq   uint64 `json:"seq"`
}

// String returns "epoch:seq".
func (p Position) String() string { return fmt.Sprintf("%s:%d", p.Epoch, p.Seq) }

// History is a store's epochs, oldest first, each with the seq at which it
// began. It outlives the trimmed log.
type History []Position

// maxHistory bounds a History. A position older than that counts as foreign.
const maxHistory = 1024

// Extend returns h with an epoch that begins at start. It leaves h as it is.
func (h History) Extend(start Position) History {
	return append(slices.Clone(h[max(0, len(h)+1-maxHistory):]), start)
}

// Contains reports whether a store with this history, now at head, has been
// at p.
func (h History) Contains(p, head Position) bool {
	last := head.Seq
	for _, start := range slices.Backward(h) {
		if start.Epoch == p.Epoch {
			return start.Seq <= p.Seq && p.Seq <= last
		}
		last = start.Seq
	}
	return false
}

// Fork returns the last position that a store with this history, now at head,
// shares with another one. It returns false if they share none.
func (h History) Fork(head Position, other History, otherHead Position) (Position, bool) {
	last := head.Seq
	for _, start := range slices.Backward(h) {
		if i := slices.Index(other, start); i >= 0 {
			otherLast := otherHead.Seq
			if i+1 < len(other) {
				otherLast = other[i+1].Seq
			}
			return Position{start.Epoch, min(last, otherLast)}, true
		}
		last = start.Seq
	}
	return Position{}, false
}
