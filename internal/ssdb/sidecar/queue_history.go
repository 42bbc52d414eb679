package sidecar

import (
	"sort"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

// maxIndex is above every index, with room to add one.
const maxIndex = 1<<63 - 2

// A span is the indexes of a queue from first to last.
type span struct{ first, last int64 }

func (s span) len() int64           { return max(s.last-s.first+1, 0) }
func (s span) has(index int64) bool { return s.first <= index && index <= s.last }
func (s span) and(o span) span      { return span{max(s.first, o.first), min(s.last, o.last)} }

// without returns the parts of spans that lie outside cut.
func without(spans []span, cut span) (rest []span) {
	if cut.len() == 0 {
		return spans
	}
	for _, s := range spans {
		for _, part := range []span{{s.first, min(s.last, cut.first-1)}, {max(s.first, cut.last+1), s.last}} {
			if part.len() > 0 {
				rest = append(rest, part)
			}
		}
	}
	return rest
}

// A move is one record about a queue. A pop has no index.
type move struct {
	seq     uint64
	index   int64
	command format.Command
}

func (m move) isPush() bool {
	return m.command == format.QPushBack || m.command == format.QPushFront
}

// at reports whether m moves the back, or else the front.
func (m move) at(back bool) bool {
	if back {
		return m.command == format.QPushBack || m.command == format.QPopBack
	}
	return m.command == format.QPushFront || m.command == format.QPopFront
}

// A shape is a queue's size and the index of one of its ends. A push tells that
// index outright, so the two can be learnt, and be wrong, apart.
type shape struct {
	size, index int64
	back        bool
}

func (s shape) span() span {
	if s.back {
		return span{s.index - s.size + 1, s.index}
	}
	return span{s.index, s.index + s.size - 1}
}

func (s shape) after(m move) shape {
	switch {
	case m.isPush():
		return shape{s.size + 1, m.index, m.at(true)}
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
func (s span) fits(m move) bool {
	switch m.command {
	case format.QPushBack:
		return s.len() == 0 || m.index == s.last+1
	case format.QPushFront:
		return s.len() == 0 || m.index == s.first-1
	case format.QSet:
		return s.has(m.index)
	}
	return s.len() > 0
}

// A window is SSDB's max_seq before and after a read. SSDB raises max_seq just
// after a write shows, so the read may also have seen the record after to.
type window struct{ from, to uint64 }

// A timeline is a queue's moves during one round of reads. shapes[i] is the
// queue after the first i of them.
type timeline struct {
	moves  []move
	shapes []shape
}

func newTimeline(start shape, moves []move) timeline {
	t := timeline{moves, append(make([]shape, 0, len(moves)+1), start)}
	for i, m := range moves {
		t.shapes = append(t.shapes, t.shapes[i].after(m))
	}
	return t
}

// through counts the moves up to seq.
func (t timeline) through(seq uint64) int {
	return sort.Search(len(t.moves), func(i int) bool { return t.moves[i].seq > seq })
}

// during returns every shape that the queue had from one seq to another.
func (t timeline) during(from, to uint64) []shape {
	return t.shapes[t.through(from) : t.through(max(from, to))+1]
}

func (t timeline) end() shape { return t.shapes[len(t.moves)] }
