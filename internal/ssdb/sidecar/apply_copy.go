package sidecar

import (
	"bytes"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// placeOf returns where a key of COPY sorts among our rows, even if it is none.
func placeOf(raw []byte) binlog.Key {
	key, kind, _ := format.ParseKey(raw)
	switch {
	case kind == format.Deadline:
		return binlog.ZSetKey([]byte(format.ExpirySet), key.Field())
	case kind == format.Derived && len(raw) >= 10:
		return binlog.Prefix(binlog.Queue, raw[2:len(raw)-8])
	}
	return key
}

// copyRow applies a record of COPY, unless there was too much to sweep first.
func (r *applier) copyRow(tx *engine.Tx, rec format.Record) (done bool, err error) {
	place := placeOf(rec.Key)
	if place == nil {
		// The cursor stays behind, since it must be a place among our rows.
		return true, r.write(tx, rec)
	}
	if r.Copied || bytes.Compare(rec.Key, r.Cursor) <= 0 {
		return false, fmt.Errorf("SSDB copied the key %.60q out of turn", rec.Key)
	}
	held := true
	if place.Compare(r.swept) > 0 {
		if done, held = r.sweep(tx, place); !done {
			return false, nil
		}
	}
	if !held && place.Valid() && string(place.Name()) != format.ExpirySet {
		r.noteSize(place, len(rec.Value))
		tx.Insert(place, rec.Value, 0)
	} else {
		err = r.write(tx, rec)
	}
	r.Cursor = append(r.Cursor[:0], rec.Key...)
	r.copied++
	return err == nil, err
}

// sweep removes our rows between the last key of COPY and the next, and reports
// whether it got there, and whether we hold that next row.
func (r *applier) sweep(tx *engine.Tx, next binlog.Key) (done, held bool) {
	for tx.LoggedBytes() < stepBytes && tx.Err() == nil {
		if len(r.old) == 0 {
			r.old = keysAfter(&tx.View, r.swept, binlog.EndKey())
			if len(r.old) < stepRows {
				r.old = append(r.old, binlog.EndKey())
			}
		}
		if order := r.old[0].Compare(next); order >= 0 {
			r.swept = next
			if order == 0 {
				r.old = r.old[1:]
			}
			return true, order == 0
		}
		r.swept = r.old[0]
		r.old = r.old[1:]
		remove(tx, r.swept)
	}
	return false, false
}

// keysAfter returns the keys of up to stepRows rows in a range.
func keysAfter(v *engine.View, after, through binlog.Key) (keys []binlog.Key) {
	v.ScanRows(after, through, false, func(row binlog.Row) bool {
		keys = append(keys, bytes.Clone(row.Key))
		return len(keys) < stepRows
	})
	return keys
}

// remove deletes a row. It logs a queue's item as popped from the nearer end.
func remove(tx *engine.Tx, key binlog.Key) {
	if key.Type() != binlog.Queue {
		tx.Delete(key)
	} else if first, last, _ := tx.QueueEnds(key.Name()); key.Index()-first <= last-key.Index() {
		tx.Remove(binlog.OpQPopFront, key)
	} else {
		tx.Remove(binlog.OpQPopBack, key)
	}
}
