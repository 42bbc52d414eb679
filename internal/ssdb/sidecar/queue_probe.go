package sidecar

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

const (
	// edgeItems are read to find where in our copy a queue begins or ends.
	edgeItems  = 64
	roundPages = 16
	// maxStalls rounds without progress end a probe that has seen a fault.
	maxStalls = 10
)

// errCopyAgain says that ordinary reads cannot mend the copy.
var errCopyAgain = errors.New("only a new COPY can mend it")

func errUnplaced(name string) error {
	return fmt.Errorf("cannot tell which item of queue %q a qset means: %w", name, errCopyAgain)
}

// itemReader calls each with our items in a span, in order, until it says no.
type itemReader func(within indexRange, each func(index int64, value []byte) bool) error

// A read asks SSDB for a queue's size or, if count is above 0, for that many
// items from offset, which counts from the back when negative.
type queueRead struct {
	offset, count int64

	at    seqWindow
	size  int64
	items []string
}

// A probe holds one queue against SSDB's while both keep changing. It does no
// I/O. Each round it plans reads, and then judges their answers by the moves
// that the stream brought meanwhile. It learns the size first, then where the
// ends are, and then compares the items.
//
// A probe that mends relies on pops being held back, so that our copy has every
// item that SSDB has, and more.
type queueProbe struct {
	name  string
	mends bool
	moves []queueOp // since shape
	// shape starts as ours. Its size is off by a constant until sized.
	shape   queueState
	ourSize int64
	sizer   sizeEstimator
	rounds  int

	inspection integrityCheck
	// inspected counts the moves that a sweep has had, and the probe has not.
	inspected int

	sized  bool
	known  bool // shape.index is SSDB's, not just ours
	placed bool
	core   indexRange   // the items that have stayed since placed
	todo   []indexRange // those of them still to compare

	fromBack bool
	stalls   int
	mismatch bool

	// pushed says that a push has shown the items' indexes in SSDB, and guessed
	// that nothing has.
	pushed, guessed bool
	// wrong counts the items found to differ; fixes has them if the probe mends.
	wrong int64
	fixes map[int64]string
}

// newProbe starts from our copy, which has size items within ends.
func newProbe(name string, ends indexRange, size int64, mends bool) *queueProbe {
	p := &queueProbe{name: name, mends: mends, shape: queueState{size: size, index: ends.first}, ourSize: size, sizer: newSizer()}
	if size != ends.len() {
		p.ourSize = -1
		p.shape.size = -1
	}
	p.inspection = integrityCheck{size: max(size, 0), sweeping: p.ourSize < 0}
	return p
}

func (p *queueProbe) done() bool { return p.placed && len(p.todo) == 0 }

// plan returns the next round's reads, with at most width items in each.
func (p *queueProbe) plan(width int64) (reads []*queueRead) {
	switch {
	case p.inspection.sweeping:
		return nil
	case p.rounds == 0:
		return []*queueRead{{}, {count: width}}
	case !p.sized:
		for range 4 << min(p.rounds, 6) {
			reads = append(reads, &queueRead{})
		}
		fallthrough
	case !p.placed:
		n := max(min(edgeItems, width, p.sizeAtLeast()), 1)
		return append(reads, &queueRead{count: n}, &queueRead{offset: -n, count: n})
	}
	// The ends move on before the reads arrive, so aim wider after each miss.
	whole := p.shape.span()
	margin := width / 8 << min(p.stalls, 8)
	fromBack := p.fromBack != (p.stalls%2 == 1)
	for _, s := range p.todo {
		s = whole.intersect(indexRange{s.first - margin, s.last + margin})
		for at := s.first; at <= s.last && len(reads) < roundPages<<min(p.stalls/2, 2); at += width - width/8 {
			r := &queueRead{offset: at - whole.first, count: min(width, whole.last-at+1)}
			if fromBack && r.offset > 0 {
				r.offset = at - whole.last - 1
			}
			reads = append(reads, r)
		}
	}
	return reads
}

func (p *queueProbe) sizeAtLeast() int64 {
	if p.sized {
		return p.shape.size
	}
	return p.shape.size - p.ourSize + p.sizer.bounds().least
}

// inspect has the inspection judge a round's answers.
func (p *queueProbe) inspect(reads []*queueRead) error {
	moves := p.moves[p.inspected:]
	p.inspected = len(p.moves)
	return p.inspection.judge(reads, moves)
}

// judge takes the answers. The moves must reach past every read's window.
func (p *queueProbe) judge(reads []*queueRead, ours itemReader) error {
	p.rounds++
	p.inspected = 0
	if !p.sized {
		p.judgeSize(reads)
	}
	if p.sized && !p.placed {
		if err := p.place(reads, ours); err != nil {
			return err
		}
	}
	t := newTimeline(p.shape, p.moves)
	p.shape = t.end()
	p.moves = nil
	balance := 0
	for i, m := range t.moves {
		if m.isPush() {
			p.known = true
			p.pushed = true
			p.guessed = false
		}
		if p.placed && !t.shapes[i].span().fits(m) {
			if !p.mends {
				p.wrong++
			} else if p.placed = false; !m.isPush() {
				return fmt.Errorf("queue %q does not fit SSDB's log: %w", p.name, errCopyAgain)
			}
		}
		p.core = p.core.intersect(t.shapes[i+1].span())
		if m.at(false) {
			balance++
		} else if m.at(true) {
			balance--
		}
	}
	p.fromBack = balance > 0
	if !p.placed {
		return nil
	}
	return p.judgeItems(t, reads, ours)
}

