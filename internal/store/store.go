// Package store opens the LevelDB in a data folder, and keeps goleveldb's
// traps away from the engine: torn journals, errors that outlast their cause,
// and compactions without a speed limit.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/filter"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"github.com/syndtr/goleveldb/leveldb/storage"
)

// The defaults of Options.
const (
	DefaultCache       = 64 << 20
	DefaultWriteBuffer = 16 << 20
)

// Options tune a store. The zero value is the defaults.
type Options struct {
	// CacheSize, WriteBuffer and BlockSize are in bytes.
	CacheSize, WriteBuffer, BlockSize int
	MaxOpenFiles                      int
	NoCompression                     bool
	// CompactionSpeed limits the bytes a second that compactions write.
	CompactionSpeed int64
	// Wrap lets a test put a faulty disk under the store.
	Wrap func(storage.Storage) storage.Storage
}

// DB is an open store.
type DB struct {
	files   *throttle
	options *opt.Options
	log     *slog.Logger

	mu sync.RWMutex // held for writing only to replace or close db
	db *leveldb.DB
}

// Open opens the store in dir, and makes one if there is none.
func Open(dir string, o Options, log *slog.Logger) (*DB, error) {
	if err := claimFolder(dir); err != nil {
		return nil, err
	}
	files, err := storage.OpenFile(filepath.Join(dir, storeFolder), false)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("%s is in use by another ssdbjet: stop that one, or choose another --dir", dir)
	} else if err != nil {
		return nil, fmt.Errorf("cannot open the data folder: %w: mend that, or choose another --dir", err)
	}
	if o.Wrap != nil {
		files = o.Wrap(files)
	}
	d := &DB{files: newThrottle(files, o.CompactionSpeed), options: o.levelDB(), log: log}
	if err := d.open(); err != nil {
		_ = files.Close() // the failure to open says more
		return nil, fmt.Errorf("cannot open the store in %s: %w: if the disk is sound and has room, restore a backup or rebuild this node as a replica", dir, err)
	}
	return d, nil
}

func (o Options) levelDB() *opt.Options {
	compression := opt.SnappyCompression
	if o.NoCompression {
		compression = opt.NoCompression
	}
	return &opt.Options{
		BlockCacheCapacity:     cmp.Or(o.CacheSize, DefaultCache),
		WriteBuffer:            cmp.Or(o.WriteBuffer, DefaultWriteBuffer),
		BlockSize:              o.BlockSize,
		OpenFilesCacheCapacity: o.MaxOpenFiles,
		Compression:            compression,
		Filter:                 filter.NewBloomFilter(10),
		CompactionTableSize:    8 << 20,
		CompactionL0Trigger:    compactAtTables,
		WriteL0SlowdownTrigger: 4 * compactAtTables,
		WriteL0PauseTrigger:    6 * compactAtTables,
		DisableSeeksCompaction: true,
		NoWriteMerge:           true, // there is one writer
		// With it, a full disk hangs Write and Close.
		DisableLargeBatchTransaction: true,
		// repairJournals has cut off what is damaged. Skipping a record instead
		// would leave a hole below the store's position.
		Strict: opt.DefaultStrict | opt.StrictJournal,
	}
}

func (d *DB) open() error {
	if err := repairJournals(d.files.Storage, d.log); err != nil {
		return err
	}
	d.files.watch(nil)
	db, err := leveldb.Open(d.files, d.options)
	if err != nil {
		return err
	}
	d.db = db
	d.files.watch(db)
	return nil
}

// Acquire returns the database, which stays open until Release.
func (d *DB) Acquire() *leveldb.DB {
	d.mu.RLock()
	return d.db
}

// Release ends an Acquire.
func (d *DB) Release() { d.mu.RUnlock() }

// Reopen clears the error that goleveldb keeps after a failed write. That write
// may turn out to be applied. While the disk has no room, or a long read is
// under way, Reopen fails and leaves the database open for reads.
func (d *DB) Reopen() error {
	if err := d.probe(); err != nil {
		return err
	}
	// Lock would make new reads wait for the longest one.
	for tries := 0; !d.mu.TryLock(); tries++ {
		if tries == 1000 {
			return errors.New("a long read is under way")
		}
		time.Sleep(100 * time.Microsecond)
	}
	defer d.mu.Unlock()
	d.files.watch(nil)
	_ = d.db.Close() // it repeats the error that is being cleared
	return d.open()
}

// probe checks that there is room to turn the journals into tables.
func (d *DB) probe() error {
	fd := storage.FileDesc{Type: storage.TypeTemp}
	file, err := d.files.Create(fd)
	if err != nil {
		return err
	}
	block := make([]byte, 1<<20)
	for written := 0; written < 2*d.options.WriteBuffer && err == nil; written += len(block) {
		_, err = file.Write(block)
	}
	if err == nil {
		err = file.Sync()
	}
	return cmp.Or(err, file.Close(), d.files.Remove(fd))
}

// Close waits for reads under way, and closes the store.
func (d *DB) Close() error {
	d.files.watch(nil)
	d.mu.Lock()
	defer d.mu.Unlock()
	return errors.Join(d.db.Close(), d.files.Close())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
