package engine

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file keeps the counters of a mirrored dataset small.
//
// A counter's row holds a base value and tallies. A tally is the sum of one author's
// increments. Each incarnation of a mirror is a new author, so a counter would grow with
// every restart. To prevent that, a tally goes through three stages, which are timed by
// the grace period, Options.TombstoneGrace:
//
//  1. It is open while its author may add to it. That ends once it has been idle for half
//     a grace period.
//  2. When every mirror must have received its last increment, the next increment of the
//     row compacts it. Its count moves into the base value, and its FloorTime is set to
//     the current time, which is later than its Time.
//  3. When the peers have had time to merge that, it is dropped from the row.
//
// Any mirror may compact a tally, and several may do so at once. Tallies are compacted in
// the order of their last increments, so of two concurrent compactions one always
// includes the other.

// compactableFlag is the top bit of a tally's Since.Time. It is set if the author keeps to
// stage 1. Release 1 may add to its tallies at any time, so those are never compacted.
const compactableFlag = math.MinInt64

func isCompactable(tally binlog.Tally) bool { return tally.Since.Time&compactableFlag != 0 }

func isCompacted(tally binlog.Tally) bool { return tally.FloorTime > tally.Time }

// needsCompaction reports whether a compaction of the tallies up to cutoff changes tally.
func needsCompaction(tally binlog.Tally, cutoff int64) bool {
	return isCompactable(tally) && !isCompacted(tally) && tally.Time <= cutoff
}

// SetCaughtUp records that the store has every write that its peers had at the time since,
// in Unix milliseconds. A time of 0 means that this is not known. Tally compaction goes by
// this time and not by the clock, so it stops on a master that is cut off from a peer.
func (tx *Tx) SetCaughtUp(since int64) { tx.caughtUp = since * int64(time.Millisecond) }

// tallyIdleLimit returns how long a tally stays open after an increment, in nanoseconds.
func (tx *Tx) tallyIdleLimit() int64 { return int64(tx.grace / 2) }

// compactionCutoff returns the latest Time that a tally may have to be compacted. Such a
// tally was closed a grace period ago. An increment takes less than that to reach every
// mirror, so no increment to it can still be on its way.
func (tx *Tx) compactionCutoff() int64 { return tx.caughtUp - int64(tx.grace) - tx.tallyIdleLimit() }

// dropCutoff returns the latest FloorTime that a compacted tally may have to be dropped.
// Every working link has merged the compaction by then: one that is further behind has stopped.
func (tx *Tx) dropCutoff() int64 { return tx.caughtUp - int64(tx.grace/4) }

// addToTally returns a copy of tallies in which this node has added delta at the time now.
// It adds to this node's open tally, or starts one. The tallies are sorted by their ids.
func (tx *Tx) addToTally(tallies []binlog.Tally, now, delta int64) []binlog.Tally {
	compareID := func(tally binlog.Tally, id binlog.NodeID) int { return cmp.Compare(tally.Since.Node, id) }

	// An author's tallies take the ids that follow the author's own id. That id itself is
	// not used, because release 1 would go on counting under it if it opened this folder.
	for id := tx.state.author + 1; ; id++ {
		i, found := slices.BinarySearchFunc(tallies, id, compareID)
		if !found {
			since := binlog.Stamp{Time: now | compactableFlag, Node: id}
			started := binlog.Tally{Since: since, Time: now, Sum: delta}
			return slices.Concat(tallies[:i], []binlog.Tally{started}, tallies[i:])
		}

		tally := tallies[i]
		isOpen := isCompactable(tally) && !isCompacted(tally) && now-tally.Time < tx.tallyIdleLimit()
		if isOpen {
			tallies = slices.Clone(tallies)
			tallies[i].Time = now
			tallies[i].Sum += delta
			return tallies
		}
	}
}

// compactTallies returns a counter's row with every tally compacted and dropped that may be.
func (tx *Tx) compactTallies(row binlog.Row) binlog.Row {
	row = compactIntoBase(row, tx.compactionCutoff(), tx.nowNanos)
	newest, _ := newestCompacted(row.Tallies)
	return dropCompacted(row, newest, tx.dropCutoff())
}

