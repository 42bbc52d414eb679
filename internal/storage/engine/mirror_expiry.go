package engine

import "github.com/ssdbjet/ssdbjet/binlog"

// In a mirrored dataset a key's value and its deadline merge apart, each by its
// own stamp. Only what a client asked for gets the stamp of the present. What a
// write merely implies, such as that an expired value is gone or that a new key
// has no deadline, gets the lowest stamp that beats what this node has seen. So
// it never undoes a peer's concurrent command.

// justAbove returns a stamp that beats seen, and loses to every write that is
// made after seen. All mirrors arrive at the same one.
func justAbove(seen binlog.Stamp) binlog.Stamp { return binlog.Stamp{Time: seen.Time + 1} }

// expired returns row without the value, increments and deadline that it has.
func expired(row binlog.Row) binlog.Row {
	gone := overwritten(row, nil, justAbove(row.Stamp))
	gone.Deleted = true
	return withDeadline(gone, 0, justAbove(row.DeadlineStamp))
}

// writable returns the row that a write to old in a mirrored dataset builds on.
// Unless old is live, that row does not exist and has no deadline.
func (tx *Tx) writable(old binlog.Row) binlog.Row {
	switch {
	case tx.live(old):
		return old
	case old.Exists():
		return expired(old)
	case old.Deadline != 0:
		// A delete has crossed an expire, which left a deadline on the tombstone.
		return withDeadline(old, 0, justAbove(old.DeadlineStamp))
	case isTombstone(old):
		return old
	}
	// This node may have purged such a tombstone while a peer still has it. Its
	// stamps are then about a grace old, and those of concurrent writes far newer.
	return withDeadline(old, 0, binlog.Stamp{Time: tx.nanos - int64(tx.grace/4*3)})
}

// ApplyExpiry is for a command that would have changed a key's deadline, but has
// found the key expired. A mirror then deletes the value at once. Otherwise a
// peer's renewal would bring the key back as if the command had never been sent.
func (tx *Tx) ApplyExpiry(key binlog.Key) {
	if !tx.state.Mirrored {
		return
	}
	old, ok := tx.Stored(key)
	if ok && old.Expired(tx.now) {
		tx.record(old, binlog.Change{Op: binlog.OpDel, Row: expired(old)})
	}
}

// expiredBy returns row as expired if other, another version of it, has applied
// the expiry of the same deadline. A value or increment that was written under
// that deadline ends with it, even if the other node never saw that write.
// Merged as they are, the two would leave it without a deadline.
func (tx *Tx) expiredBy(row, other binlog.Row) binlog.Row {
	if row.Expired(tx.now) && other.Deleted && other.DeadlineStamp == justAbove(row.DeadlineStamp) {
		return expired(row)
	}
	return row
}
