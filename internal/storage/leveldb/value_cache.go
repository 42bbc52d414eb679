package leveldb

import (
	"bytes"
	"encoding/binary"
	"sync"
)

const (
	valueCacheShards = 256
	// maxCachedEntry is the largest key and value, taken together, that is cached.
	maxCachedEntry = 4 << 10
	// minValueCacheSize is the smallest size at which each shard holds a few such entries.
	minValueCacheSize = 4 * valueCacheShards * maxCachedEntry

	// An entry begins with the lengths of its key and its value, in two bytes each.
	entryHeaderSize = 4

	// A slot is 64 bits. The high 16 are a tag, which is the same bits of the key's hash. The
	// low 48 are the entry's offset. A slot of zero is empty.
	slotSize    = 8
	slotTagMask = 0xffff << 48
	// maxWritten is the offset at which a shard starts afresh, well before 48 bits overflow.
	maxWritten = 1 << 47
	// slotsPerBucket makes a bucket the size of one processor cache line.
	slotsPerBucket = 8
	// ringBytesPerIndexByte divides a shard's memory: 7/8 for entries and 1/8 for buckets.
	ringBytesPerIndexByte = 7
)

// valueCache holds the values that were last written or read, and evicts the oldest.
//
// It has no pointer or map entry for each value. So it costs the garbage collector nothing,
// and an update costs the writer about one processor cache miss.
type valueCache struct{ shards [valueCacheShards]cacheShard }

// cacheShard is a ring buffer of entries, with a hash index. An entry is a header, the key
// and the value. New entries overwrite the oldest ones. The shard must be locked for every
// method.
//
// An offset counts bytes from the first write to the shard, and never wraps around. So a slot
// need not be cleared when its entry is overwritten: its offset shows that it is too old.
type cacheShard struct {
	sync.Mutex
	ringSize uint64 // The size to which ring may grow.
	ring     []byte
	buckets  [][slotsPerBucket]uint64 // It is nil while the shard is empty.
	// written is the offset of the next entry. It starts at ringSize, so that no entry has
	// the offset 0, which would look like an empty slot.
	written uint64
}

func newValueCache(size int) *valueCache {
	c := new(valueCache)
	shardSize := size / valueCacheShards
	for i := range c.shards {
		c.shards[i].ringSize = uint64(shardSize / (ringBytesPerIndexByte + 1) * ringBytesPerIndexByte)
	}
	return c
}

// lockShard locks and returns the shard for a key's hash.
func (c *valueCache) lockShard(hash uint64) *cacheShard {
	shard := &c.shards[hash%valueCacheShards]
	shard.Lock()
	return shard
}

// clear empties the cache, and frees its memory.
func (c *valueCache) clear() {
	for i := range c.shards {
		shard := &c.shards[i]
		shard.Lock()
		shard.ring = nil
		shard.buckets = nil
		shard.Unlock()
	}
}

func slotOffset(slot uint64) uint64 { return slot &^ slotTagMask }

// parseEntry returns the key and the value of the entry at the start of data, without copying.
func parseEntry(data []byte) (key, value []byte) {
	keyEnd := entryHeaderSize + int(binary.LittleEndian.Uint16(data))
	valueEnd := keyEnd + int(binary.LittleEndian.Uint16(data[2:]))
	return data[entryHeaderSize:keyEnd], data[keyEnd:valueEnd]
}

// find returns a key's slot and its value within the ring. If the key is not cached, it
// returns the slot that the key should take, which is the oldest of its bucket, and nil.
func (s *cacheShard) find(hash uint64, key []byte) (slot *uint64, value []byte) {
	if s.buckets == nil {
		return nil, nil
	}
	bucket := &s.buckets[uint32(hash/valueCacheShards)%uint32(len(s.buckets))]
	oldest := &bucket[0]
	for i, candidate := range bucket {
		offset := slotOffset(candidate)
		sameTag := candidate&slotTagMask == hash&slotTagMask
		if sameTag && s.holdsEntryAt(offset) {
			entryKey, entryValue := parseEntry(s.ring[offset%s.ringSize:])
			if bytes.Equal(entryKey, key) {
				return &bucket[i], entryValue
			}
		}
		if offset < slotOffset(*oldest) {
			oldest = &bucket[i]
		}
	}
	return oldest, nil
}

// holdsEntryAt reports whether a slot's offset refers to an entry that has not been overwritten.
func (s *cacheShard) holdsEntryAt(offset uint64) bool {
	return offset != 0 && offset+s.ringSize >= s.written
}

// get returns a copy of a key's value, and whether the key is cached.
func (s *cacheShard) get(hash uint64, key []byte) ([]byte, bool) {
	_, value := s.find(hash, key)
	return bytes.Clone(value), value != nil
}

func (s *cacheShard) delete(hash uint64, key []byte) {
	if slot, value := s.find(hash, key); value != nil {
		*slot = 0
	}
}

func (s *cacheShard) put(hash uint64, key, value []byte) {
	if len(key)+len(value) > maxCachedEntry {
		s.delete(hash, key) // The key's older value must not stay cached.
		return
	}
	if s.buckets == nil || s.written >= maxWritten {
		s.reset()
	}

	slot, old := s.find(hash, key)
	if old != nil && len(old) == len(value) {
		copy(old, value)
		return
	}

	offset, entry := s.allocate(uint64(entryHeaderSize + len(key) + len(value)))
	binary.LittleEndian.PutUint16(entry, uint16(len(key)))
	binary.LittleEndian.PutUint16(entry[2:], uint16(len(value)))
	copy(entry[entryHeaderSize:], key)
	copy(entry[entryHeaderSize+len(key):], value)
	*slot = hash&slotTagMask | offset
}

// reset gives the shard an empty index and an empty ring.
func (s *cacheShard) reset() {
	indexSize := s.ringSize / ringBytesPerIndexByte
	s.ring = nil
	s.buckets = make([][slotsPerBucket]uint64, indexSize/(slotSize*slotsPerBucket))
	s.written = s.ringSize
}

// allocate takes the next size bytes of the ring, and returns their offset and the bytes.
func (s *cacheShard) allocate(size uint64) (offset uint64, entry []byte) {
	// An entry must not wrap around the end of the ring.
	if remaining := s.ringSize - s.written%s.ringSize; remaining < size {
		s.written += remaining
	}
	offset = s.written
	s.written += size

	// The ring grows as it is used, so that a small store does not take the whole cache.
	start := offset % s.ringSize
	end := start + size
	if end > uint64(len(s.ring)) {
		const growthFactor = 4
		grown := make([]byte, min(s.ringSize, growthFactor*end))
		copy(grown, s.ring)
		s.ring = grown
	}
	return offset, s.ring[start:end]
}
