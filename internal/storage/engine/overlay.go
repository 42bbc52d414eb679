package engine

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/tidwall/btree"

	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// overlay holds the writes of a group until they go to LevelDB as one batch.
// Its two indexes are built only as far as reads need them, so a group of blind
// writes pays for neither.
type overlay struct {
	arena   []byte // the latest chunk; entries keep the earlier ones alive
	entries []entry

	// slots is a hash table with linear probing, of each key's latest entry plus
	// one. Unlike a map it needs no copy of the keys. It covers entries[:mapped].
	slots  []int32
	mapped int
	sorted *btree.Set[string] // covers entries[:ranked]; may hold keys that were rolled back
	ranked int

	// While merging, update may reuse the entries from mergeFrom on.
	coalescing   bool
	coalesceFrom int
	work         int64 // see Tx.OverlayWork

	order []int
}

type entry struct {
	key, value []byte
	deleted    bool
	shadows    int32 // the earlier entry for this key, plus one
}

const (
	// keepBytes is the largest buffer that outlives a group, and keepEntries the
	// longest list of entries.
	keepBytes   = 8 << 20
	keepEntries = 1 << 16
	// chunkBytes is the size from which a buffer is followed by another, so that
	// growing it does not copy what it holds.
	chunkBytes = 1 << 20
	minSlots   = 256
)

var slotSeed = maphash.MakeSeed()

// recycle empties a buffer, and lets go of one that a large value has grown.
func recycle(b []byte) []byte {
	if cap(b) > keepBytes {
		return nil
	}
	return b[:0]
}

// hold returns a copy of b that lasts until reset.
func (o *overlay) hold(b []byte) []byte {
	if len(o.arena)+len(b) > max(cap(o.arena), chunkBytes) {
		// The writer takes the arena's length for the size of the group, which is
		// over groupBytes by now and must stay so.
		o.arena = make([]byte, groupBytes, groupBytes+max(len(b), chunkBytes))
	}
	at := len(o.arena)
	o.arena = append(o.arena, b...)
	return o.arena[at:len(o.arena):len(o.arena)]
}

func (o *overlay) add(e entry) {
	if len(o.entries) == cap(o.entries) {
		o.entries = slices.Grow(o.entries, len(o.entries)) // append would grow a long list by only a quarter
	}
	o.entries = append(o.entries, e)
}

func (o *overlay) put(key, value []byte) { o.add(entry{key: o.hold(key), value: o.hold(value)}) }

func (o *overlay) delete(key []byte) { o.add(entry{key: o.hold(key), deleted: true}) }

// update is put for a key that one command may write many times.
func (o *overlay) update(key, value []byte) {
	if o.coalescing {
		if i := o.latest(key); i >= o.coalesceFrom {
			o.entries[i].value = o.hold(value)
			o.entries[i].deleted = false
			return
		}
	}
	o.put(key, value)
}

// slot returns the slot that key has, or else the empty one that it would get.
func (o *overlay) slot(key []byte) *int32 {
	mask := uint64(len(o.slots) - 1)
	for i := maphash.Bytes(slotSeed, key); ; i++ {
		slot := &o.slots[i&mask]
		if *slot == 0 || bytes.Equal(o.entries[*slot-1].key, key) {
			return slot
		}
	}
}

// fitSlots keeps the table at most half full with n keys.
func (o *overlay) fitSlots(n int) {
	if 2*n > len(o.slots) {
		size := max(minSlots, 2<<bits.Len(uint(n)))
		o.slots = slices.Grow(o.slots[:0], size)[:size]
		clear(o.slots)
		o.mapped = 0
	}
}

// expect makes room for n more writes at once, which spares growing in stages.
func (o *overlay) expect(n int) {
	const closing = 8 // the box, the commit and the state
	o.entries = slices.Grow(o.entries, n+closing)
}