func (p *queueProbe) judgeSize(reads []*queueRead) {
	t := newTimeline(p.shape, p.moves)
	implied := func(r *queueRead, to uint64) bounds {
		shapes := t.during(r.at.from, to)
		least := shapes[0].size
		most := shapes[0].size
		for _, s := range shapes {
			least, most = min(least, s.size), max(most, s.size)
		}
		return bounds{p.ourSize + r.size - most, p.ourSize + r.size - least}
	}
	for _, r := range reads {
		if r.count == 0 {
			p.sizer.add(r.at, implied(r, r.at.to+1), implied(r, r.at.to))
		}
	}
	switch b := p.sizer.bounds(); {
	case b.least > b.most:
		p.sizer = newSizer()
	case b.least <= p.ourSize && p.ourSize <= b.most:
		// To mend, the size must be certain. To verify, it must not be refuted.
		if p.sized = b.least == b.most && (p.rounds > 1 || len(p.moves) == 0) || !p.mends; p.sized {
			p.known = true
		}
	case p.rounds == 1:
		// A difference has to be seen twice.
	case !p.mends:
		p.wrong += max(b.least-p.ourSize, p.ourSize-b.most)
		p.sized = true
		p.placed = true
	case b.least == b.most:
		p.sized = true
		p.shape.size = p.shape.size + b.least - p.ourSize
	}
}

// place finds the index of an end, as it was before this round's moves.
func (p *queueProbe) place(reads []*queueRead, ours itemReader) error {
	if !p.known && p.shape.size > 0 {
		if slices.ContainsFunc(p.moves, queueOp.isPush) {
			return nil
		}
		t := newTimeline(p.shape, p.moves)
		i := slices.IndexFunc(reads, func(r *queueRead) bool {
			moved := func(m queueOp) bool { return m.at(r.offset < 0) }
			return len(r.items) > 0 && (r.offset >= 0 || int64(len(r.items)) == r.count) &&
				!slices.ContainsFunc(t.moves[t.through(r.at.from):t.through(r.at.to+1)], moved)
		})
		if i < 0 {
			return p.stall()
		}
		if err := p.locate(t, reads[i], ours); err != nil {
			return err
		}
	}
	p.placed, p.core, p.stalls = true, p.shape.span(), 0
	p.todo = []indexRange{p.core}
	return nil
}

// locate looks in our copy for the items that r read at an end that stood still.
func (p *queueProbe) locate(t queueHistory, r *queueRead, ours itemReader) error {
	// before is how many items stood before those, when the round began.
	var before int64
	for _, m := range t.moves[:t.through(r.at.from)] {
		if m.at(false) {
			before++
		}
	}
	n := int64(len(r.items))
	if r.offset < 0 {
		before += t.shapes[t.through(r.at.from)].size - n
	}
	// Runs of our indexes hold every item of SSDB's, so the queue lies within one.
	var matches, fronts []int64
	run := indexRange{0, -1}
	set := t.setIndexes()
	err := ours(indexRange{0, maxIndex}, func(index int64, value []byte) bool {
		if index != run.last+1 {
			run.first = index
			matches = nil
			fronts = slices.DeleteFunc(fronts, func(f int64) bool { return f+p.shape.size-1 > run.last })
		}
		run.last = index
		if index-before >= run.first {
			matches = append(matches, index)
		}
		matches = slices.DeleteFunc(matches, func(start int64) bool { return !set[index] && r.items[index-start] != string(value) })
		if len(matches) > 0 && matches[0] == index-n+1 {
			if len(fronts) < 2 {
				fronts = append(fronts, matches[0]-before)
			}
			matches = matches[1:]
		}
		return true
	})
	fronts = slices.DeleteFunc(fronts, func(f int64) bool { return f+p.shape.size-1 > run.last })
	p.guessed = len(fronts) != 1
	p.shape.back, p.shape.index = false, append(fronts, format.FirstIndex)[0]
	if err == nil && p.guessed && len(set) > 0 {
		return errUnplaced(p.name)
	}
	return err
}

func (t queueHistory) setIndexes() map[int64]bool {
	set := map[int64]bool{}
	for _, m := range t.moves {
		if m.command == format.QSet {
			set[m.index] = true
		}
	}
	return set
}

func (p *queueProbe) stall() error {
	switch p.stalls++; {
	case p.stalls < maxStalls:
	case p.mismatch:
		return fmt.Errorf("queue %q differs from SSDB's and never stands still: %w", p.name, errCopyAgain)
	case len(p.moves) == 0:
		return brokenQueue("SSDB cannot read all the items that it counts")
	}
	return nil
}
