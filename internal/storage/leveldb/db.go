package leveldb

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	goleveldb "github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/internal/base/diskspace"
)

// DB is an open store. It holds the lock on the folder, and outlives any one goleveldb
// database, because Reopen replaces that. Call Acquire to read or write.
type DB struct {
	storeDir string // The folder with LevelDB's files.
	files    *deferredRemover
	options  Options
	log      *slog.Logger

	current atomic.Pointer[Handle]
	// retiring counts the goroutines that are closing the handles which Reopen has replaced.
	retiring sync.WaitGroup

	damage damageRecord
	stalls stallCounter
}

// Open opens the store in the data folder dir, and creates one if dir is not a data folder
// yet. It refuses files that do not form one consistent state, and leaves them unchanged.
//
// If the disk takes no writes, the store opens for reading only. Handle.Write then fails
// until a Reopen has succeeded.
func Open(dir string, options Options, log *slog.Logger) (*DB, error) {
	if err := checkOrCreateFolder(dir); err != nil {
		return nil, err
	}
	storeDir := filepath.Join(dir, storeFolder)
	if !isBeingCreated(dir) && !exists(storeDir) {
		return nil, openError(dir, errNoStore)
	}

	files, err := storage.OpenFile(storeDir, false)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("%s is in use by another ssdbjet: stop that one, or choose another --dir", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the data folder: %w: %s", err, folderHint)
	}
	if options.WrapFiles != nil {
		files = options.WrapFiles(files)
	}

	d := &DB{storeDir: storeDir, files: newDeferredRemover(files), options: options, log: log}
	d.damage.log = log
	if err := d.openFirstHandle(dir); err != nil {
		_ = files.Close() // The error from opening is the one to report.
		return nil, openError(dir, err)
	}
	return d, nil
}

// openFirstHandle opens the database that the folder has, or creates one in a new folder.
func (d *DB) openFirstHandle(dir string) error {
	inspected, err := inspect(d.files)
	switch {
	case errors.Is(err, errNoStore) && isBeingCreated(dir):
		err = d.create()
	case err == nil:
		inspected.logWarnings(d.log)
		err = d.openWritableOrReadOnly(inspected)
	}
	if err != nil {
		return err
	}
	finishCreating(dir)
	return nil
}

// create makes an empty database.
func (d *DB) create() error {
	// An earlier attempt may have been interrupted after it had written a manifest.
	manifests, err := d.files.List(storage.TypeManifest)
	if err != nil {
		return err
	}
	for _, manifest := range manifests {
		if err := d.files.Remove(manifest); err != nil {
			return err
		}
	}
	return d.openHandle(nil, nil)
}

// openWritableOrReadOnly opens the database for writing if it can. For that, goleveldb must
// flush the journals to tables, which fails on a full or read-only disk. The database is
// then opened for reading only.
func (d *DB) openWritableOrReadOnly(inspected *inspection) error {
	writeErr := d.openHandle(inspected, nil)
	if writeErr == nil || IsDamage(writeErr) {
		return writeErr
	}
	// The failed attempt may have changed some files, so they are inspected again.
	inspected, err := inspect(d.files)
	if err != nil {
		return err
	}
	return d.openHandle(inspected, writeErr)
}

// openHandle opens the database in the state that an inspection has found, and makes it the
// current handle. With a nil inspection it creates a new database. If readOnlyCause is not
// nil, the database is opened for reading only, and writes fail with that error.
func (d *DB) openHandle(inspected *inspection, readOnlyCause error) error {
	options := d.options.goleveldbOptions()
	options.ReadOnly = readOnlyCause != nil
	if inspected != nil && !options.ReadOnly {
		if err := inspected.emptyDiscardedJournals(d.files); err != nil {
			return err
		}
	}

	// goleveldb reaches its files through these wrappers, from the last to the first.
	monitor := &damageMonitor{Storage: d.files, damage: &d.damage}
	recovery := &recoveryStorage{Storage: monitor, inspected: inspected}
	fence := &writeFence{Storage: recovery}
	syncer := &journalSyncer{Storage: fence, storeDir: d.storeDir}
	throttle := newThrottle(syncer, d.options.CompactionSpeed)

	db, err := goleveldb.Open(throttle, options)
	if err != nil {
		fence.shut()
		return err
	}
	recovery.inspected = nil // This frees the journals, which it holds in memory.
	throttle.watch(db)

	h := &Handle{
		directMethods: db,
		db:            db,
		store:         d,
		cache:         newReadCache(d.options),
		fence:         fence,
		throttle:      throttle,
		readOnlyCause: readOnlyCause,
	}
	h.filling.Go(func() {
		// Get works without the key filter, so an error matters only if it shows damage.
		err := h.cache.keys.fill(db, d.options.PointReadPrefixes, &h.closing)
		_ = d.RecordDamage(err)
	})
	d.current.Store(h)
	return nil
}

// Reopen clears the error that goleveldb keeps after a failed write. That write may turn out
// to have been stored.
//
// The new database is opened beside the old one. The old one serves all reads until then,
// and stays open for as long as its readers need it. If Reopen fails, nothing can be written
// until a later call succeeds. It must not be called concurrently with itself or with Close.
func (d *DB) Reopen() error {
	// Opening flushes the journals to tables. There are at most two journals, and each is
	// about as large as the write buffer.
	if err := diskspace.Probe(d.storeDir, 2*uint64(d.options.writeBufferSize())); err != nil {
		return err
	}

	// The old database must change no more files, and the new one must not remove tables
	// that the old one still reads. A failed Reopen may have arranged both already.
	old := d.current.Load()
	if !old.fence.isShut {
		d.files.hold()
		old.fence.shut()
	}

	inspected, err := inspect(d.files)
	if err == nil {
		err = d.openHandle(inspected, nil)
	}
	if err != nil {
		return d.RecordDamage(err)
	}
	inspected.logWarnings(d.log)

	d.retiring.Go(func() {
		_ = old.close() // This only repeats the write error that has just been cleared.
		d.files.release()
	})
	return nil
}

// Close waits for the reads that are under way, and closes the store.
func (d *DB) Close() error {
	err := d.current.Load().close()
	d.retiring.Wait()
	return errors.Join(err, d.files.Close())
}
