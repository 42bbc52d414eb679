package leveldb

import (
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	goleveldb "github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/opt"
)

// readCache spare a Get the search through LevelDB, which is most of the cost of
// a read, and of a write that needs the old row.
type readCache struct {
	covered [256]bool // by a key's first byte
	keys    *keyFilter
	values  *valueCache
	hashes  []uint64 // of the keys that Write is about to put
	// writeSeqlock rises before and after each write. While it is odd, LevelDB may have a
	// write that recent lacks. A failed write leaves it so.
	writeSeqlock atomic.Uint64
}

func newShortcuts(o Options) *readCache {
	s := &readCache{keys: newKeyFilter(), values: newValueCache(max(o.recentSize(), minValueCacheSize))}
	for _, first := range []byte(o.PointReadPrefixes) {
		s.covered[first] = true
	}
	return s
}

func (s *readCache) covers(key []byte) bool { return len(key) > 0 && s.covered[key[0]] }

// Get returns the latest value of a key, or goleveldb.ErrNotFound.
func (h *Handle) Get(key []byte, o *opt.ReadOptions) ([]byte, error) {
	s := h.cache
	if !s.covers(key) {
		return h.db.Get(key, o)
	}
	hash := xxhash.Sum64(key)
	turn := s.writeSeqlock.Load()
	if s.keys.excludes(hash) {
		return nil, goleveldb.ErrNotFound
	} else if turn%2 == 1 {
		return h.db.Get(key, o)
	}
	shard := s.values.lock(hash)
	value, ok := shard.get(hash, key)
	shard.Unlock()
	if ok {
		return value, nil
	}
	value, err := h.db.Get(key, o)
	if err != nil {
		return nil, err
	}
	// A write that begins after this look comes to the shard later, and wins.
	shard.Lock()
	if s.writeSeqlock.Load() == turn {
		shard.put(hash, key, value)
	}
	shard.Unlock()
	return value, nil
}

// Cached is Get as far as that needs no search through LevelDB. If known is false,
// Get has to be asked. A known key without a value does not exist. Values are
// at most a few KiB.
func (h *Handle) Cached(key []byte) (value []byte, exists, known bool) {
	s := h.cache
	if !s.covers(key) {
		return nil, false, false
	}
	hash := xxhash.Sum64(key)
	turn := s.writeSeqlock.Load()
	if s.keys.excludes(hash) {
		return nil, false, true
	} else if turn%2 == 1 {
		return nil, false, false
	}
	shard := s.values.lock(hash)
	value, exists = shard.get(hash, key)
	shard.Unlock()
	return value, exists, exists
}

// WriteOptions say how to store a batch.
type WriteOptions struct {
	// Sync makes the batch durable.
	Sync bool
	// Bulk says that its keys are unlikely to be read soon, as in a COPY.
	Bulk bool
}

// Write stores a batch atomically. It must not run beside itself.
func (h *Handle) Write(batch *goleveldb.Batch, o WriteOptions) error {
	if h.unwritable != nil {
		return h.unwritable
	}
	s := h.cache
	s.hashes = s.hashes[:0]
	_ = batch.Replay(counting{s}) // it never fails
	s.keys.add(s.hashes...)
	unsure := s.writeSeqlock.Or(1)%2 == 1
	h.store.stalls.begin()
	err := h.db.Write(batch, &opt.WriteOptions{Sync: o.Sync})
	h.store.stalls.end(h.db)
	if err != nil {
		return h.store.RecordDamage(err)
	}
	if o.Bulk || unsure {
		s.values.clear()
	} else {
		_ = batch.Replay(remembering{s})
	}
	s.writeSeqlock.Add(1)
	return nil
}

type counting struct{ *readCache }

func (c counting) Put(key, _ []byte) {
	if c.covers(key) {
		c.hashes = append(c.hashes, xxhash.Sum64(key))
	}
}

func (counting) Delete([]byte) {}

type remembering struct{ *readCache }

func (r remembering) Put(key, value []byte) {
	if r.covers(key) {
		hash := xxhash.Sum64(key)
		shard := r.values.lock(hash)
		shard.put(hash, key, value)
		shard.Unlock()
	}
}

func (r remembering) Delete(key []byte) {
	if r.covers(key) {
		hash := xxhash.Sum64(key)
		shard := r.values.lock(hash)
		shard.delete(hash, key)
		shard.Unlock()
	}
}
