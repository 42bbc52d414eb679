package leveldb

import (
	"bytes"
	"encoding/binary"
	"sync"
)

const (
	recentShards = 256
	// maxCachedEntry bounds a key and its value in recent.
	maxCachedEntry = 4 << 10
	// minValueCacheSize is the smallest size at which each shard holds a few such.
	minValueCacheSize = 4 * recentShards * maxCachedEntry

	// A slot is 16 bits of a key's hash, and 48 that say where its entry begins.
	tagMask     = 0xffff << 48
	bucketSlots = 8
	entryHead   = 4
)

// valueCache holds the values last written or read, and drops the oldest. It has no
// pointer or map entry for a value, so it costs the garbage collector nothing,
// and the one writer about one cache miss.
type valueCache struct{ shards [recentShards]shard }

// shard is a ring of entries: the two lengths, the key, the value.
type shard struct {
	sync.Mutex
	size    uint64 // what ring may grow to
	ring    []byte
	buckets [][bucketSlots]uint64
	// written counts the bytes that have gone into the ring. It begins at size, so
	// that no entry is at 0, which marks an empty slot.
	written uint64
}

func newValueCache(size int) *valueCache {
	r := new(valueCache)
	for i := range r.shards {
		r.shards[i].size = uint64(size / recentShards / 8 * 7) // the rest is for buckets
	}
	return r
}

// lock returns the shard of a key's hash, locked.
func (r *valueCache) lock(hash uint64) *shard {
	s := &r.shards[hash%recentShards]
	s.Lock()
	return s
}

func (r *valueCache) clear() {
	for i := range r.shards {
		s := &r.shards[i]
		s.Lock()
		s.ring = nil
		s.buckets = nil
		s.Unlock()
	}
}

// find returns the slot and the value of a key. Without them it returns the
// oldest slot that the key may take, and nil.
func (s *shard) find(hash uint64, key []byte) (slot *uint64, value []byte) {
	if s.buckets == nil {
		return nil, nil
	}
	bucket := &s.buckets[uint32(hash/recentShards)%uint32(len(s.buckets))]
	slot = &bucket[0]
	for i, held := range bucket {
		at := held &^ tagMask
		if held&tagMask == hash&tagMask && at != 0 && at+s.size >= s.written {
			entry := s.ring[at%s.size:]
			keyEnd := entryHead + int(binary.LittleEndian.Uint16(entry))
			if bytes.Equal(entry[entryHead:keyEnd], key) {
				return &bucket[i], entry[keyEnd : keyEnd+int(binary.LittleEndian.Uint16(entry[2:]))]
			}
		}
		if at < *slot&^tagMask {
			slot = &bucket[i]
		}
	}
	return slot, nil
}

func (s *shard) get(hash uint64, key []byte) ([]byte, bool) {
	_, value := s.find(hash, key)
	return bytes.Clone(value), value != nil
}

func (s *shard) delete(hash uint64, key []byte) {
	if slot, value := s.find(hash, key); value != nil {
		*slot = 0
	}
}

func (s *shard) put(hash uint64, key, value []byte) {
	if len(key)+len(value) > maxCachedEntry {
		s.delete(hash, key)
		return
	}
	// Forgetting all is right for a new shard, and before a place outgrows its slot.
	if s.buckets == nil || s.written >= 1<<47 {
		s.ring, s.buckets, s.written = nil, make([][bucketSlots]uint64, s.size/7/(8*bucketSlots)), s.size
	}
	slot, old := s.find(hash, key)
	if old != nil && len(old) == len(value) {
		copy(old, value)
		return
	}
	length := uint64(entryHead + len(key) + len(value))
	if left := s.size - s.written%s.size; left < length {
		s.written += left
	}
	at := s.written % s.size
	if at+length > uint64(len(s.ring)) {
		grown := make([]byte, min(s.size, 4*(at+length)))
		copy(grown, s.ring)
		s.ring = grown
	}
	entry := binary.LittleEndian.AppendUint16(s.ring[at:at], uint16(len(key)))
	entry = append(binary.LittleEndian.AppendUint16(entry, uint16(len(value))), key...)
	copy(s.ring[at+uint64(len(entry)):], value)
	*slot, s.written = hash&tagMask|s.written, s.written+length
}
