package sidecar

import (
	"bytes"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file applies a COPY on top of the rows that the store already has. SSDB sends
// its rows in key order, and our keys sort as SSDB's do. So when the COPY goes from
// key "a" to key "d", SSDB has nothing between them, and the sweep removes our rows
// "b" and "c". The store is never emptied, and serves reads throughout.

// beginCopy resets the applier for a COPY that starts at the first key.
func (a *applier) beginCopy() {
	a.restartCopy()
	a.quirks = newQuirks()
	a.quirksChanged = true
	a.needsRepair = true
	a.popsAllowedThrough = ""
	a.streaming = false
	a.sweptThrough = nil
	a.unsweptKeys = nil
}

// endCopy sweeps the rows after the last key of the COPY, and ends it. It returns
// false if the sweep must go on in another write.
func (a *applier) endCopy(tx *engine.Tx) (done bool) {
	if !a.Copied {
		if done, _ := a.sweep(tx, binlog.EndKey()); !done {
			return false
		}
	}
	a.Copied = true
	a.Cursor = nil
	a.streaming = true
	return true
}

// copySortKey returns where a stored key from a COPY sorts among our keys, or nil if
// it has no such position. The result need not be the key of a row, since a COPY
// also brings SSDB's deadlines and the two pointers of each queue.
func copySortKey(raw []byte) binlog.Key {
	// A queue's stored key is a tag, the length of the name, the name and an index.
	const bytesBeforeName, bytesAfterName = 2, 8

	key, kind, err := format.ParseKey(raw)
	switch {
	case err != nil:
		// The key is malformed, or too long for our store.
		return nil
	case kind == format.Deadline:
		return binlog.ZSetKey([]byte(format.ExpirySet), key.Field())
	case kind == format.Derived && len(raw) >= bytesBeforeName+bytesAfterName:
		// A queue's pointers sort before all of its items.
		return binlog.Prefix(binlog.Queue, raw[bytesBeforeName:len(raw)-bytesAfterName])
	}
	return key
}

// copyRow sweeps up to a row of the COPY, and applies it. It returns false if the
// sweep must go on in another write, and has then not applied the row.
func (a *applier) copyRow(tx *engine.Tx, rec format.Record) (done bool, err error) {
	sortKey := copySortKey(rec.Key)
	if sortKey == nil {
		// The cursor stays where it is, because a resumed sweep starts from its sort key.
		return true, a.applyToRow(tx, rec)
	}
	if a.Copied || bytes.Compare(rec.Key, a.Cursor) <= 0 {
		return false, fmt.Errorf("SSDB copied the key %.60q out of order", rec.Key)
	}

	mayExist := true
	if sortKey.Compare(a.sweptThrough) > 0 {
		done, mayExist = a.sweep(tx, sortKey)
		if !done {
			return false, nil
		}
	}

	if !mayExist && sortKey.Valid() && string(sortKey.Name()) != format.ExpirySet {
		// This is an ordinary row that we lack, so it can be written without a read.
		a.trackLargeValue(sortKey, len(rec.Value))
		tx.Insert(sortKey, rec.Value, 0)
	} else {
		err = a.applyToRow(tx, rec)
	}
	a.Cursor = append(a.Cursor[:0], rec.Key...)
	a.copiedRows++
	return err == nil, err
}

// sweep removes the local rows between the previous key of the COPY and next. It
// stops early, with done false, when tx is full. If it is done, exists says whether
// the store has a row at next.
func (a *applier) sweep(tx *engine.Tx, next binlog.Key) (done, exists bool) {
	for tx.LoggedBytes() < stepBytes && tx.Err() == nil {
		if len(a.unsweptKeys) == 0 {
			a.unsweptKeys = keysAfter(&tx.View, a.sweptThrough, binlog.EndKey())
			if len(a.unsweptKeys) < stepRows {
				// There are no more rows. This sentinel saves a scan for each later record.
				a.unsweptKeys = append(a.unsweptKeys, binlog.EndKey())
			}
		}

		local := a.unsweptKeys[0]
		if order := local.Compare(next); order >= 0 {
			a.sweptThrough = next
			if order == 0 {
				a.unsweptKeys = a.unsweptKeys[1:]
			}
			return true, order == 0
		}

		removeRow(tx, local)
		a.sweptThrough = local
		a.unsweptKeys = a.unsweptKeys[1:]
	}
	return false, false
}

// keysAfter returns the keys of up to stepRows rows that sort above after, and not
// above through.
func keysAfter(v *engine.View, after, through binlog.Key) (keys []binlog.Key) {
	v.ScanRows(after, through, false, func(row binlog.Row) bool {
		keys = append(keys, bytes.Clone(row.Key))
		return len(keys) < stepRows
	})
	return keys
}

// removeRow deletes a row. The binlog has no delete for a queue's item, so that is
// logged as a pop from the nearer end.
func removeRow(tx *engine.Tx, key binlog.Key) {
	if key.Type() != binlog.Queue {
		tx.Delete(key)
		return
	}
	first, last, _ := tx.QueueEnds(key.Name())
	if key.Index()-first <= last-key.Index() {
		tx.Remove(binlog.OpQPopFront, key)
	} else {
		tx.Remove(binlog.OpQPopBack, key)
	}
}
