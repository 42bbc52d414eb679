// Package leveldb opens the LevelDB in a data folder, and keeps goleveldb's
// traps away from the engine: torn journals, errors that outlast their cause,
// and compactions without a speed limit.
package leveldb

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

	goleveldb "github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/filter"
	"github.com/syndtr/goleveldb/leveldb/iterator"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"github.com/syndtr/goleveldb/leveldb/storage"
	"github.com/syndtr/goleveldb/leveldb/util"

	"github.com/ssdbjet/ssdbjet/internal/base/diskspace"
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
	// PointReadPrefixes lists the first bytes of the keys that Get is to be quick for.
	PointReadPrefixes string
	// WrapFiles lets a test put a faulty disk under the store.
	WrapFiles func(storage.Storage) storage.Storage
}

// DB is an open store.
type DB struct {
	folder  string
	files   *deferredRemover
	options Options
	log     *slog.Logger

	current  atomic.Pointer[Handle]
	retiring sync.WaitGroup
	damage   damageLog
	stalls   stalls
}

// levelDB is what a Handle passes on: nothing that would write past its shortcuts.
type levelDB interface {
	NewIterator(*util.Range, *opt.ReadOptions) iterator.Iterator
	GetSnapshot() (*goleveldb.Snapshot, error)
	CompactRange(util.Range) error
}

// Handle is a database that stays open until Release.
type Handle struct {
	levelDB
	db       *goleveldb.DB
	store    *DB
	cache    *readCache
	filling  sync.WaitGroup
	closing  atomic.Bool
	fence    *fence
	throttle *throttle
	users    sync.RWMutex // held for writing only to close the database
	// unwritable is why the database could be opened only for reading, or nil.
	unwritable error
}

// Open opens the store in dir, and makes one if dir is no data folder yet. It
// refuses files that do not form one unbroken state, and leaves them as they are.
// On a disk that takes no writes the store opens for reading, and Write fails
// until a Reopen succeeds.
func Open(dir string, o Options, log *slog.Logger) (*DB, error) {
	if err := claimFolder(dir); err != nil {
		return nil, err
	}
	folder := filepath.Join(dir, storeFolder)
	if !beingMade(dir) && !exists(folder) {
		return nil, refusal(dir, errNoStore)
	}
	files, err := storage.OpenFile(folder, false)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("%s is in use by another ssdbjet: stop that one, or choose another --dir", dir)
	} else if err != nil {
		return nil, fmt.Errorf("cannot open the data folder: %w: mend that, or choose another --dir", err)
	}
	if o.WrapFiles != nil {
		files = o.WrapFiles(files)
	}
	d := &DB{folder: folder, files: &deferredRemover{Storage: files, removed: map[storage.FileDesc]bool{}}, options: o, log: log}
	d.damage.log = log
	if err := d.start(dir); err != nil {
		_ = files.Close() // the failure to open says more
		return nil, refusal(dir, err)
	}
	return d, nil
}

// refusal says why the store in dir does not open, and what to do about it.
func refusal(dir string, cause error) error {
	advice := "mend that, and start again"
	switch {
	case errors.Is(cause, errNoStore):
		advice = fmt.Sprintf("put %s back, or empty %s to start a new node", filepath.Join(dir, storeFolder), dir)
	case IsDamage(cause):
		advice = "promote a replica if this is the master, and start this node as a replica with an empty --dir, or restore a backup"
	case outOfFiles(cause):
		advice = "raise the limit on open files (`ulimit -n`, or LimitNOFILE under systemd)"
	}
	return fmt.Errorf("cannot open the store in %s: %w: %s", dir, cause, advice)
}

// start opens the database for the first time.
func (d *DB) start(dir string) error {
	found, err := inspect(d.files)
	switch {
	case errors.Is(err, errNoStore) && beingMade(dir):
		err = d.create()
	case err == nil:
		found.report(d.log)
		err = d.openOrRead(found)
	}
	if err == nil {
		finishMaking(dir)
	}
	return err
}

// create makes an empty database.
func (d *DB) create() error {
	// An earlier try may have got as far as a manifest.
	manifests, err := d.files.List(storage.TypeManifest)
	if err != nil {
		return err
	}
	for _, fd := range manifests {
		if err := d.files.Remove(fd); err != nil {
			return err
		}
	}
	return d.open(nil, nil)
}

// openOrRead opens the database, if need be only for reading: to open it for
// writing, goleveldb must turn the journals into tables.
func (d *DB) openOrRead(found *inspection) error {
	cause := d.open(found, nil)
	if cause == nil || IsDamage(cause) {
		return cause
	}
	found, err := inspect(d.files) // the failed try may have got part of the way
	if err != nil {
		return err
	}
	return d.open(found, cause)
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
		WriteL0SlowdownTrigger: slowdownAtTables,
		WriteL0PauseTrigger:    3 * compactAtTables,
		DisableSeeksCompaction: true,
		NoWriteMerge:           true, // there is one writer
		// The pool mixes table-sized buffers with those for large blocks, so a
		// block above 16 KiB could take 8 MiB, of memory and of the cache.
		DisableBufferPool: true,
		// With it, a full disk hangs Write and Close.
		DisableLargeBatchTransaction: true,
		// The inspection has cut off what is damaged. Skipping a record instead
		// would leave a hole below the store's position.
		Strict: opt.DefaultStrict | opt.StrictJournal,
	}
}

// open opens the database as it was found, or a new one if found is nil. With a
// reason why it is unwritable, it opens it for reading only.
func (d *DB) open(found *inspection, unwritable error) (err error) {
	options := d.options.levelDB()
	options.ReadOnly = unwritable != nil
	if found != nil && !options.ReadOnly {
		if err := found.emptyVoidJournals(d.files); err != nil {
			return err
		}
	}
	files := &recovery{Storage: &damageMonitor{Storage: d.files, damage: &d.damage}, found: found}
	h := &Handle{store: d, fence: &fence{Storage: files}, unwritable: unwritable}
	h.throttle = newThrottle(&journalSyncer{Storage: h.fence, folder: d.folder}, d.options.CompactionSpeed)
	if h.db, err = goleveldb.Open(h.throttle, options); err != nil {
		h.fence.shut()
		return err
	}
	files.found = nil // it holds the journals in memory
	h.levelDB = h.db
	h.throttle.watch(h.db)
	h.cache = newShortcuts(d.options)
	h.filling.Go(func() {
		_ = d.RecordDamage(h.cache.keys.take(h.db, d.options.PointReadPrefixes, &h.closing)) // Get works without it
	})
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

// SizeOf estimates the bytes that each range takes in tables.
func (h *Handle) SizeOf(ranges []util.Range) (goleveldb.Sizes, error) {
	sizes, err := h.db.SizeOf(ranges)
	return sizes, h.store.RecordDamage(err)
}

func (h *Handle) close() error {
	h.throttle.watch(nil)
	h.closing.Store(true)
	h.filling.Wait()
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
	if err := diskspace.Probe(d.folder, 2*uint64(d.options.levelDB().WriteBuffer)); err != nil {
		return err
	}
	old := d.current.Load()
	if !old.fence.done {
		d.files.hold()
		old.fence.shut()
	}
	found, err := inspect(d.files)
	if err == nil {
		err = d.open(found, nil)
	}
	if err != nil {
		return d.RecordDamage(err)
	}
	found.report(d.log)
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