// compactIntoBase moves the counts of the tallies up to cutoff into the row's base value,
// which must be an integer or empty. The value that a reader sees stays the same.
func compactIntoBase(row binlog.Row, cutoff, now int64) binlog.Row {
	var sum int64
	var moved uint32
	for _, tally := range row.Tallies {
		// A tally no longer counts if a set or a delete has seen all its increments.
		stillCounts := tally.Time > tally.FloorTime
		if needsCompaction(tally, cutoff) && stillCounts {
			sum += tally.Sum - tally.FloorSum
			moved++
		}
	}
	row.Tallies = flagCompacted(row.Tallies, cutoff, now)
	if moved == 0 {
		return row
	}

	base, _ := strconv.ParseInt(string(row.Value), 10, 64) // An empty value counts as 0.
	row.Value = strconv.AppendInt(nil, base+sum, 10)
	row.Deleted = false

	// The value's stamp rises by the smallest possible step for each tally. So in a merge
	// the compaction of more tallies wins, and a concurrent set, delete or expiry beats
	// any compaction.
	row.Stamp.Node += binlog.NodeID(moved)
	if overflowed := row.Stamp.Node < binlog.NodeID(moved); overflowed {
		row.Stamp.Time++
	}
	return row
}

// flagCompacted returns tallies in which those up to cutoff are flagged as compacted at
// the time now. It does not change its argument.
func flagCompacted(tallies []binlog.Tally, cutoff, now int64) []binlog.Tally {
	isDue := func(tally binlog.Tally) bool { return needsCompaction(tally, cutoff) }
	if !slices.ContainsFunc(tallies, isDue) {
		return tallies
	}
	tallies = slices.Clone(tallies)
	for i, tally := range tallies {
		if isDue(tally) {
			tallies[i].FloorTime = max(now, tally.Time+1)
			tallies[i].FloorSum = tally.Sum
		}
	}
	return tallies
}

// newestCompacted returns the Time of the newest compacted tally, and whether there is one.
//
// That tally is never dropped. It serves as a watermark: all the older tallies are in the
// base value, even if a merge with an old version of the row brings one of them back.
func newestCompacted(tallies []binlog.Tally) (newest int64, ok bool) {
	for _, tally := range tallies {
		if isCompacted(tally) {
			newest = max(newest, tally.Time)
			ok = true
		}
	}
	return newest, ok
}

// dropCompacted returns row without the tallies that were compacted at or before cutoff.
// It keeps the watermark, whose Time is newest.
func dropCompacted(row binlog.Row, newest, cutoff int64) binlog.Row {
	canDrop := func(tally binlog.Tally) bool {
		return isCompacted(tally) && tally.FloorTime <= cutoff && tally.Time < newest
	}
	if slices.ContainsFunc(row.Tallies, canDrop) {
		row.Tallies = slices.DeleteFunc(slices.Clone(row.Tallies), canDrop)
	}
	return row
}

// compactAfterMerge returns the row to store, given this node's row, a peer's row and
// their merge.
//
// A merge never removes a tally, so each mirror must drop old tallies for itself. Yet all
// the mirrors must end with equal rows, even if one of them never drops any. So the rows
// are compared without their droppable tallies, to see which side has something new.
func (tx *Tx) compactAfterMerge(merged, local, remote binlog.Row) binlog.Row {
	newest, ok := newestCompacted(merged.Tallies)
	if !ok {
		return merged
	}
	// Any tally below the watermark is in the base value already, and must not count twice.
	merged.Tallies = flagCompacted(merged.Tallies, newest, tx.nowNanos)

	cutoff := tx.dropCutoff()
	minimalMerged := dropCompacted(merged, newest, cutoff)
	minimalLocal := dropCompacted(local, newest, cutoff)
	minimalRemote := dropCompacted(remote, newest, cutoff)
	localIsBehind := !minimalMerged.Equal(minimalLocal)
	remoteIsBehind := !minimalMerged.Equal(minimalRemote)

	switch {
	case remoteIsBehind && !localIsBehind:
		// The peer's row adds nothing, except perhaps tallies that were dropped here.
		return local
	case localIsBehind && (remoteIsBehind || minimalRemote.Equal(remote)):
		// The peer will either merge this result in turn, or has exactly this row already.
		return minimalMerged
	}
	// One of the two nodes has kept tallies that it could drop, and there is nothing else
	// to tell the peer. To end with equal rows, both keep them until the next increment.
	return merged
}
