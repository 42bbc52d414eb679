package engine

import "github.com/ssdbjet/ssdbjet/binlog"

// This file has the operations that only plain keys have. A plain key is a string in
// Redis's terms. It is in no container, and it may have a deadline.

// ScanKeys visits the plain keys in r that have not expired.
func (v *View) ScanKeys(r Range, visit func(binlog.Row) bool) {
	v.walkPrefix(binlog.Prefix(binlog.KV, nil), r, func(key, state []byte) bool {
		row := v.parseRow(key, state)
		if row.Expired(v.now) {
			return true
		}
		return visit(row)
	})
}

// ScanDeadlines visits the plain keys that have a deadline, the earliest deadline first.
func (v *View) ScanDeadlines(visit func(key []byte, deadline int64) bool) {
	v.walk(keysWithPrefix(prefixExpiry), false, func(indexKey, _ []byte) bool {
		deadline, key := cutSortableInt(indexKey[1:])
		return visit(binlog.Key(key).Field(), deadline)
	})
}

// SetExpiring writes a plain key and its deadline, which is in Unix milliseconds. With
// a deadline of 0, the key does not expire.
func (tx *Tx) SetExpiring(key binlog.Key, value []byte, deadline int64) {
	if tx.state.Mirrored && deadline != 0 && deadline <= tx.now {
		// The value has expired already. If it were stored, a peer that concurrently
		// extends the key's deadline would make it visible.
		tx.Delete(key)
		return
	}
	tx.Put(binlog.OpSet, key, value, deadline)
}

// Expire sets a plain key's deadline, which is in Unix milliseconds. A deadline of 0
// removes the one that the key has. Expire reports whether the key exists.
func (tx *Tx) Expire(key binlog.Key, deadline int64) bool {
	old, ok := tx.Get(key)
	if !ok {
		return false
	}
	op := binlog.OpExpire
	if deadline == 0 {
		op = binlog.OpPersist
	}
	row := withDeadline(old, deadline, tx.nextStamp())
	tx.storeAndLog(old, binlog.Change{Op: op, Row: row})
	return true
}
