package source

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// gap is a range of commits that the stream has never held in full, because they left
// the log too early or were larger than the stream. The range is the commits that end
// later than after, and no later than through. Writers who wait for them get ErrGap.
type gap struct{ after, through binlog.Position }

// gapList lists a source's gaps, the oldest first.
type gapList []gap

const maxGaps = 64

// with returns the list with one more gap. When the list is full, the two oldest gaps
// are joined. A stored commit may then be reported as missing, but never the reverse.
func (list gapList) with(g gap) gapList {
	if len(list) == maxGaps {
		list[1].after = list[0].after
		list = slices.Delete(list, 0, 1)
	}
	return append(list, g)
}

// overlaps reports whether a gap holds the commit that ends at p, or any commit between
// after and p.
func (list gapList) overlaps(store State, after, p binlog.Position) bool {
	for _, g := range list {
		beginsEarlier := !store.covers(g.after, p)
		holdsP := store.covers(g.through, p)
		endsInBetween := after != p && store.contains(g.through) && !store.covers(after, g.through)
		if beginsEarlier && (holdsP || endsInBetween) {
			return true
		}
	}
	return false
}
