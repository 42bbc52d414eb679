package binlog

import "slices"

// History lists a store's epochs, oldest first, each with the seq at which it began. An
// epoch ends at the seq where the next begins. The history tells whether a position is on
// the store's own branch, even after the log has been trimmed.
type History []Position

// maxHistory bounds the epochs in a History. A position in an older epoch counts as one
// that the store has never been at.
const maxHistory = 1024

// Extend returns a copy of h with one more epoch, which begins at start.
func (h History) Extend(start Position) History {
	excess := max(0, len(h)+1-maxHistory)
	return append(slices.Clone(h[excess:]), start)
}

// Contains reports whether a store with this history, now at head, has been at p.
func (h History) Contains(p, head Position) bool {
	endSeq := head.Seq
	for _, start := range slices.Backward(h) {
		if start.Epoch == p.Epoch {
			return start.Seq <= p.Seq && p.Seq <= endSeq
		}
		endSeq = start.Seq
	}
	return false
}

// Fork returns the last position that a store with this history, now at head, shares
// with a store that has the history other and is at otherHead. It returns false if they
// share none.
func (h History) Fork(head Position, other History, otherHead Position) (Position, bool) {
	endSeq := head.Seq
	for _, start := range slices.Backward(h) {
		if i := slices.Index(other, start); i >= 0 {
			otherEndSeq := otherHead.Seq
			if i+1 < len(other) {
				otherEndSeq = other[i+1].Seq
			}
			return Position{Epoch: start.Epoch, Seq: min(endSeq, otherEndSeq)}, true
		}
		endSeq = start.Seq
	}
	return Position{}, false
}
