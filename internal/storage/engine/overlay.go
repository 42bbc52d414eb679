package engine

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/tidwall/btree"

	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

const (
	// maxReusedBytes is the largest buffer, and maxReusedEntries the longest list of
	// entries, that is kept for the next write group. Larger ones are freed.
	maxReusedBytes   = 8 << 20
	maxReusedEntries = 1 << 16
	// chunkBytes is the size beyond which a buffer does not grow. Another one is started
	// instead, which avoids copying what the first one holds.
	chunkBytes = 1 << 20
)

// overlay holds the writes of a write group in memory, until they go to LevelDB as one
// batch. It is a list to which writes are appended, so a rollback only has to cut off
// the end. A key may be in the list several times, and its latest entry counts.
//
// Reads within the group need to find those writes. overlay_index.go has the two indexes
// that they use. An index is brought up to date only when a read needs it, so a group
// that only writes pays for neither.
type overlay struct {
	entries []entry
	// arena is the buffer into which keys and values are copied. When it is replaced, the
	// entries keep the old one alive. The writer uses its length as the size of the group.
	arena []byte

	// slots is the hash index. It covers entries[:hashedCount].
	slots       []entryRef
	hashedCount int
	// sortedKeys is the ordered index. It covers entries[:sortedCount], and may also
	// hold keys whose writes were rolled back.
	sortedKeys  *btree.Set[string]
	sortedCount int

	// While coalescing is set, update may overwrite entries[coalesceFrom:] in place.
	// See Tx.BeginCommand.
	coalescing   bool
	coalesceFrom int

	work       int64 // See Tx.OverlayWork.
	batchOrder []int // A buffer for fillBatch.
}

// entry is one put or delete of a raw key.
type entry struct {
	key, value []byte
	deleted    bool
	// previous is the earlier entry for the same key. The hash index sets it, and needs
	// it for a rollback.
	previous entryRef
}

// recycle empties a buffer for reuse, or frees it if a large value has made it grow.
func recycle(buffer []byte) []byte {
	if cap(buffer) > maxReusedBytes {
		return nil
	}
	return buffer[:0]
}

// copyToArena returns a copy of data that is valid until reset.
func (o *overlay) copyToArena(data []byte) []byte {
	if len(o.arena)+len(data) > max(cap(o.arena), chunkBytes) {
		// The group is over maxGroupBytes by now. The new arena starts at that length,
		// so that the writer still sees the group as full.
		o.arena = make([]byte, maxGroupBytes, maxGroupBytes+max(len(data), chunkBytes))
	}
	start := len(o.arena)
	o.arena = append(o.arena, data...)
	return o.arena[start:len(o.arena):len(o.arena)]
}

func (o *overlay) add(e entry) {
	if len(o.entries) == cap(o.entries) {
		// Double the list. By itself, append would grow a long one by only a quarter.
		o.entries = slices.Grow(o.entries, len(o.entries))
	}
	o.entries = append(o.entries, e)
}

func (o *overlay) put(key, value []byte) {
	o.add(entry{key: o.copyToArena(key), value: o.copyToArena(value)})
}

func (o *overlay) delete(key []byte) {
	o.add(entry{key: o.copyToArena(key), deleted: true})
}

// update is like put, for a key that one command may write many times. If the command
// has written the key before, update reuses that entry.
func (o *overlay) update(key, value []byte) {
	if o.coalescing {
		if i := o.latestIndex(key); i >= o.coalesceFrom {
			o.entries[i].value = o.copyToArena(value)
			o.entries[i].deleted = false
			return
		}
	}
	o.put(key, value)
}

// reserve makes room for count more writes at once, so that the list does not grow in stages.
func (o *overlay) reserve(count int) {
	// A few more entries follow: the container's metadata, the commit and the State.
	const trailingEntries = 8
	o.entries = slices.Grow(o.entries, count+trailingEntries)
}

// truncate discards all but the first count writes.
func (o *overlay) truncate(count int) {
	o.truncateIndexes(count)
	clear(o.entries[count:])
	o.entries = o.entries[:count]
}

// reset empties the overlay, and keeps its buffers unless they have grown large.
func (o *overlay) reset() {
	if cap(o.entries) > maxReusedEntries {
		*o = overlay{}
		return
	}
	clear(o.entries)
	*o = overlay{
		entries:    o.entries[:0],
		arena:      recycle(o.arena),
		slots:      o.slots[:0],
		batchOrder: o.batchOrder,
	}
}

// fillBatch adds the latest write of each key to batch, which must be empty. The writes
// go in key order, in which LevelDB's skip list inserts them much faster. Afterwards the
// overlay may only be reset.
func (o *overlay) fillBatch(batch *leveldb.Batch) {
	// A Batch that runs out of room grows by only some 3,000 records at a time, which
	// makes filling a long one quadratic. So it is given its full size in advance.
	size := o.maxBatchSize()
	if room := cap(batch.Dump()); size > room || room > maxReusedBytes {
		*batch = *leveldb.NewBatch(size)
	}

	// A long run of new keys is inserted faster still from its high end, because the
	// search for each key's place then passes none of the run.
	order := o.sortEntries()
	descending := len(order) > maxReusedEntries
	for i := range order {
		if descending {
			i = len(order) - 1 - i
		}
		write := &o.entries[order[i]]
		overwritten := i+1 < len(order) && bytes.Equal(write.key, o.entries[order[i+1]].key)
		if overwritten {
			continue
		}
		if write.deleted {
			batch.Delete(write.key)
		} else {
			batch.Put(write.key, write.value)
		}
	}

	if size > maxReusedBytes {
		// LevelDB is about to copy the batch. Let go of the overlay's copy first, so that
		// a large write is not in memory three times.
		clear(o.entries)
	}
}

// maxBatchSize returns an upper bound on the size of a batch that holds every entry.
func (o *overlay) maxBatchSize() int {
	// Each record of a batch has a type byte and two lengths.
	const recordOverhead = 1 + 2*binary.MaxVarintLen32
	size := 0
	for i := range o.entries {
		size += recordOverhead + len(o.entries[i].key) + len(o.entries[i].value)
	}
	return size
}

// sortEntries returns the indexes of the entries in key order. The entries of one key
// stay in the order in which they were written.
func (o *overlay) sortEntries() []int {
	o.batchOrder = slices.Grow(o.batchOrder[:0], len(o.entries))
	for i := range o.entries {
		o.batchOrder = append(o.batchOrder, i)
	}
	slices.SortFunc(o.batchOrder, func(a, b int) int {
		if byKey := bytes.Compare(o.entries[a].key, o.entries[b].key); byKey != 0 {
			return byKey
		}
		return cmp.Compare(a, b)
	})
	return o.batchOrder
}
