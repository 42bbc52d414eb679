package engine

import "github.com/ssdbjet/ssdbjet/binlog"

// This file has the rules for deadlines in a mirrored dataset.
//
// A key's value and its deadline are merged separately, each by its own stamp. Only what a
// client has asked for gets a stamp with the current time. A write may also imply a
// change, for example that an expired value is gone, or that a new key has no deadline.
// An implied change gets the lowest stamp that beats what this node has seen, so it never
// undoes a command that a peer has run concurrently.

// stampAfter returns a stamp that beats seen, and loses to every write that is made after
// seen. Every mirror computes the same one.
func stampAfter(seen binlog.Stamp) binlog.Stamp { return binlog.Stamp{Time: seen.Time + 1} }

// expiredRow returns the tombstone that the expiry of row leaves. It cancels the value,
// the increments and the deadline that row has, and nothing that is newer.
func expiredRow(row binlog.Row) binlog.Row {
	tombstone := withValue(row, nil, stampAfter(row.Stamp))
	tombstone.Deleted = true
	return withDeadline(tombstone, 0, stampAfter(row.DeadlineStamp))
}

// baseForWrite returns the row on which a write to old builds in a mirrored dataset. That
// is old itself if it is live. Otherwise it is a row that does not exist and has no deadline.
func (tx *Tx) baseForWrite(old binlog.Row) binlog.Row {
	switch {
	case tx.isLive(old):
		return old
	case old.Exists():
		return expiredRow(old)
	case old.Deadline != 0:
		// A delete and an expire were concurrent, and their merge has left a deadline on
		// the tombstone. The new value must not inherit it.
		return withDeadline(old, 0, stampAfter(old.DeadlineStamp))
	case isTombstone(old):
		return old
	}

	// Nothing is stored here. But this node may have purged a tombstone with a deadline,
	// which a peer still has. That tombstone's stamps are about one grace period old (the
	// time for which tombstones are kept), and those of concurrent writes are far newer. So
	// the new stamp is backdated by three quarters of that period. It then beats the purged
	// tombstone's deadline, and loses to any concurrent write.
	age := tx.grace / 4 * 3
	return withDeadline(old, 0, binlog.Stamp{Time: tx.nowNanos - int64(age)})
}

// DeleteIfExpiredOnMirror is for a command that would have changed a key's deadline, but has found the
// key expired. A mirror then deletes the value at once. If it did not, a peer that extends
// the deadline would bring the key back as if the command had never been sent.
func (tx *Tx) DeleteIfExpiredOnMirror(key binlog.Key) {
	if !tx.state.Mirrored {
		return
	}
	old, ok := tx.Stored(key)
	if ok && old.Expired(tx.now) {
		tx.storeAndLog(old, binlog.Change{Op: binlog.OpDel, Row: expiredRow(old)})
	}
}

// expireIfOtherDid prepares row for a merge with other, which is another version of it. If
// other is the result of expiring the same deadline that row has, row is expired too.
//
// A value or an increment that was written under that deadline must end with it, even if
// the other node never saw that write. If the two versions were merged as they are, the
// write would survive, and would have no deadline.
func (tx *Tx) expireIfOtherDid(row, other binlog.Row) binlog.Row {
	otherExpiredIt := other.Deleted && other.DeadlineStamp == stampAfter(row.DeadlineStamp)
	if row.Expired(tx.now) && otherExpiredIt {
		return expiredRow(row)
	}
	return row
}
