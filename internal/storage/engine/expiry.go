package engine

import "github.com/ssdbjet/ssdbjet/binlog"

// This file keeps the expiry index, which lists rows by their deadline, and deletes the
// rows whose deadline has passed. Reads hide an expired row at once, so the deletion
// may come later. mirror_expiry.go has the further rules of a mirrored dataset.

// indexedDeadline returns the deadline under which row is in the expiry index, or 0 if
// it is not in the index. A tombstone may have a deadline, but is never indexed.
func indexedDeadline(row binlog.Row) int64 {
	if !row.Exists() {
		return 0
	}
	return row.Deadline
}

// updateExpiryIndex moves key from one deadline to another. A deadline of 0 means none.
func (tx *Tx) updateExpiryIndex(key binlog.Key, oldDeadline, newDeadline int64) {
	if oldDeadline == newDeadline {
		return
	}
	if oldDeadline != 0 {
		tx.overlay.delete(timeIndexKey(prefixExpiry, oldDeadline, key))
		tx.state.Deadlines--
	}
	if newDeadline != 0 {
		tx.addToExpiryIndex(key, newDeadline)
		tx.state.Deadlines++
	}
}

func (tx *Tx) addToExpiryIndex(key binlog.Key, deadline int64) {
	tx.expiryIndex.add(tx, deadline, key)
	tx.ttlKeys.add(key)
}

// mayHaveDeadline returns false only if the row at key certainly has no deadline. It
// does not read the store.
func (tx *Tx) mayHaveDeadline(key binlog.Key) bool {
	return tx.state.Deadlines != 0 && tx.ttlKeys.mayContain(key)
}

// deleteExpired deletes some of the rows whose deadline has passed, and reports whether
// more may be left. The deletes are logged, so replicas do not expire rows themselves.
func (tx *Tx) deleteExpired() (more bool) {
	cutoff := tx.now
	if tx.state.Mirrored {
		// A peer may have extended the deadline in a write that has not arrived yet. So
		// a mirror keeps the row, hidden, until the grace period has passed too.
		cutoff -= tx.grace.Milliseconds()
	}

	keys := tx.expiryIndex.due(tx, cutoff)
	for _, key := range keys {
		// The index is only derived data. If it disagrees with the row, the row is right.
		old, ok := tx.Stored(key)
		if !ok || !old.Expired(cutoff) {
			continue
		}
		var row binlog.Row
		if tx.state.Mirrored {
			row = expiredRow(old)
		} else {
			row = deletedRow(old, tx.nextStamp())
		}
		tx.storeAndLog(old, binlog.Change{Op: binlog.OpDel, Row: row})
	}
	return len(keys) == maintenanceStep
}
