package ldbread

import (
	"bytes"

	"github.com/syndtr/goleveldb/leveldb/iterator"
	"github.com/syndtr/goleveldb/leveldb/util"
)

// Iterator walks a range of keys in order. It merges the keys of the tables with the
// newer writes of the journals. Where both have a key, the journals win.
type Iterator struct {
	// Key and Value are valid until the next call of Next.
	Key, Value []byte

	tables, journal iterator.Iterator
	// These say which of the two iterators are at the current key, and so must move
	// at the next call of Next.
	atTables, atJournal bool
}

// Scan returns an Iterator over the keys from start up to, but without, limit. A nil
// bound is open. The caller must close the Iterator.
func (db *DB) Scan(start, limit []byte) *Iterator {
	keys := &util.Range{Start: start, Limit: limit}
	return &Iterator{
		tables:    db.tables.NewIterator(keys, nil),
		journal:   db.journal.NewIterator(keys),
		atTables:  true,
		atJournal: true,
	}
}

// Next moves to the next key. When it returns false, Err tells an error from the end
// of the range.
func (it *Iterator) Next() bool {
	for it.advance() {
		if !it.atJournal {
			it.Key = it.tables.Key()
			it.Value = it.tables.Value()
			return true
		}
		if value, isPut := decodeOverlayValue(it.journal.Value()); isPut {
			it.Key = it.journal.Key()
			it.Value = value
			return true
		}
		// A journal has deleted this key.
	}
	return false
}

// advance moves to the next key that either iterator has, deleted or not.
func (it *Iterator) advance() bool {
	if it.atTables {
		it.tables.Next()
	}
	if it.atJournal {
		it.journal.Next()
	}

	it.atTables = it.tables.Valid()
	it.atJournal = it.journal.Valid()
	if !it.atTables {
		// After an error in the tables, going on with the journals alone would skip keys.
		return it.atJournal && it.tables.Error() == nil
	}
	if it.atJournal {
		order := bytes.Compare(it.tables.Key(), it.journal.Key())
		it.atTables = order <= 0
		it.atJournal = order >= 0
	}
	return true
}

// Err returns the error that ended the iteration early, if there was one.
func (it *Iterator) Err() error { return it.tables.Error() }

// Close releases the iterator.
func (it *Iterator) Close() {
	it.tables.Release()
	it.journal.Release()
}
