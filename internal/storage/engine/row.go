package engine

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// This file has pure functions on rows. Each returns a new version of a row, or says
// something about one, and none touches the store.

// absentRow returns the row for a key at which nothing is stored, not even a tombstone.
func absentRow(key binlog.Key) binlog.Row { return binlog.Row{Key: key, Deleted: true} }

// isTombstone reports whether row records a delete. A tombstone differs from an absent
// row in that it has stamps or tallies.
func isTombstone(row binlog.Row) bool { return !row.Exists() && !row.Equal(absentRow(row.Key)) }

// isInContainer reports whether key is the key of a container's row, such as a hash field.
func isInContainer(key binlog.Key) bool { return rowtype.Of(key.Type()).IsContainer() }

// withValue returns old with a new base value. The value replaces all the increments that
// this node has seen, so each tally's floor rises to its current sum. Increments that a
// peer makes concurrently still count on top of it.
func withValue(old binlog.Row, value []byte, stamp binlog.Stamp) binlog.Row {
	row := old
	row.Value = value
	row.Deleted = false
	row.Stamp = stamp
	row.Tallies = slices.Clone(old.Tallies)
	for i, tally := range row.Tallies {
		row.Tallies[i].FloorTime = max(tally.FloorTime, tally.Time)
		row.Tallies[i].FloorSum = tally.Sum
	}
	return row
}

// withDeadline returns row with a new deadline, or with none if deadline is 0. A row
// whose type cannot expire is returned as it is.
func withDeadline(row binlog.Row, deadline int64, stamp binlog.Stamp) binlog.Row {
	if rowtype.Of(row.Key.Type()).CanExpire {
		row.Deadline = deadline
		row.DeadlineStamp = stamp
	}
	return row
}

// deletedRow returns the tombstone that a delete of old leaves.
func deletedRow(old binlog.Row, stamp binlog.Stamp) binlog.Row {
	row := withValue(old, nil, stamp)
	row = withDeadline(row, 0, stamp)
	row.Deleted = true
	return row
}
