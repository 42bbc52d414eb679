package engine

import (
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file has the writes that work on every row type. Each one reads the old row,
// works out the new one, and passes both to storeAndLog.

// Set writes a value, or for a sorted set a score in decimal. A plain key keeps its
// deadline. Set reports whether it has added a row to a container.
func (tx *Tx) Set(key binlog.Key, value []byte) (added bool) {
	old := tx.rowToOverwrite(key)
	tx.set(old, value)
	return !old.Exists() && isInContainer(key)
}

func (tx *Tx) set(old binlog.Row, value []byte) {
	stamp := tx.nextStamp()
	row := old
	if tx.state.Mirrored {
		row = tx.baseForWrite(old)
	} else if !tx.isLive(old) {
		// The new value must not inherit the deadline of an expired one.
		row = withDeadline(old, 0, stamp)
	}
	row = withValue(row, value, stamp)
	tx.storeAndLog(old, binlog.Change{Op: setInPlaceOp(row.Op()), Row: row})
}

// Put writes a row with exactly this value and deadline, and logs the change as op.
func (tx *Tx) Put(op binlog.Op, key binlog.Key, value []byte, deadline int64) {
	old := tx.rowToOverwrite(key)
	stamp := tx.nextStamp()
	row := withValue(old, value, stamp)
	row = withDeadline(row, deadline, stamp)
	tx.storeAndLog(old, binlog.Change{Op: op, Row: row})
}

// Insert is like Put for a row that the caller knows to be absent, which saves a read.
func (tx *Tx) Insert(key binlog.Key, value []byte, deadline int64) {
	stamp := tx.nextStamp()
	old := absentRow(key)
	if tx.state.Mirrored {
		old = tx.rowOrTombstone(key) // An absent row may still have a tombstone.
	}
	row := withValue(old, value, stamp)
	row = withDeadline(row, deadline, stamp)
	tx.storeAndLog(old, binlog.Change{Op: row.Op(), Row: row})
}

// Delete removes a row, and reports whether a reader would have found it.
func (tx *Tx) Delete(key binlog.Key) bool { return tx.Remove(absentRow(key).Op(), key) }

// Remove is like Delete, but logs the change as op. A queue's pops use it, to say from
// which end the item was taken.
func (tx *Tx) Remove(op binlog.Op, key binlog.Key) bool {
	old, ok := tx.Stored(key)
	if !ok {
		return false
	}
	return tx.remove(op, old)
}

func (tx *Tx) remove(op binlog.Op, old binlog.Row) (wasLive bool) {
	wasLive = tx.isLive(old)
	row := deletedRow(old, tx.nextStamp())
	if tx.state.Mirrored && !wasLive {
		// It was the expiry that ended the deadline, and not this delete. So the
		// deadline gets the stamp of an expiry; see mirror_expiry.go.
		row = withDeadline(row, 0, stampAfter(old.DeadlineStamp))
	}
	tx.storeAndLog(old, binlog.Change{Op: op, Row: row})
	return wasLive
}

// Incr adds delta to a value or a score, and returns the sum. An absent or empty value
// counts as 0. If Incr returns ErrNotInteger or ErrOverflow, nothing has changed.
func (tx *Tx) Incr(key binlog.Key, delta int64) (int64, error) {
	old := tx.rowOrTombstone(key)
	var current int64
	if value := old.Visible(); tx.isLive(old) && len(value) > 0 {
		var err error
		current, err = strconv.ParseInt(string(value), 10, 64)
		if err != nil {
			return 0, ErrNotInteger
		}
	}
	sum := current + delta
	if overflowed := (sum > current) != (delta > 0); overflowed {
		return 0, ErrOverflow
	}

	if !tx.state.Mirrored {
		var digits [len("-9223372036854775808")]byte
		tx.set(old, strconv.AppendInt(digits[:0], sum, 10))
		return sum, nil
	}

	// A mirror adds to its own tally and not to the value, so that concurrent increments
	// on different masters all count.
	row := tx.baseForWrite(old)
	row = tx.compactTallies(row)
	row.Tallies = tx.addToTally(row.Tallies, tx.nextStamp().Time, delta)
	tx.storeAndLog(old, binlog.Change{Op: row.Op(), Row: row})
	return sum, nil
}

// isLive reports whether a reader would find row: it exists and has not expired.
func (tx *Tx) isLive(row binlog.Row) bool { return row.Exists() && !row.Expired(tx.now) }

// rowOrTombstone returns the row at key even if it has expired, or else its tombstone,
// or else an absent row.
func (tx *Tx) rowOrTombstone(key binlog.Key) binlog.Row {
	row, ok := tx.Stored(key)
	if !ok && tx.state.Mirrored {
		row, _, _ = tx.tombstone(key)
	}
	return row
}

// rowToOverwrite is rowOrTombstone for a row that is about to be overwritten. The old
// row matters only for its container's metadata, for a mirror's merge, or for its
// deadline. For most plain keys none of those applies. rowToOverwrite then skips the
// read, which is most of the cost of a write, and returns an absent row.
func (tx *Tx) rowToOverwrite(key binlog.Key) binlog.Row {
	if isInContainer(key) || tx.state.Mirrored || tx.mayHaveDeadline(key) {
		return tx.rowOrTombstone(key)
	}
	return absentRow(key)
}
