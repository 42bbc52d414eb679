package sidecar

import (
	"maps"
	"slices"
)

// This file has the third phase of a queueProbe, which compares the items page by page.
//
// A page is read by its offset from an end, and that end may move during the read's
// window. Say the front was at index 100, and two items were popped from it within
// the window. A page read at offset 0 then starts at index 100, 101 or 102. The page
// counts as right if it equals our copy at any of those starts.

const (
	// Consecutive pages overlap by one part in overlapDivisor, so that an end which moves
	// between two reads leaves no items uncovered.
	overlapDivisor = 8
	// After rounds without progress, the margin around the pending items doubles up to
	// maxMarginDoublings times, and the number of pages up to maxPageDoublings times.
	maxMarginDoublings = 8
	maxPageDoublings   = 2
)

// planItemReads returns the reads for the next pending items.
func (p *queueProbe) planItemReads(pageSize int64) (reads []*queueRead) {
	// The ends move on before the reads reach SSDB, so a read can miss the items that it
	// aims for. After each miss, read more around them, and count from the other end.
	overlap := pageSize / overlapDivisor
	margin := overlap << min(p.stalls, maxMarginDoublings)
	maxPages := pagesPerRound << min(p.stalls/2, maxPageDoublings)
	fromBack := p.readFromBack
	if p.stalls%2 == 1 {
		fromBack = !fromBack
	}

	queue := p.state.indexes()
	for _, pending := range p.pending {
		wanted := queue.intersect(indexRange{pending.first - margin, pending.last + margin})
		for start := wanted.first; start <= wanted.last && len(reads) < maxPages; start += pageSize - overlap {
			read := &queueRead{offset: start - queue.first, count: min(pageSize, queue.last-start+1)}
			// The first page is always read from the front. From the back, it would come
			// back empty as soon as the queue had lost one item.
			if fromBack && read.offset > 0 {
				read.offset = start - queue.last - 1
			}
			reads = append(reads, read)
		}
	}
	return reads
}

// evaluateItems compares the pages of a round with our copy, and removes from
// p.pending what they cover.
func (p *queueProbe) evaluateItems(history queueHistory, reads []*queueRead, readLocal itemReader) error {
	pendingBefore := p.pendingItems()

	// Items that have been popped need no comparison.
	p.pending = subtractRange(p.pending, indexRange{0, p.stable.first - 1})
	p.pending = subtractRange(p.pending, indexRange{p.stable.last + 1, maxIndex})
	if p.stable.len() == 0 {
		p.pending = nil
	}

	overwritten := history.overwritten()
	for _, read := range reads {
		if len(read.items) == 0 || len(p.pending) == 0 {
			continue
		}
		page := itemPage{items: read.items, starts: possibleStarts(read, history), overwritten: overwritten}
		if err := p.evaluatePage(page, readLocal); err != nil {
			return err
		}
	}

	switch {
	case p.done() || p.pendingItems() < pendingBefore:
		p.stalls = 0
		return nil
	case len(history.ops) > 0 && !p.sawMismatch:
		// The queue is busy and nothing is known to be wrong, so keep trying without limit.
		p.stalls++
		return nil
	default:
		return p.stall()
	}
}

func (p *queueProbe) pendingItems() (count int64) {
	for _, pending := range p.pending {
		count += pending.len()
	}
	return count
}

// possibleStarts returns, in order, each index that the read's first item can have had.
func possibleStarts(read *queueRead, history queueHistory) []int64 {
	starts := map[int64]bool{}
	for _, state := range history.statesBetween(read.window.from, read.window.latest()) {
		if read.origin() == backEnd {
			starts[state.indexes().last+1+read.offset] = true
		} else {
			starts[state.indexes().first+read.offset] = true
		}
	}
	return slices.Sorted(maps.Keys(starts))
}

// An itemPage is a page of SSDB's items, with what is needed to compare it.
type itemPage struct {
	items []string
	// starts has each index at which the page may start, in order.
	starts []int64
	// overwritten has the indexes that a qset has changed during the round.
	overwritten map[int64]bool
	// local has our stable items that the page can cover, by index.
	local map[int64]string
}

// indexesFrom returns the indexes that the page covers if it begins at start.
func (pg *itemPage) indexesFrom(start int64) indexRange {
	return indexRange{start, start + int64(len(pg.items)) - 1}
}

// itemMatches reports whether our item at index is right if the page begins at start.
// An overwritten item always is, since the stream has brought its value.
func (pg *itemPage) itemMatches(index, start int64) bool {
	value, exists := pg.local[index]
	return pg.overwritten[index] || (exists && value == pg.items[index-start])
}

// rangeMatches is itemMatches for every index in a range.
func (pg *itemPage) rangeMatches(indexes indexRange, start int64) bool {
	for index := indexes.first; index <= indexes.last; index++ {
		if !pg.itemMatches(index, start) {
			return false
		}
	}
	return true
}

// isAmbiguous reports whether SSDB's value at index depends on where the page starts.
func (pg *itemPage) isAmbiguous(index int64) bool {
	value := pg.items[index-pg.starts[0]]
	return slices.ContainsFunc(pg.starts, func(start int64) bool { return pg.items[index-start] != value })
}

// evaluatePage tries a page at each index where it may start. It compares only the
// stable items, because the stream gives the others their values.
func (p *queueProbe) evaluatePage(page itemPage, readLocal itemReader) error {
	lowest := page.indexesFrom(page.starts[0])
	highest := page.indexesFrom(page.starts[len(page.starts)-1])

	page.local = map[int64]string{}
	reachable := p.stable.intersect(indexRange{lowest.first, highest.last})
	err := readLocal(reachable, func(index int64, value []byte) bool {
		page.local[index] = string(value)
		return true
	})
	if err != nil {
		return err
	}

	mayMissStable := false
	for _, start := range page.starts {
		covered := p.stable.intersect(page.indexesFrom(start))
		if covered.len() == 0 {
			mayMissStable = true
		} else if page.rangeMatches(covered, start) {
			p.pending = subtractRange(p.pending, covered)
			return nil
		}
	}
	if mayMissStable {
		// The page may hold none of the stable items, so its mismatch proves nothing.
		return nil
	}

	p.sawMismatch = true
	alwaysCovered := lowest.intersect(highest)
	p.findWrongItems(&page, p.stable.intersect(alwaysCovered))
	return nil
}

// findWrongItems goes through the pending items of a page that matches at no start.
// within must be covered by the page wherever that starts.
//
// A probe that repairs needs SSDB's exact value, so it stops at the first item on
// which the possible starts disagree. The rest stays pending for a later round.
func (p *queueProbe) findWrongItems(page *itemPage, within indexRange) {
	start := page.starts[0]
	for _, pending := range slices.Clone(p.pending) {
		pending = pending.intersect(within)

		index := pending.first
		for ; index <= pending.last; index++ {
			if p.repairs && page.isAmbiguous(index) {
				break
			}
			if !page.itemMatches(index, start) {
				p.recordWrongItem(index, page.items[index-start])
			}
		}
		p.pending = subtractRange(p.pending, indexRange{pending.first, index - 1})
	}
}

// recordWrongItem counts an item that differs and, if the probe repairs, keeps SSDB's
// value for it.
func (p *queueProbe) recordWrongItem(index int64, value string) {
	p.wrongItems++
	if !p.repairs {
		return
	}

	// Locating the queue by its size or its items assumed that our items were right.
	// They were not, so only a push can be trusted to have shown the indexes.
	p.guessed = !p.sawPush
	if p.corrections == nil {
		p.corrections = map[int64]string{}
	}
	p.corrections[index] = value
}
