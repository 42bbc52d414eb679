package engine

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// containerMeta is the derived metadata of one hash, sorted set or queue: its size, and
// the bounds within which its items lie. An empty container has no stored metadata.
//
// The bounds let a scan start at a live item. LevelDB steps over deleted keys one at a
// time, so a scan that started at the container's prefix would pay for every item that
// was ever popped from the front.
type containerMeta struct {
	size int64
	// first and last are the sort keys of the first and the last item. A sort key is a
	// hash's field, a sorted set's score and member, or a queue's index.
	first, last []byte
	// duplicateIndexes counts the queue items that share their index with an earlier
	// item. That happens when two masters push at the same time.
	duplicateIndexes uint64
	// staleFirst and staleLast say that the item at that bound has been removed, and that
	// its successor has not been looked up yet. Stale bounds exist only in the overlay:
	// refreshStaleBounds replaces them before the batch is stored.
	staleFirst, staleLast bool
}

// containerID identifies a container, and can be the key of a map.
type containerID struct {
	rowType binlog.Type
	name    string
}

// orderPrefix returns the prefix of the stored keys that list a container's items in the
// order in which clients see them. Each such key continues with the item's sort key.
// They are the rows themselves, except that a sorted set has its score index.
func orderPrefix(rowType binlog.Type, name []byte) []byte {
	prefix := binlog.Prefix(rowType, name)
	if rowtype.Of(rowType).Order == rowtype.ByScore {
		prefix[0] = prefixScore
	}
	return prefix
}

// isOrderedByIndex reports whether the type's sort key is an index, as a queue's is. The
// stored key of such an item has further bytes after its sort key.
func isOrderedByIndex(rowType binlog.Type) bool { return rowtype.Of(rowType).Order == rowtype.ByIndex }

func (m *containerMeta) hasStaleBound() bool { return m.staleFirst || m.staleLast }

// keyRange returns the range of the stored keys between the bounds. A stale bound is
// itself left out. prefix must be the container's orderPrefix.
func (m *containerMeta) keyRange(rowType binlog.Type, prefix []byte) leveldb.Range {
	// after returns the lowest key above all the items that have this sort key.
	after := func(sortKey []byte) []byte {
		if isOrderedByIndex(rowType) {
			return leveldb.PrefixRange(slices.Concat(prefix, sortKey)).Limit
		}
		return slices.Concat(prefix, sortKey, []byte{0})
	}

	keys := leveldb.Range{Start: slices.Concat(prefix, m.first), Limit: after(m.last)}
	if m.staleFirst {
		keys.Start = after(m.first)
	}
	if m.staleLast {
		keys.Limit = slices.Concat(prefix, m.last)
	}
	return keys
}

// add counts a new item, and widens the bounds to include it. It may retain sortKey.
func (m *containerMeta) add(sortKey []byte) {
	if m.size == 0 {
		*m = containerMeta{first: sortKey, last: sortKey}
	}
	if bytes.Compare(sortKey, m.first) <= 0 {
		m.first = sortKey
		m.staleFirst = false
	}
	if bytes.Compare(sortKey, m.last) >= 0 {
		m.last = sortKey
		m.staleLast = false
	}
	m.size++
}

// remove counts a removed item. If the item was at a bound, that bound becomes stale.
func (m *containerMeta) remove(sortKey []byte) {
	m.staleFirst = m.staleFirst || bytes.Equal(sortKey, m.first)
	m.staleLast = m.staleLast || bytes.Equal(sortKey, m.last)
	m.size--
}

// append appends the encoding of m. The two flags are present only if one is set, so
// they never reach the disk.
func (m *containerMeta) append(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(m.size))
	dst = codec.AppendBytes(dst, m.first)
	dst = codec.AppendBytes(dst, m.last)
	dst = binary.AppendUvarint(dst, m.duplicateIndexes)
	if m.hasStaleBound() {
		dst = codec.AppendBool(dst, m.staleFirst)
		dst = codec.AppendBool(dst, m.staleLast)
	}
	return dst
}

// parseMeta reverses containerMeta.append.
func (v *View) parseMeta(stored []byte) containerMeta {
	in := codec.NewReader(stored)
	meta := containerMeta{
		size:             int64(in.Uvarint()),
		first:            in.Bytes(),
		last:             in.Bytes(),
		duplicateIndexes: in.Uvarint(),
	}
	if in.Len() > 0 {
		meta.staleFirst = in.Bool()
		meta.staleLast = in.Bool()
	}
	v.fail(in.Done())
	if in.Err() != nil {
		return containerMeta{}
	}
	return meta
}

// storedMeta returns a container's metadata as it is. In a Tx its bounds may be stale.
func (v *View) storedMeta(rowType binlog.Type, name []byte) containerMeta {
	if stored, ok := v.get(containerMetaKey(rowType, name)); ok {
		return v.parseMeta(stored)
	}
	return containerMeta{}
}

// exactMeta returns a container's metadata with both bounds on live items. If it has to
// look up a stale bound, it saves the result in the overlay.
func (v *View) exactMeta(rowType binlog.Type, name []byte) containerMeta {
	meta := v.storedMeta(rowType, name)
	if !meta.hasStaleBound() {
		return meta
	}

	prefix := orderPrefix(rowType, name)
	keys := meta.keyRange(rowType, prefix)
	findBound := func(bound *[]byte, reverse bool) {
		v.walk(keys, reverse, func(key, _ []byte) bool {
			*bound = bytes.Clone(key[len(prefix):])
			if isOrderedByIndex(rowType) {
				*bound = (*bound)[:queueIndexSize]
			}
			return false
		})
	}
	if meta.staleFirst {
		findBound(&meta.first, false)
	}
	if meta.staleLast {
		findBound(&meta.last, true)
	}
	meta.staleFirst = false
	meta.staleLast = false

	v.tx.putMeta(rowType, name, meta) // Only the View of a Tx can see a stale bound.
	return meta
}

// putMeta stores a container's metadata, or deletes it if the container is empty.
func (tx *Tx) putMeta(rowType binlog.Type, name []byte, meta containerMeta) {
	if meta.size <= 0 {
		tx.overlay.delete(containerMetaKey(rowType, name))
		return
	}
	if meta.hasStaleBound() {
		tx.staleBounds[containerID{rowType: rowType, name: string(name)}] = struct{}{}
	}
	tx.scratch = meta.append(tx.scratch[:0])
	tx.overlay.update(containerMetaKey(rowType, name), tx.scratch)
}

// refreshStaleBounds moves every stale bound onto a live item. Each move costs a seek,
// so it is done once for a whole write group, and not once for each removal.
func (tx *Tx) refreshStaleBounds() {
	for id := range tx.staleBounds {
		tx.exactMeta(id.rowType, []byte(id.name))
	}
	clear(tx.staleBounds)
}
