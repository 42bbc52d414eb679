package engine

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Each incarnation of a mirror counts in tallies of its own, so a counter would
// grow with every restart. To keep it small, a tally goes through three steps:
//
//  1. It is open while its author may add to it, which ends once it has been idle
//     for half a grace.
//  2. When every mirror must have its last increment, the next increment of the
//     row folds it: its count moves into the base value, and its FloorTime is set
//     to the present, past its Time.
//  3. When the peers have had time to merge that, it is dropped from the row.
//
// Any mirror may fold, and several may at once. Tallies are folded in the order
// of their last increments, so of two concurrent folds one includes the other.

// foldableMark is set in the Since.Time of a tally whose author keeps to step 1.
// Release 1 may add to its tallies at any time, so those are never folded.
const foldableMark = math.MinInt64

func isFoldable(t binlog.Tally) bool { return t.Since.Time&foldableMark != 0 }

func isFolded(t binlog.Tally) bool { return t.FloorTime > t.Time }

// SetCaughtUp notes that the store has every write that its peers had at since,
// in Unix milliseconds, or with 0 that this is not known. Old tallies are folded
// only by this time, so a master that is cut off stops folding.
func (tx *Tx) SetCaughtUp(since int64) { tx.caughtUp = since * int64(time.Millisecond) }

// idleLimit is how long a tally stays open after an increment, in nanoseconds.
func (tx *Tx) idleLimit() int64 { return int64(tx.grace / 2) }

// foldUntil is the latest Time of a tally that may be folded. An increment takes
// less than a grace to reach every mirror, so none to such a tally is on its way.
func (tx *Tx) foldUntil() int64 { return tx.caughtUp - int64(tx.grace) - tx.idleLimit() }

// dropUntil is the latest FloorTime of a folded tally that may be dropped. A link
// that is further behind has stopped.
func (tx *Tx) dropUntil() int64 { return tx.caughtUp - int64(tx.grace/4) }

// tallied returns a copy of tallies with an increment by this node at now.
func (tx *Tx) tallied(tallies []binlog.Tally, now, by int64) []binlog.Tally {
	// An author's tallies take the ids after its own. They leave that one alone,
	// because release 1 would go on counting under it if it opened this folder.
	for id := tx.state.author + 1; ; id++ {
		i, found := slices.BinarySearchFunc(tallies, id, func(t binlog.Tally, id binlog.NodeID) int {
			return cmp.Compare(t.Since.Node, id)
		})
		if !found {
			fresh := binlog.Tally{Since: binlog.Stamp{Time: now | foldableMark, Node: id}, Time: now, Sum: by}
			return slices.Concat(tallies[:i], []binlog.Tally{fresh}, tallies[i:])
		}
		if t := tallies[i]; isFoldable(t) && !isFolded(t) && now-t.Time < tx.idleLimit() {
			tallies = slices.Clone(tallies)
			tallies[i].Time = now
			tallies[i].Sum += by
			return tallies
		}
	}
}

// folded returns row with the counts of its tallies up to until in its base value,
// which must be an integer or empty. What a reader gets stays the same.
func folded(row binlog.Row, until, now int64) binlog.Row {
	var sum int64
	var counting binlog.NodeID
	for _, t := range row.Tallies {
		if isDue(t, until) && t.Time > t.FloorTime {
			sum += t.Sum - t.FloorSum
			counting++
		}
	}
	row.Tallies = marked(row.Tallies, until, now)
	if counting == 0 {
		return row
	}
	base, _ := strconv.ParseInt(string(row.Value), 10, 64) // an empty value counts 0
	row.Value = strconv.AppendInt(nil, base+sum, 10)
	row.Deleted = false
	// The stamp rises by the least step for each tally. So a larger fold beats a
	// smaller one, and any concurrent set, delete or expiry beats both.
	row.Stamp.Node += counting
	if row.Stamp.Node < counting {
		row.Stamp.Time++
	}
	return row
}

func isDue(t binlog.Tally, until int64) bool { return isFoldable(t) && !isFolded(t) && t.Time <= until }

// marked returns tallies with those up to until marked as folded at now.
func marked(tallies []binlog.Tally, until, now int64) []binlog.Tally {
	if !slices.ContainsFunc(tallies, func(t binlog.Tally) bool { return isDue(t, until) }) {
		return tallies
	}
	tallies = slices.Clone(tallies)
	for i, t := range tallies {
		if isDue(t, until) {
			tallies[i].FloorTime = max(now, t.Time+1)
			tallies[i].FloorSum = t.Sum
		}
	}
	return tallies
}

// lastFolded returns the Time of the last tally that was folded, and whether
// there is one. That tally is never dropped: it shows that all earlier ones are
// in the base value, should an old copy of the row bring one of them back.
func lastFolded(tallies []binlog.Tally) (last int64, ok bool) {
	for _, t := range tallies {
		if isFolded(t) {
			last = max(last, t.Time)
			ok = true
		}
	}
	return last, ok
}

// trimmed returns row without the tallies that were folded up to until.
func trimmed(row binlog.Row, last, until int64) binlog.Row {
	droppable := func(t binlog.Tally) bool { return isFolded(t) && t.FloorTime <= until && t.Time < last }
	if slices.ContainsFunc(row.Tallies, droppable) {
		row.Tallies = slices.DeleteFunc(slices.Clone(row.Tallies), droppable)
	}
	return row
}

// compacted returns a counter with all its tallies folded and dropped that may be.
func (tx *Tx) compacted(row binlog.Row) binlog.Row {
	row = folded(row, tx.foldUntil(), tx.nanos)
	last, _ := lastFolded(row.Tallies)
	return trimmed(row, last, tx.dropUntil())
}

// compactedMerge returns what to store for merged, the merge of the row here with
// a peer's. A merge never removes a tally, so each mirror must drop for itself,
// and yet all must end with equal rows, even beside one that does not drop.
func (tx *Tx) compactedMerge(merged, here, there binlog.Row) binlog.Row {
	last, ok := lastFolded(merged.Tallies)
	if !ok {
		return merged
	}
	merged.Tallies = marked(merged.Tallies, last, tx.nanos)
	trim := func(row binlog.Row) binlog.Row { return trimmed(row, last, tx.dropUntil()) }
	small := trim(merged)
	smallThere := trim(there)
	newsHere := !small.Equal(trim(here))
	newsThere := !small.Equal(smallThere)
	switch {
	case newsThere && !newsHere:
		return here
	case newsHere && (newsThere || smallThere.Equal(there)):
		return small
	}
	// One of the two has kept tallies that it could drop, and nothing else is left
	// to tell the peer. Both keep them until the next increment.
	return merged
}
