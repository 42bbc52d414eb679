package engine

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/tidwall/btree"
)

// This file has the two indexes by which reads find the writes in an overlay.
//
// Lookups use a hash table with linear probing, in which each slot refers to the latest
// entry of one key. Unlike a Go map, it needs no copy of the keys. Scans use a B-tree of
// the keys. Each index catches up with the list of entries when it is used.

// minSlots is the smallest size of the hash table. Every size is a power of two.
const minSlots = 256

var slotSeed = maphash.MakeSeed()

// entryRef is an index into overlay.entries plus one, so that zero refers to no entry.
type entryRef int32

// find returns the latest write to key, or nil.
func (o *overlay) find(key []byte) *entry {
	i := o.latestIndex(key)
	if i < 0 {
		return nil
	}
	o.work += int64(len(o.entries[i].value) / WorkBytes)
	return &o.entries[i]
}

// latestIndex returns the index of the latest write to key, or -1.
func (o *overlay) latestIndex(key []byte) int {
	if len(o.entries) == 0 {
		return -1
	}
	o.growSlots()
	for ; o.hashedCount < len(o.entries); o.hashedCount++ {
		write := &o.entries[o.hashedCount]
		slot := o.slotFor(write.key)
		write.previous = *slot
		*slot = entryRef(o.hashedCount + 1)
	}
	return int(*o.slotFor(key)) - 1
}

// slotFor returns the slot that key has, or else the empty slot that it would get.
func (o *overlay) slotFor(key []byte) *entryRef {
	mask := uint64(len(o.slots) - 1)
	for i := maphash.Bytes(slotSeed, key); ; i++ {
		slot := &o.slots[i&mask]
		if *slot == 0 || bytes.Equal(o.entries[*slot-1].key, key) {
			return slot
		}
	}
}

// growSlots keeps the hash table at most half full. Growing empties the table, and the
// caller then hashes all the entries again.
func (o *overlay) growSlots() {
	count := len(o.entries)
	if 2*count <= len(o.slots) {
		return
	}
	size := max(minSlots, 2<<bits.Len(uint(count)))
	o.slots = slices.Grow(o.slots[:0], size)[:size]
	clear(o.slots)
	o.hashedCount = 0
}

// truncateIndexes makes the indexes cover no more than the first count entries.
func (o *overlay) truncateIndexes(count int) {
	// Emptying a slot would normally break the probe sequences that pass through it. It
	// is safe here because the slots are emptied in the reverse of the order in which
	// they were filled, so no remaining key has probed past one of them.
	for ; o.hashedCount > count; o.hashedCount-- {
		write := o.entries[o.hashedCount-1]
		*o.slotFor(write.key) = write.previous
	}
	// The B-tree keeps the discarded keys, and iterate skips them.
	o.sortedCount = min(o.sortedCount, count)
}

// iterate returns a function that yields the latest write to each key from start up to
// but not including limit, in key order or its reverse. At the end it yields nil.
func (o *overlay) iterate(start, limit []byte, reverse bool) func() *entry {
	if o.sortedKeys == nil {
		o.sortedKeys = new(btree.Set[string])
	}
	for ; o.sortedCount < len(o.entries); o.sortedCount++ {
		o.sortedKeys.Insert(string(o.entries[o.sortedCount].key))
	}

	keys := o.sortedKeys.Iter()
	var valid bool
	switch {
	case !reverse:
		valid = keys.Seek(string(start))
	case keys.Seek(string(limit)):
		valid = keys.Prev()
	default: // Every key is below the limit.
		valid = keys.Last()
	}

	return func() *entry {
		for valid && keys.Key() >= string(start) && keys.Key() < string(limit) {
			o.work++
			write := o.find([]byte(keys.Key()))
			if reverse {
				valid = keys.Prev()
			} else {
				valid = keys.Next()
			}
			if write != nil { // It is nil if the key's write was rolled back.
				return write
			}
		}
		return nil
	}
}
