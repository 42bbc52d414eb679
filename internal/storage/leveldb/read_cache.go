package leveldb

import (
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"github.com/syndtr/goleveldb/leveldb/opt"
)

// readCache answers lookups without a search through LevelDB. That search is most of the
// cost of a read, and of a write that needs the old row. A key filter answers for keys that
// do not exist, and a value cache for keys that were used recently.
//
// Handle.Write keeps both in step with LevelDB, so Get never returns an outdated value.
type readCache struct {
	// coveredPrefixes says, by a key's first byte, whether the cache is used for the key.
	coveredPrefixes [256]bool
	keys            *keyFilter
	values          *valueCache
	hashes          []uint64 // A buffer for the hashes of the keys that Write is about to put.

	// writeSeqlock is incremented before and after each write. While it is odd, LevelDB may
	// have a write that the value cache lacks, so readers bypass that cache. A failed write
	// leaves it odd, because LevelDB may or may not have that write.
	writeSeqlock atomic.Uint64
}

func newReadCache(options Options) *readCache {
	c := &readCache{
		keys:   newKeyFilter(),
		values: newValueCache(max(options.valueCacheSize(), minValueCacheSize)),
	}
	for _, prefix := range []byte(options.PointReadPrefixes) {
		c.coveredPrefixes[prefix] = true
	}
	return c
}

func (c *readCache) covers(key []byte) bool { return len(key) > 0 && c.coveredPrefixes[key[0]] }

// writeInProgress reports whether a value of writeSeqlock tells readers to bypass the value cache.
func writeInProgress(seqlock uint64) bool { return seqlock%2 == 1 }

// lookup answers for a covered key from memory. Its results are those of Handle.Cached.
// seqlock must have been loaded from writeSeqlock before the call.
func (c *readCache) lookup(hash uint64, key []byte, seqlock uint64) (value []byte, exists, known bool) {
	if c.keys.excludes(hash) {
		return nil, false, true
	}
	if writeInProgress(seqlock) {
		return nil, false, false
	}
	shard := c.values.lockShard(hash)
	value, exists = shard.get(hash, key)
	shard.Unlock()
	return value, exists, exists
}

// Get returns the latest value of a key, or ErrNotFound.
func (h *Handle) Get(key []byte, options *ReadOptions) ([]byte, error) {
	cache := h.cache
	if !cache.covers(key) {
		return h.db.Get(key, options)
	}

	hash := xxhash.Sum64(key)
	seqlock := cache.writeSeqlock.Load()
	value, exists, known := cache.lookup(hash, key, seqlock)
	switch {
	case exists:
		return value, nil
	case known:
		return nil, ErrNotFound
	case writeInProgress(seqlock):
		return h.db.Get(key, options)
	}

	value, err := h.db.Get(key, options)
	if err != nil {
		return nil, err
	}
	// The value may be cached only if no write has begun since the seqlock was loaded. A
	// write that begins after this check has to wait for the shard's lock, so it replaces
	// the value that is cached here.
	shard := cache.values.lockShard(hash)
	if cache.writeSeqlock.Load() == seqlock {
		shard.put(hash, key, value)
	}
	shard.Unlock()
	return value, nil
}

// Cached is the part of Get that needs no search through LevelDB. If known is false, the
// caller has to use Get. Otherwise exists says whether the key exists. A cached value is at
// most a few KiB.
func (h *Handle) Cached(key []byte) (value []byte, exists, known bool) {
	if !h.cache.covers(key) {
		return nil, false, false
	}
	return h.cache.lookup(xxhash.Sum64(key), key, h.cache.writeSeqlock.Load())
}

// WriteOptions say how to store a batch.
type WriteOptions struct {
	// Sync makes the batch durable, together with all the batches before it.
	Sync bool
	// Bulk says that the batch's keys are unlikely to be read soon, as in a COPY. The value
	// cache is then cleared, which is cheaper than updating it.
	Bulk bool
}

// Write stores a batch atomically. Only one goroutine may call it at a time.
func (h *Handle) Write(batch *Batch, options WriteOptions) error {
	if h.readOnlyCause != nil {
		return h.readOnlyCause
	}

	// The key filter must have the keys before LevelDB does, or it would hide them from readers.
	cache := h.cache
	cache.hashes = cache.hashes[:0]
	_ = batch.Replay(hashCollector{cache}) // Replay never fails.
	cache.keys.add(cache.hashes...)

	previousWriteFailed := writeInProgress(cache.writeSeqlock.Or(1))
	h.store.stalls.beginWrite()
	err := h.db.Write(batch, &opt.WriteOptions{Sync: options.Sync})
	h.store.stalls.endWrite(h.db)
	if err != nil {
		return h.store.RecordDamage(err)
	}

	if options.Bulk || previousWriteFailed {
		cache.values.clear()
	} else {
		_ = batch.Replay(valueUpdater{cache})
	}
	cache.writeSeqlock.Add(1)
	return nil
}

// hashCollector is given the records of a batch, and collects the hashes of the covered keys
// that it puts.
type hashCollector struct{ cache *readCache }

func (c hashCollector) Put(key, _ []byte) {
	if c.cache.covers(key) {
		c.cache.hashes = append(c.cache.hashes, xxhash.Sum64(key))
	}
}

// Delete does nothing, since a key cannot be removed from a Bloom filter.
func (hashCollector) Delete([]byte) {}

// valueUpdater is given the records of a batch, and applies them to the value cache.
type valueUpdater struct{ cache *readCache }

func (u valueUpdater) Put(key, value []byte) {
	if u.cache.covers(key) {
		hash := xxhash.Sum64(key)
		shard := u.cache.values.lockShard(hash)
		shard.put(hash, key, value)
		shard.Unlock()
	}
}

func (u valueUpdater) Delete(key []byte) {
	if u.cache.covers(key) {
		hash := xxhash.Sum64(key)
		shard := u.cache.values.lockShard(hash)
		shard.delete(hash, key)
		shard.Unlock()
	}
}
