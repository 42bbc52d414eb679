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
	"sync/atomic"
	"syscall"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/filter"
	"github.com/syndtr/goleveldb/leveldb/iterator"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"github.com/syndtr/goleveldb/leveldb/storage"
	"github.com/syndtr/goleveldb/leveldb/util"

	"github.com/ssdbjet/ssdbjet/internal/disk"
)

// The defaults of Options.
const (
	DefaultCache       = 160 << 20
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
	// LookedUp lists the first bytes of the keys that Get is to be quick for.
	LookedUp string
	// Wrap lets a test put a faulty disk under the store.
	Wrap func(storage.Storage) storage.Storage
}

// DB is an open store.
type DB struct {
	folder  string
	files   *keeper
	options Options
	log     *slog.Logger

	current  atomic.Pointer[Handle]
	retiring sync.WaitGroup
}

// levelDB is what a Handle passes on: nothing that would write past its shortcuts.
type levelDB interface {
	NewIterator(*util.Range, *opt.ReadOptions) iterator.Iterator
	GetSnapshot() (*leveldb.Snapshot, error)
	SizeOf([]util.Range) (leveldb.Sizes, error)
	Stats(*leveldb.DBStats) error
	CompactRange(util.Range) error
}

// Handle is a database that stays open until Release.
type Handle struct {
	levelDB
	db        *leveldb.DB
	shortcuts *shortcuts
	counting  sync.WaitGroup
	closing   atomic.Bool
	fence     *fence
	throttle  *throttle
	users     sync.RWMutex // held for writing only to close the database
}

// Open opens the store in dir, and makes one if there is none.
func Open(dir string, o Options, log *slog.Logger) (*DB, error) {
	if err := claimFolder(dir); err != nil {
		return nil, err
	}
	folder := filepath.Join(dir, storeFolder)
	files, err := storage.OpenFile(folder, false)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("%s is in use by another ssdbjet: stop that one, or choose another --dir", dir)
	} else if err != nil {
		return nil, fmt.Errorf("cannot open the data folder: %w: mend that, or choose another --dir", err)
	}
	if o.Wrap != nil {
		files = o.Wrap(files)
	}
	d := &DB{folder: folder, files: &keeper{Storage: files, removed: map[storage.FileDesc]bool{}}, options: o, log: log}
	if err := d.open(); err != nil {
		_ = files.Close() // the failure to open says more
		return nil, fmt.Errorf("cannot open the store in %s: %w: if the disk is sound and has room, restore a backup or rebuild this node as a replica", dir, err)
	}
	return d, nil
}

// recentSize is the share of the cache that holds single values. They take far
// less work to find there than in a cached block.
func (o Options) recentSize() int { return cmp.Or(o.CacheSize, DefaultCache) / 4 * 3 }

func (o Options) levelDB() *opt.Options {
	compression := opt.SnappyCompression
	if o.NoCompression {
		compression = opt.NoCompression
	}
	return &opt.Options{
		BlockCacheCapacity:     cmp.Or(o.CacheSize, DefaultCache) - o.recentSize(),
		WriteBuffer:            cmp.Or(o.WriteBuffer, DefaultWriteBuffer),
		BlockSize:              o.BlockSize,
		OpenFilesCacheCapacity: o.MaxOpenFiles,
		Compression:            compression,
		Filter:                 filter.NewBloomFilter(10),
		CompactionTableSize:    8 << 20,
		BlockRestartInterval:   4,
		CompactionL0Trigger:    compactAtTables,
		WriteL0SlowdownTrigger: 2 * compactAtTables,
		WriteL0PauseTrigger:    3 * compactAtTables,
		DisableSeeksCompaction: true,
		NoWriteMerge:           true, // there is one writer
		// The pool mixes table-sized buffers with those for large blocks, so a
		// block above 16 KiB could take 8 MiB, of memory and of the cache.
		DisableBufferPool: true,
		// With it, a full disk hangs Write and Close.
		DisableLargeBatchTransaction: true,
		// recovery has cut off what is damaged. Skipping a record instead
		// would leave a hole below the store's position.
		Strict: opt.DefaultStrict | opt.StrictJournal,
	}
}

func (d *DB) open() (err error) {
	h := &Handle{fence: &fence{Storage: &recovery{Storage: d.files, log: d.log}}}
	h.throttle = newThrottle(&durable{Storage: h.fence, folder: d.folder}, d.options.CompactionSpeed)
	if h.db, err = leveldb.Open(h.throttle, d.options.levelDB()); err != nil {
		h.fence.shut()
		return err
	}
	h.levelDB = h.db
	h.throttle.watch(h.db)
	h.shortcuts = newShortcuts(d.options)
	h.counting.Go(func() { h.shortcuts.census.take(h.db, d.options.LookedUp, &h.closing) })
	d.current.Store(h)
	return nil
}

// Acquire returns the database. It waits only while the store is being closed.
func (d *DB) Acquire() *Handle {
	for {
		h := d.current.Load()
		if h.users.TryRLock() {
			return h
		} else if h == d.current.Load() {
			h.users.RLock()
			return h
		}
	}
}

// Release ends an Acquire.
func (h *Handle) Release() { h.users.RUnlock() }

func (h *Handle) close() error {
	h.throttle.watch(nil)
	h.closing.Store(true)
	h.counting.Wait()
	h.users.Lock()
	defer h.users.Unlock()
	return h.db.Close()
}

// Reopen clears the error that goleveldb keeps after a failed write. That write
// may turn out to be applied. The new database is opened beside the old one,
// which serves reads until then, and for as long as its readers need it. If
// Reopen fails, nothing can be written until one succeeds. It must not run
// beside itself or Close.
func (d *DB) Reopen() error {
	// The journals, two at most, are about to become tables.
	if err := disk.Probe(d.folder, 2*uint64(d.options.levelDB().WriteBuffer)); err != nil {
		return err
	}
	old := d.current.Load()
	if !old.fence.done {
		d.files.hold()
		old.fence.shut()
	}
	if err := d.open(); err != nil {
		return err
	}
	d.retiring.Go(func() {
		_ = old.close() // it repeats the error that has been cleared
		d.files.release()
	})
	return nil
}

// Close waits for reads under way, and closes the store.
func (d *DB) Close() error {
	err := d.current.Load().close()
	d.retiring.Wait()
	return errors.Join(err, d.files.Close())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