// latest returns the index of the latest write to key, or -1.
func (o *overlay) latest(key []byte) int {
	if len(o.entries) == 0 {
		return -1
	}
	o.fitSlots(len(o.entries))
	for ; o.mapped < len(o.entries); o.mapped++ {
		e := &o.entries[o.mapped]
		slot := o.slot(e.key)
		e.shadows = *slot
		*slot = int32(o.mapped + 1)
	}
	return int(*o.slot(key)) - 1
}

// find returns the latest write to key, or nil.
func (o *overlay) find(key []byte) *entry {
	i := o.latest(key)
	if i < 0 {
		return nil
	}
	o.work += int64(len(o.entries[i].value) / WorkBytes)
	return &o.entries[i]
}

// walk returns a function that yields the latest write to each key from start
// up to limit, in order, and then nil.
func (o *overlay) walk(start, limit []byte, reverse bool) func() *entry {
	if o.sorted == nil {
		o.sorted = new(btree.Set[string])
	}
	for ; o.ranked < len(o.entries); o.ranked++ {
		o.sorted.Insert(string(o.entries[o.ranked].key))
	}
	keys := o.sorted.Iter()
	var ok bool
	step := keys.Next
	switch {
	case !reverse:
		ok = keys.Seek(string(start))
	case keys.Seek(string(limit)):
		ok = keys.Prev()
		step = keys.Prev
	default:
		ok = keys.Last()
		step = keys.Prev
	}
	return func() *entry {
		for ok && keys.Key() >= string(start) && keys.Key() < string(limit) {
			o.work++
			e := o.find([]byte(keys.Key()))
			ok = step()
			if e != nil {
				return e
			}
		}
		return nil
	}
}

// truncate forgets all but the first n writes.
func (o *overlay) truncate(n int) {
	// Slots are emptied in the reverse of the order in which they were filled, so
	// no other key's probe leads across one.
	for ; o.mapped > n; o.mapped-- {
		e := o.entries[o.mapped-1]
		*o.slot(e.key) = e.shadows
	}
	clear(o.entries[n:])
	o.entries, o.ranked = o.entries[:n], min(o.ranked, n)
}

func (o *overlay) reset() {
	if cap(o.entries) > keepEntries {
		*o = overlay{}
		return
	}
	clear(o.entries)
	*o = overlay{arena: recycle(o.arena), entries: o.entries[:0], slots: o.slots[:0], order: o.order}
}

// fill adds each key's latest write to batch. They go in key order, in which
// LevelDB's skip list takes them much faster. batch must be empty, and only reset
// may follow.
func (o *overlay) fill(batch *leveldb.Batch) {
	o.order = slices.Grow(o.order[:0], len(o.entries))
	size := 0
	for i := range o.entries {
		o.order = append(o.order, i)
		size += 1 + 2*binary.MaxVarintLen32 + len(o.entries[i].key) + len(o.entries[i].value)
	}
	// A Batch that runs out of room grows by only some 3,000 records, which makes
	// filling a long one quadratic.
	if room := cap(batch.Dump()); size > room || room > keepBytes {
		*batch = *leveldb.NewBatch(size)
	}
	slices.SortFunc(o.order, func(a, b int) int {
		if c := bytes.Compare(o.entries[a].key, o.entries[b].key); c != 0 {
			return c
		}
		return cmp.Compare(a, b)
	})
	// A long run of new keys goes in faster still from its high end, since the
	// search for each place then passes none of the run.
	descending := len(o.order) > keepEntries
	for n := range o.order {
		if descending {
			n = len(o.order) - 1 - n
		}
		switch e := &o.entries[o.order[n]]; {
		case n+1 < len(o.order) && bytes.Equal(e.key, o.entries[o.order[n+1]].key):
		case e.deleted:
			batch.Delete(e.key)
		default:
			batch.Put(e.key, e.value)
		}
	}
	if size > keepBytes {
		// LevelDB is about to copy the batch, and need not find two copies in memory.
		clear(o.entries)
	}
}
