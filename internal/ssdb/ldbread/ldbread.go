// Package ldbread reads a LevelDB folder that another program wrote, and
// changes nothing in it.
//
// goleveldb alone will not do: it skips a journal whose writes are numbered
// below the manifest's last sequence, which is usual for C++ LevelDB, and it
// does not see that library's lock.
package ldbread

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/iterator"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"github.com/syndtr/goleveldb/leveldb/util"
)

// ErrInUse is wrapped by the error of Open when a program has the folder open.
var ErrInUse = errors.New("in use")

// DB is an open folder. Its owner cannot start on it until Close.
type DB struct {
	folder  *folder
	lock    io.Closer
	tables  *leveldb.DB
	journal journalOverlay
}

// Exists reports whether dir holds a LevelDB.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "CURRENT"))
	return err == nil
}

// Open opens dir for reading.
func Open(dir string) (*DB, error) {
	lock, err := lockShared(filepath.Join(dir, "LOCK"))
	if errors.Is(err, ErrInUse) {
		return nil, fmt.Errorf("%s is %w: stop the program that has it open", dir, err)
	} else if err != nil {
		return nil, err
	}
	db := &DB{lock: lock}
	if db.folder, err = readFolder(dir); err == nil {
		db.journal, err = db.folder.replayJournals()
	}
	if err == nil {
		db.tables, err = leveldb.Open(db.folder, &opt.Options{ReadOnly: true, ErrorIfMissing: true, Strict: opt.StrictAll})
	}
	if err != nil {
		lock.Close()
		return nil, fmt.Errorf("read the LevelDB in %s: %w", dir, err)
	}
	return db, nil
}

// Close releases the folder.
func (db *DB) Close() error { return errors.Join(db.tables.Close(), db.lock.Close()) }

// Fingerprint changes whenever the data do.
func (db *DB) Fingerprint() uint64 { return db.folder.fingerprint }

// Size estimates the bytes on disk of the keys from start up to limit.
func (db *DB) Size(start, limit []byte) int64 {
	sizes, _ := db.tables.SizeOf([]util.Range{{Start: start, Limit: limit}})
	return sizes.Sum()
}

// An Iterator walks a range in key order.
type Iterator struct {
	// Key and Value are valid until the next call of Next.
	Key, Value []byte

	tables, journal         iterator.Iterator
	stepTables, stepJournal bool
}

// Scan returns an Iterator over the keys from start up to limit. Nil is open.
func (db *DB) Scan(start, limit []byte) *Iterator {
	r := &util.Range{Start: start, Limit: limit}
	return &Iterator{
		tables: db.tables.NewIterator(r, nil), journal: db.journal.NewIterator(r),
		stepTables: true, stepJournal: true,
	}
}

// Next moves to the next key. At false, ask Err whether that was the end.
func (it *Iterator) Next() bool {
	for {
		if it.stepTables {
			it.tables.Next()
		}
		if it.stepJournal {
			it.journal.Next()
		}
		it.stepTables, it.stepJournal = it.tables.Valid(), it.journal.Valid()
		if !it.stepTables && (!it.stepJournal || it.tables.Error() != nil) {
			return false
		}
		if it.stepTables && it.stepJournal {
			order := bytes.Compare(it.tables.Key(), it.journal.Key())
			it.stepTables = order <= 0
			it.stepJournal = order >= 0
		}
		if !it.stepJournal {
			it.Key, it.Value = it.tables.Key(), it.tables.Value()
			return true
		}
		if v := it.journal.Value(); len(v) > 0 {
			it.Key = it.journal.Key()
			it.Value = v[1:]
			return true
		}
	}
}

// Err returns what ended the walk early, if anything did.
func (it *Iterator) Err() error { return it.tables.Error() }

// Close releases the iterator.
func (it *Iterator) Close() {
	it.tables.Release()
	it.journal.Release()
}
