// Package ldbread reads a LevelDB folder that another program wrote, and changes
// nothing in it.
//
// Opening the folder with goleveldb alone would be unsafe, for two reasons:
//
//   - goleveldb skips a journal whose writes are numbered below the manifest's last
//     sequence number. That is usual for C++ LevelDB, so the newest writes would be lost.
//   - goleveldb does not see C++ LevelDB's lock, so it would read a running server's folder.
//
// So goleveldb is shown only the tables (folder.go). This package replays the journals
// itself (journal.go), lays them over the tables (iterator.go), and takes both kinds of
// lock (lock_unix.go). Start reading at Open.
package ldbread

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"github.com/syndtr/goleveldb/leveldb/util"
)

// ErrInUse is wrapped by the error of Open when another program has the folder open.
var ErrInUse = errors.New("in use")

// DB is a LevelDB folder that is open for reading. It holds the folder's lock, so the
// program that owns the folder cannot start until Close.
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

// Open locks dir, and opens it for reading.
func Open(dir string) (*DB, error) {
	lock, err := lockShared(filepath.Join(dir, "LOCK"))
	if errors.Is(err, ErrInUse) {
		return nil, fmt.Errorf("%s is %w: stop the program that has it open", dir, err)
	}
	if err != nil {
		return nil, err
	}

	db, err := openLocked(dir, lock)
	if err != nil {
		lock.Close()
		return nil, fmt.Errorf("read the LevelDB in %s: %w", dir, err)
	}
	return db, nil
}

func openLocked(dir string, lock io.Closer) (*DB, error) {
	files, err := readFolder(dir)
	if err != nil {
		return nil, err
	}
	// This checks the manifest's numbers, so it must come before goleveldb reads them.
	if err := files.readRecords(files.manifestFile, files.manifest.Apply); err != nil {
		return nil, err
	}
	journal, err := files.replayJournals()
	if err != nil {
		return nil, err
	}
	tables, err := leveldb.Open(files, &opt.Options{ReadOnly: true, ErrorIfMissing: true, Strict: opt.StrictAll})
	if err != nil {
		return nil, err
	}
	return &DB{folder: files, lock: lock, tables: tables, journal: journal}, nil
}

// Close closes the files, and releases the lock.
func (db *DB) Close() error { return errors.Join(db.tables.Close(), db.lock.Close()) }

// Fingerprint returns a hash of the names, sizes and modification times of the
// database's files. It changes whenever the data do.
func (db *DB) Fingerprint() uint64 { return db.folder.fingerprint }

// Size estimates the bytes that the keys from start up to limit take in the tables.
func (db *DB) Size(start, limit []byte) int64 {
	sizes, _ := db.tables.SizeOf([]util.Range{{Start: start, Limit: limit}})
	return sizes.Sum()
}
