package sidecar

import (
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

// This file has the second phase of a queueProbe, which finds the index of one end of
// SSDB's queue once its size is known.
//
// The record of a push gives that index outright. Without one, the probe reads the
// items at an end and searches our copy for them. Say our copy, with its pops
// withheld, has a b c d e at the indexes 10 to 14. If SSDB has three items and its
// first ones are b c, then its queue is at 11 to 13.

// ambiguousQSetError is the error for a qset on a queue whose indexes are a guess. A
// qset names its item by SSDB's index, so we cannot tell which of ours it means.
func ambiguousQSetError(name string) error {
	return fmt.Errorf("cannot tell which item of queue %q a qset means: %w", name, errCopyAgain)
}

// planEdgeReads returns a read of the first items of the queue, and one of the last.
func (p *queueProbe) planEdgeReads(pageSize int64) []*queueRead {
	// SSDB returns nothing if a negative offset lies before the front of the queue.
	count := min(edgeItems, pageSize, p.minSize())
	count = max(count, 1)
	return []*queueRead{{offset: 0, count: count}, {offset: -count, count: count}}
}

// locate finds the index of an end as it was before this round's operations, and
// then starts the comparison of the items. If this round's replies are not enough
// for that, it leaves p.located false.
func (p *queueProbe) locate(reads []*queueRead, readLocal itemReader) error {
	if !p.indexKnown && p.state.size > 0 {
		if slices.ContainsFunc(p.ops, queueOp.isPush) {
			// advance will take the index from the push, and the next round can use it.
			return nil
		}

		history := newHistory(p.state, p.ops)
		i := slices.IndexFunc(reads, func(read *queueRead) bool { return showsEnd(read, history) })
		if i < 0 {
			return p.stall()
		}
		if err := p.locateByItems(history, reads[i], readLocal); err != nil {
			return err
		}
	}

	p.located = true
	p.stalls = 0
	p.stable = p.state.indexes()
	p.pending = []indexRange{p.stable}
	return nil
}

// showsEnd reports whether a read has returned the items at an end of the queue, and
// that end did not move during the read's window.
func showsEnd(read *queueRead, history queueHistory) bool {
	if len(read.items) == 0 {
		return false
	}
	if read.origin() == backEnd && int64(len(read.items)) != read.count {
		// The reply stops short of the last item.
		return false
	}

	first := history.opsThrough(read.window.from)
	last := history.opsThrough(read.window.latest())
	return !slices.ContainsFunc(history.ops[first:last], func(op queueOp) bool { return op.moves(read.origin()) })
}

// locateByItems sets p.state's index from the position of the read's items in our
// copy. If they occur at several positions it takes the first, and if at none it takes
// the index of a new queue. Either is a guess. The history must hold no push.
func (p *queueProbe) locateByItems(history queueHistory, read *queueRead, readLocal itemReader) error {
	search := frontSearch{
		items:       read.items,
		itemsBefore: itemsBefore(read, history),
		queueSize:   p.state.size,
		overwritten: history.overwritten(),
		run:         indexRange{0, -1},
	}
	err := readLocal(indexRange{0, maxIndex}, search.visit)
	search.endRun()

	p.guessed = len(search.fronts) != 1
	p.state.end = frontEnd
	p.state.index = format.FirstIndex
	if len(search.fronts) > 0 {
		p.state.index = search.fronts[0]
	}

	if err == nil && p.guessed && len(search.overwritten) > 0 {
		return ambiguousQSetError(p.name)
	}
	return err
}

// itemsBefore returns how many items were in front of the read's items when the round
// began. The history must hold no push.
func itemsBefore(read *queueRead, history queueHistory) (count int64) {
	earlierOps := history.opsThrough(read.window.from)
	for _, op := range history.ops[:earlierOps] {
		if op.moves(frontEnd) {
			count++
		}
	}
	if read.origin() == backEnd {
		count += history.states[earlierOps].size - int64(len(read.items))
	}
	return count
}

// A frontSearch finds the indexes at which SSDB's queue can begin in our copy. It is
// given our items one by one, and looks for a sequence that was read from SSDB.
//
// Our copy may have gaps, so it consists of runs of consecutive indexes. It has all
// of SSDB's items, and those have no gap, so SSDB's queue must lie within one run.
type frontSearch struct {
	// items is the sequence to look for. In SSDB's queue, which has queueSize items,
	// itemsBefore others precede it.
	items                  []string
	itemsBefore, queueSize int64
	// overwritten has the indexes that a qset has changed during the round. SSDB may
	// have returned an older value for them, so they match anything.
	overwritten map[int64]bool

	// run is the run of indexes that ends at the last item visited.
	run indexRange
	// starts has the indexes from which our items have matched the sequence so far.
	starts []int64
	// fronts is the result. It has at most maxFronts entries.
	fronts []int64
}

// maxFronts is enough results to tell whether the first one is unique.
const maxFronts = 2

// visit takes our next item. It always asks for more.
func (s *frontSearch) visit(index int64, value []byte) bool {
	if index != s.run.last+1 {
		s.endRun()
		s.run.first = index
	}
	s.run.last = index

	// The sequence can start here only if the run has room for the items before it.
	if index-s.itemsBefore >= s.run.first {
		s.starts = append(s.starts, index)
	}
	if !s.overwritten[index] {
		s.starts = slices.DeleteFunc(s.starts, func(start int64) bool { return s.items[index-start] != string(value) })
	}

	fullMatch := len(s.starts) > 0 && index-s.starts[0]+1 == int64(len(s.items))
	if fullMatch {
		if len(s.fronts) < maxFronts {
			s.fronts = append(s.fronts, s.starts[0]-s.itemsBefore)
		}
		s.starts = s.starts[1:]
	}
	return true
}

// endRun drops the partial matches, and each result for which the queue would reach
// past the end of the run.
func (s *frontSearch) endRun() {
	s.starts = nil
	s.fronts = slices.DeleteFunc(s.fronts, func(front int64) bool { return front+s.queueSize-1 > s.run.last })
}
