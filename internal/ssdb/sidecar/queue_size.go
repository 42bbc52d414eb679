package sidecar

import (
	"cmp"
	"math"
	"slices"
)

// This file has the first phase of a queueProbe, which finds the size that SSDB's
// queue had at the point in the log where the probe began.
//
// SSDB cannot give a size and a log position in one reply, so a reading of a busy
// queue only bounds that size. Say qsize answers 10, and its window starts where the
// probe began and holds two pushes. The reading came before, between or after them,
// so the size at the start was 10, 9 or 8. Many such readings narrow the bounds to
// one number.

const (
	// A round has baseSizeReads readings of the size, doubled for each earlier round, up
	// to maxSizeReadDoublings times.
	baseSizeReads        = 4
	maxSizeReadDoublings = 6
	// requiredReadings is how many readings, at different points in the log, must
	// support a likely bound before it is used.
	requiredReadings = 4
)

func (p *queueProbe) planSizeReads() (reads []*queueRead) {
	for range baseSizeReads << min(p.rounds, maxSizeReadDoublings) {
		reads = append(reads, newSizeRead())
	}
	return reads
}

// minSize returns the least that the size of SSDB's queue can be in p.state.
func (p *queueProbe) minSize() int64 {
	if p.sizeKnown {
		return p.state.size
	}
	growth := p.state.size - p.initialSize
	return p.estimator.bounds().least + growth
}

// evaluateSize adds a round's readings to the estimate, and ends the phase if that
// has become good enough.
func (p *queueProbe) evaluateSize(reads []*queueRead) {
	history := newHistory(p.state, p.ops)
	for _, read := range reads {
		if !read.isSize() {
			continue
		}
		window := read.window
		certain := p.impliedBounds(read.size, history.statesBetween(window.from, window.latest()))
		likely := p.impliedBounds(read.size, history.statesBetween(window.from, window.to))
		p.estimator.add(window, certain, likely)
	}

	bounds := p.estimator.bounds()
	exact := bounds.least == bounds.most
	switch {
	case bounds.least > bounds.most:
		// The readings contradict each other, so start over.
		p.estimator = newSizeEstimator()

	case bounds.least <= p.initialSize && p.initialSize <= bounds.most:
		// Our size may be right. That is enough for a probe that only compares. One that
		// repairs must be sure, and does not trust the first round on a busy queue.
		sure := exact && (p.rounds > 1 || len(p.ops) == 0)
		if sure || !p.repairs {
			// Our ends count as SSDB's too. For a repair that is certain, since our copy
			// has all of SSDB's items, and now turns out to have no others.
			p.sizeKnown = true
			p.indexKnown = true
		}

	case p.rounds == 1:
		// Our size seems wrong, but a second round has to confirm that.

	case !p.repairs:
		// The queue differs, which is all that this probe has to find out. With nothing
		// pending, it is done.
		p.wrongItems += max(bounds.least-p.initialSize, p.initialSize-bounds.most)
		p.sizeKnown = true
		p.located = true

	case exact:
		p.sizeKnown = true
		p.state.size += bounds.least - p.initialSize
	}
}

// impliedBounds returns the bounds on SSDB's size at the start of the probe, given
// that it had remoteSize items in one of these states. The sizes in the states are
// off by a constant, but they tell by how much the queue had grown since the start.
func (p *queueProbe) impliedBounds(remoteSize int64, states []queueState) sizeBounds {
	smallest := states[0].size
	largest := states[0].size
	for _, s := range states {
		smallest = min(smallest, s.size)
		largest = max(largest, s.size)
	}

	leastGrowth := smallest - p.initialSize
	mostGrowth := largest - p.initialSize
	return sizeBounds{least: remoteSize - mostGrowth, most: remoteSize - leastGrowth}
}

// sizeBounds are the least and the most that a size can be.
type sizeBounds struct{ least, most int64 }

// A sizeEstimator combines the bounds that many readings put on one size.
//
// Each reading gives two pairs of bounds. The certain pair allows for a max_seq that
// lags one write behind the data. The likely pair assumes that it does not, which is
// nearly always so. On a queue that is never idle, the certain bounds alone may never
// meet, so a likely bound is used too once several readings support it.
type sizeEstimator struct {
	certain sizeBounds
	// likelyLeast and likelyMost have the requiredReadings tightest likely bounds,
	// tightest first. Each reading that is listed supports all the bounds after its own.
	likelyLeast, likelyMost []int64
	// lastSeq is the end of the window of the last reading that gave likely bounds.
	lastSeq uint64
}

func newSizeEstimator() sizeEstimator {
	return sizeEstimator{certain: sizeBounds{least: 0, most: math.MaxInt64}}
}

// add takes the bounds from one reading. The likely ones lie within the certain ones.
func (e *sizeEstimator) add(window seqWindow, certain, likely sizeBounds) {
	e.certain.least = max(e.certain.least, certain.least)
	e.certain.most = min(e.certain.most, certain.most)

	// Readings at the same point in the log may all have met the same late max_seq, so
	// only the first of them counts.
	if window.to == e.lastSeq {
		return
	}
	e.lastSeq = window.to

	e.likelyLeast = append(e.likelyLeast, likely.least)
	e.likelyMost = append(e.likelyMost, likely.most)
	slices.SortFunc(e.likelyLeast, func(a, b int64) int { return cmp.Compare(b, a) })
	slices.Sort(e.likelyMost)

	keep := min(len(e.likelyLeast), requiredReadings)
	e.likelyLeast = e.likelyLeast[:keep]
	e.likelyMost = e.likelyMost[:keep]
}

// bounds returns the sizes that are still possible. If the readings contradict each
// other, least is above most.
func (e *sizeEstimator) bounds() sizeBounds {
	if len(e.likelyLeast) < requiredReadings || e.certain.least == e.certain.most {
		return e.certain
	}
	return sizeBounds{
		least: max(e.certain.least, e.likelyLeast[requiredReadings-1]),
		most:  min(e.certain.most, e.likelyMost[requiredReadings-1]),
	}
}
