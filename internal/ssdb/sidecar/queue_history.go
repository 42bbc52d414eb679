package sidecar

import (
	"sort"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

// maxIndex is above every index, with room to add one.
const maxIndex = 1<<63 - 2

// A span is the indexes of a queue from first to last.
type indexRange struct{ first, last int64 }

func (s indexRange) len() int64                { return max(s.last-s.first+1, 0) }
func (s indexRange) contains(index int64) bool { return s.first <= index && index <= s.last }
func (s indexRange) intersect(o indexRange) indexRange {
	return indexRange{max(s.first, o.first), min(s.last, o.last)}
}

// without returns the parts of spans that lie outside cut.
func without(spans []indexRange, cut indexRange) (rest []indexRange) {
	if cut.len() == 0 {
		return spans
	}
	for _, s := range spans {
		for _, part := range []indexRange{{s.first, min(s.last, cut.first-1)}, {max(s.first, cut.last+1), s.last}} {
			if part.len() > 0 {
				rest = append(rest, part)
			}
		}
	}
	return rest
}

// A move is one record about a queue. A pop has no index.
type queueOp struct {
	seq     uint64
	index   int64
	command format.Command
}

func (m queueOp) isPush() bool {
	return m.command == format.QPushBack || m.command == format.QPushFront
}

// at reports whether m moves the back, or else the front.
func (m queueOp) at(back bool) bool {
	if back {
		return m.command == format.QPushBack || m.command == format.QPopBack
	}
	return m.command == format.QPushFront || m.command == format.QPopFront
}

// A shape is a queue's size and the index of one of its ends. A push tells that
// index outright, so the two can be learnt, and be wrong, apart.
type queueState struct {
	size, index int64
	back        bool
}

func (s queueState) span() indexRange {
	if s.back {
		return indexRange{s.index - s.size + 1, s.index}
	}
	return indexRange{s.index, s.index + s.size - 1}
}

func (s queueState) after(m queueOp) queueState {
	switch {
	case m.isPush():
		return queueState{s.size + 1, m.index, m.at(true)}
	case m.command.IsPop():
		s.size--
		if m.at(s.back) {
			s.index += inward(s.back)
		}
	}
	return s
}

// inward is the step from an end towards the middle.
func inward(back bool) int64 {
	if back {
		return -1
	}
	return 1
}

// fits reports whether SSDB could have made m on a queue that holds s.
func (s indexRange) fits(m queueOp) bool {
	switch m.command {
	case format.QPushBack:
		return s.len() == 0 || m.index == s.last+1
	case format.QPushFront:
		return s.len() == 0 || m.index == s.first-1
	case format.QSet:
		return s.contains(m.index)
	}
	return s.len() > 0
}

// A window is SSDB's max_seq before and after a read. SSDB raises max_seq just
// after a write shows, so the read may also have seen the record after to.
type seqWindow struct{ from, to uint64 }

// A timeline is a queue's moves during one round of reads. shapes[i] is the
// queue after the first i of them.
type queueHistory struct {
	moves  []queueOp
	shapes []queueState
}

func newTimeline(start queueState, moves []queueOp) queueHistory {
	t := queueHistory{moves, append(make([]queueState, 0, len(moves)+1), start)}
	for i, m := range moves {
		t.shapes = append(t.shapes, t.shapes[i].after(m))
	}
	return t
}

// through counts the moves up to seq.
func (t queueHistory) through(seq uint64) int {
	return sort.Search(len(t.moves), func(i int) bool { return t.moves[i].seq > seq })
}

// during returns every shape that the queue had from one seq to another.
func (t queueHistory) during(from, to uint64) []queueState {
	return t.shapes[t.through(from) : t.through(max(from, to))+1]
}

func (t queueHistory) end() queueState { return t.shapes[len(t.moves)] }
