package leveldb

import (
	"sync"
	"sync/atomic"

	goleveldb "github.com/syndtr/goleveldb/leveldb"
)

// Handle is one open goleveldb database. It stays open from DB.Acquire until Release, even
// if DB.Reopen replaces it in the meantime. Its Get and Write are in read_cache.go.
type Handle struct {
	directMethods
	db    *goleveldb.DB
	store *DB

	cache    *readCache
	fence    *writeFence
	throttle *throttle
	// readOnlyCause is why the database could be opened only for reading, or nil.
	readOnlyCause error

	// users is held for reading from Acquire to Release, and for writing to close the database.
	users sync.RWMutex
	// filling is the goroutine that fills the key filter, and closing tells it to stop.
	filling sync.WaitGroup
	closing atomic.Bool
}

// directMethods are the methods of goleveldb that a Handle offers unchanged. None of them
// may change a key, because the read cache would not learn of it.
type directMethods interface {
	NewIterator(*Range, *ReadOptions) Iterator
	GetSnapshot() (*goleveldb.Snapshot, error)
	CompactRange(Range) error
}

// Acquire returns the current Handle, which the caller must release. It blocks only while
// the store is being closed.
func (d *DB) Acquire() *Handle {
	for {
		h := d.current.Load()
		if h.users.TryRLock() {
			return h
		}
		// The handle is being closed. If Reopen has replaced it, try its successor.
		// Otherwise the whole store is closing, and the caller gets the closed handle,
		// whose methods return errors.
		if h == d.current.Load() {
			h.users.RLock()
			return h
		}
	}
}

// Release ends the use of a Handle that Acquire returned.
func (h *Handle) Release() { h.users.RUnlock() }

// SizeOf estimates the bytes that each range takes in tables.
func (h *Handle) SizeOf(ranges []Range) (goleveldb.Sizes, error) {
	sizes, err := h.db.SizeOf(ranges)
	return sizes, h.store.RecordDamage(err)
}

// Stats fills in LevelDB's counters. The count and the time of write delays are this
// package's own, and include a stall that has not ended yet.
func (h *Handle) Stats(stats *Stats) error {
	err := h.db.Stats(stats)
	stats.WriteDelayCount, stats.WriteDelayDuration = h.store.stalls.totals()
	return err
}

// close waits until the handle has no users, and closes the database.
func (h *Handle) close() error {
	h.throttle.watch(nil) // Closing must not wait for a throttled compaction.
	h.closing.Store(true)
	h.filling.Wait()

	h.users.Lock()
	defer h.users.Unlock()
	return h.db.Close()
}
