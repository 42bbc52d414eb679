package sidecar

import (
	"cmp"
	"math"
	"slices"
)

// votes is how many readings, at different places in the log, must agree on a
// bound that holds only if SSDB's max_seq was up to date.
const votes = 4

// bounds are the least and the most that a number can be.
type bounds struct{ least, most int64 }

// A sizer works out the size that a queue had at one place in SSDB's log.
//
// SSDB cannot tell a size and a log position in one answer, so each reading of
// a busy queue only bounds the size. The bounds of many readings close in.
type sizeEstimator struct {
	sure             bounds
	floors, ceilings []int64 // the narrowest likely bounds, narrowest first
	last             seqWindow
}

func newSizer() sizeEstimator { return sizeEstimator{sure: bounds{0, math.MaxInt64}} }

// add takes a reading's sure bounds, and the likely ones within them.
func (s *sizeEstimator) add(at seqWindow, sure, likely bounds) {
	s.sure = bounds{max(s.sure.least, sure.least), min(s.sure.most, sure.most)}
	if at.to != s.last.to {
		s.floors, s.ceilings, s.last = append(s.floors, likely.least), append(s.ceilings, likely.most), at
		slices.SortFunc(s.floors, func(a, b int64) int { return cmp.Compare(b, a) })
		slices.Sort(s.ceilings)
		n := min(len(s.floors), votes)
		s.floors = s.floors[:n]
		s.ceilings = s.ceilings[:n]
	}
}

// bounds returns what the readings leave open. Least is above most if they
// contradict each other.
func (s *sizeEstimator) bounds() bounds {
	if len(s.floors) < votes || s.sure.least == s.sure.most {
		return s.sure
	}
	return bounds{max(s.sure.least, s.floors[votes-1]), min(s.sure.most, s.ceilings[votes-1])}
}
