package sidecar

import (
	"sort"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

// This file models a queue as a range of indexes that pushes and pops change. With
// it, a queueProbe works out where a queue's ends were when SSDB answered a read.

// maxIndex is above every index of an item, and leaves room to add 1 without overflow.
const maxIndex = 1<<63 - 2

// An indexRange is the indexes from first to last, both included. It is empty if
// last is below first.
type indexRange struct{ first, last int64 }

func (r indexRange) len() int64 { return max(r.last-r.first+1, 0) }

func (r indexRange) contains(index int64) bool { return r.first <= index && index <= r.last }

func (r indexRange) intersect(other indexRange) indexRange {
	return indexRange{max(r.first, other.first), min(r.last, other.last)}
}

// allows reports whether SSDB could have done op on a queue with these indexes.
func (r indexRange) allows(op queueOp) bool {
	switch op.command {
	case format.QPushBack:
		return r.len() == 0 || op.index == r.last+1
	case format.QPushFront:
		return r.len() == 0 || op.index == r.first-1
	case format.QSet:
		return r.contains(op.index)
	}
	// A pop needs an item to remove.
	return r.len() > 0
}

// subtractRange returns the parts of ranges that lie outside removed.
func subtractRange(ranges []indexRange, removed indexRange) (rest []indexRange) {
	if removed.len() == 0 {
		return ranges
	}
	for _, r := range ranges {
		if below := (indexRange{r.first, min(r.last, removed.first-1)}); below.len() > 0 {
			rest = append(rest, below)
		}
		if above := (indexRange{max(r.first, removed.last+1), r.last}); above.len() > 0 {
			rest = append(rest, above)
		}
	}
	return rest
}

// A queueEnd is the front or the back of a queue.
type queueEnd bool

const (
	frontEnd queueEnd = false
	backEnd  queueEnd = true
)

// inward returns the step in index from this end towards the middle of the queue.
func (e queueEnd) inward() int64 {
	if e == backEnd {
		return -1
	}
	return 1
}

// A queueOp is a push, pop or qset from SSDB's log, without its value.
type queueOp struct {
	seq uint64
	// index is that of the item written. SSDB's record of a pop has none.
	index   int64
	command format.Command
}

func (op queueOp) isPush() bool {
	return op.command == format.QPushBack || op.command == format.QPushFront
}

// moves reports whether op pushes or pops at the given end.
func (op queueOp) moves(end queueEnd) bool {
	if end == backEnd {
		return op.command == format.QPushBack || op.command == format.QPopBack
	}
	return op.command == format.QPushFront || op.command == format.QPopFront
}

// A queueState is a queue's size, and the index of one of its ends.
//
// It is not kept as an indexRange, because the two facts are learned separately. The
// record of a push gives the index of one end outright, and that index stays right
// even while our idea of the size is wrong.
type queueState struct {
	size int64
	// index is that of the item at the given end.
	index int64
	end   queueEnd
}

func (s queueState) indexes() indexRange {
	if s.end == backEnd {
		return indexRange{s.index - s.size + 1, s.index}
	}
	return indexRange{s.index, s.index + s.size - 1}
}

// after returns the state that follows from op.
func (s queueState) after(op queueOp) queueState {
	switch {
	case op.command == format.QPushBack:
		return queueState{size: s.size + 1, index: op.index, end: backEnd}
	case op.command == format.QPushFront:
		return queueState{size: s.size + 1, index: op.index, end: frontEnd}
	case op.command.IsPop():
		s.size--
		if op.moves(s.end) {
			s.index += s.end.inward()
		}
	}
	return s
}

// A seqWindow is SSDB's max_seq before and after a read, which saw the data as of
// some seq in between.
type seqWindow struct{ from, to uint64 }

// latest returns the last seq whose write the read can have seen. That is one more
// than to, because SSDB raises max_seq only just after a write becomes visible.
func (w seqWindow) latest() uint64 { return w.to + 1 }

// A queueHistory is what happened to a queue during one round of reads.
type queueHistory struct {
	ops []queueOp
	// states[i] is the state after the first i ops, so there is one more state than ops.
	states []queueState
}

func newHistory(start queueState, ops []queueOp) queueHistory {
	states := make([]queueState, len(ops)+1)
	states[0] = start
	for i, op := range ops {
		states[i+1] = states[i].after(op)
	}
	return queueHistory{ops: ops, states: states}
}

// opsThrough returns the number of ops up to and including seq.
func (h queueHistory) opsThrough(seq uint64) int {
	return sort.Search(len(h.ops), func(i int) bool { return h.ops[i].seq > seq })
}

// statesBetween returns every state that the queue had from one seq to another. There
// is always at least one.
func (h queueHistory) statesBetween(from, to uint64) []queueState {
	first := h.opsThrough(from)
	last := h.opsThrough(max(from, to))
	return h.states[first : last+1]
}

func (h queueHistory) finalState() queueState { return h.states[len(h.ops)] }

// overwritten returns the indexes of the items that a qset has changed.
func (h queueHistory) overwritten() map[int64]bool {
	indexes := map[int64]bool{}
	for _, op := range h.ops {
		if op.command == format.QSet {
			indexes[op.index] = true
		}
	}
	return indexes
}
