package engine

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/tidwall/btree"
)

// overlay holds the writes of a group until they go to LevelDB as one batch.
// Its two indexes are built only as far as reads need them, so a group of blind
// writes pays for neither.
type overlay struct {
	arena   []byte
	entries []entry

	latest map[string]int // covers entries[:mapped]
	mapped int
	sorted *btree.Set[string] // covers entries[:ranked]; may hold keys that were rolled back
	ranked int

	order []int
}

type entry struct {
	key, value []byte
	deleted    bool
	shadows    int // the earlier entry for this key, plus one
}

// keepBytes is the largest buffer that outlives a group.
const keepBytes = 8 << 20

// recycle empties a buffer, and lets go of one that a large value has grown.
func recycle(b []byte) []byte {
	if cap(b) > keepBytes {
		return nil
	}
	return b[:0]
}

func (o *overlay) hold(b []byte) []byte {
	at := len(o.arena)
	o.arena = append(o.arena, b...)
	return o.arena[at:len(o.arena):len(o.arena)]
}

func (o *overlay) put(key, value []byte) {
	o.entries = append(o.entries, entry{key: o.hold(key), value: o.hold(value)})
}

func (o *overlay) delete(key []byte) {
	o.entries = append(o.entries, entry{key: o.hold(key), deleted: true})
}

// find returns the latest write to key, or nil.
func (o *overlay) find(key []byte) *entry {
	if o.latest == nil {
		o.latest = map[string]int{}
	}
	for ; o.mapped < len(o.entries); o.mapped++ {
		e := &o.entries[o.mapped]
		e.shadows = o.latest[string(e.key)]
		o.latest[string(e.key)] = o.mapped + 1
	}
	if i := o.latest[string(key)]; i > 0 {
		return &o.entries[i-1]
	}
	return nil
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
		ok, step = keys.Prev(), keys.Prev
	default:
		ok, step = keys.Last(), keys.Prev
	}
	return func() *entry {
		for ok && keys.Key() >= string(start) && keys.Key() < string(limit) {
			e := o.find([]byte(keys.Key()))
			if ok = step(); e != nil {
				return e
			}
		}
		return nil
	}
}

// truncate forgets all but the first n writes.
func (o *overlay) truncate(n int) {
	for ; o.mapped > n; o.mapped-- {
		e := o.entries[o.mapped-1]
		o.latest[string(e.key)] = e.shadows
	}
	clear(o.entries[n:])
	o.entries, o.ranked = o.entries[:n], min(o.ranked, n)
}

func (o *overlay) reset() {
	clear(o.latest)
	clear(o.entries)
	*o = overlay{arena: recycle(o.arena), entries: o.entries[:0], latest: o.latest, order: o.order}
}

// fill adds each key's latest write to batch. They go in key order, in which
// LevelDB's skip list takes them much faster.
func (o *overlay) fill(batch *leveldb.Batch) {
	o.order = o.order[:0]
	for i := range o.entries {
		o.order = append(o.order, i)
	}
	slices.SortFunc(o.order, func(a, b int) int {
		if c := bytes.Compare(o.entries[a].key, o.entries[b].key); c != 0 {
			return c
		}
		return cmp.Compare(a, b)
	})
	for n, i := range o.order {
		switch e := &o.entries[i]; {
		case n+1 < len(o.order) && bytes.Equal(e.key, o.entries[o.order[n+1]].key):
		case e.deleted:
			batch.Delete(e.key)
		default:
			batch.Put(e.key, e.value)
		}
	}
}
