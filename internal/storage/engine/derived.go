package engine

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

func absent(key binlog.Key) binlog.Row { return binlog.Row{Key: key, Deleted: true} }

// isTombstone tells the record of a delete from a row that was never there.
func isTombstone(row binlog.Row) bool { return !row.Exists() && !row.Equal(absent(row.Key)) }

// current returns the row or tombstone at key.
func (tx *Tx) current(key binlog.Key) binlog.Row {
	row, ok := tx.Stored(key)
	if !ok && tx.state.Mirrored {
		row, _, _ = tx.tombstone(key)
	}
	return row
}

// rowToOverwrite is current for a row that is about to be overwritten. It spares the
// read when nothing can depend on it, which is so for most plain keys.
func (tx *Tx) rowToOverwrite(key binlog.Key) binlog.Row {
	if !rowtype.Of(key.Type()).IsContainer() && !tx.state.Mirrored && (tx.state.Deadlines == 0 || !tx.ttlKeys.mayContain(key)) {
		return absent(key)
	}
	return tx.current(key)
}

// replace stores row in place of old, and brings all that is derived from rows
// in line. Every write to a row, on any kind of node, ends here.
func (tx *Tx) replace(old, row binlog.Row) {
	existed := old.Exists()
	exists := row.Exists()
	tx.state.clock = max(tx.state.clock, row.Newest())
	if exists {
		tx.scratch = row.AppendState(tx.scratch[:0])
		tx.overlay.put(row.Key, tx.scratch)
	} else {
		tx.overlay.delete(row.Key)
	}
	if isTombstone(old) {
		tx.deleteTombstone(old.Key)
	}
	if tx.state.Mirrored && isTombstone(row) {
		tx.putTombstone(row)
	}
	info := rowtype.Of(row.Key.Type())
	if info.CanExpire {
		tx.moveDeadline(row.Key, liveDeadline(old), liveDeadline(row))
	}
	if !info.IsContainer() {
		return
	}
	switch info.Order {
	case rowtype.ByScore:
		tx.moveScore(old, row)
	case rowtype.ByKey, rowtype.ByIndex:
		if existed != exists {
			tx.resize(row.Key, exists)
		}
	}
}

func liveDeadline(row binlog.Row) int64 {
	if !row.Exists() {
		return 0
	}
	return row.Deadline
}

func (tx *Tx) moveDeadline(key binlog.Key, from, to int64) {
	if from == to {
		return
	}
	if from != 0 {
		tx.overlay.delete(timeIndexKey(prefixExpiry, from, key))
		tx.state.Deadlines--
	}
	if to != 0 {
		tx.expiryIndex.add(tx, to, key)
		tx.ttlKeys.add(key)
		tx.state.Deadlines++
	}
}

func (tx *Tx) scoreMark(row binlog.Row) []byte {
	if !row.Exists() {
		return nil
	}
	score, err := strconv.ParseInt(string(row.Visible()), 10, 64)
	if err != nil {
		tx.abort(fmt.Errorf("%v: its score %w", row.Key, ErrNotInteger))
	}
	return sortableInt(score, row.Key.Field())
}

func (tx *Tx) moveScore(old, row binlog.Row) {
	from := tx.scoreMark(old)
	to := tx.scoreMark(row)
	if bytes.Equal(from, to) {
		return
	}
	name := row.Key.Name()
	b := tx.storedMeta(binlog.ZSet, name)
	prefix := orderPrefix(binlog.ZSet, name)
	if from != nil {
		tx.overlay.delete(append(prefix, from...))
		b.remove(binlog.ZSet, from)
	}
	if to != nil {
		tx.overlay.put(append(prefix, to...), nil)
		b.add(to)
	}
	tx.putMeta(binlog.ZSet, name, b)
}

// resize accounts for a hash field or queue item that has come or gone.
func (tx *Tx) resize(key binlog.Key, added bool) {
	if tx.shrinking != nil {
		tx.resizeMeta(tx.shrinking, key, added)
		return
	}
	b := tx.storedMeta(key.Type(), key.Name())
	tx.resizeMeta(&b, key, added)
	tx.putMeta(key.Type(), key.Name(), b)
}

func (tx *Tx) resizeMeta(b *containerMeta, key binlog.Key, added bool) {
	t := key.Type()
	name := key.Name()
	mark := key.Field()
	twin := false
	if rowtype.Of(t).Order == rowtype.ByIndex {
		mark = mark[:8]
		inside := b.size > 0 && bytes.Compare(mark, b.first) >= 0 && bytes.Compare(mark, b.last) <= 0
		if inside && (added || b.duplicateIndexes > 0) {
			tx.itemsAt(name, key.Index(), func(item binlog.Row) bool {
				twin = !bytes.Equal(item.Key, key)
				return !twin
			})
		}
	}
	switch {
	case twin && added:
		b.size++
		b.duplicateIndexes++
	case twin:
		b.size--
		b.duplicateIndexes--
	case added:
		b.add(mark)
	default:
		b.remove(t, mark)
	}
}

// tombstone returns the tombstone at key, and when it came to this node.
func (v *View) tombstone(key binlog.Key) (row binlog.Row, arrived int64, ok bool) {
	stored, ok := v.get(withPrefix(prefixTombstone, key))
	if !ok {
		return absent(key), 0, false
	}
	row, arrived = v.parseTombstone(key, stored)
	return row, arrived, true
}

func (v *View) parseTombstone(key, stored []byte) (row binlog.Row, arrived int64) {
	if len(stored) < 8 {
		v.fail(codec.ErrDamaged)
		return absent(key), 0
	}
	arrived, state := cutSortableInt(stored)
	return v.parse(key, state), arrived
}

func (tx *Tx) putTombstone(row binlog.Row) {
	tx.overlay.put(withPrefix(prefixTombstone, row.Key), row.AppendState(sortableInt(tx.now, nil)))
	tx.arrivalIndex.add(tx, tx.now, row.Key)
}

func (tx *Tx) deleteTombstone(key binlog.Key) {
	if _, arrived, ok := tx.tombstone(key); ok {
		tx.overlay.delete(withPrefix(prefixTombstone, key))
		tx.overlay.delete(timeIndexKey(prefixArrival, arrived, key))
	}
}
