package engine

import (
	"bytes"
	"encoding/binary"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file has the code that only queues need. A queue is a list in Redis's terms.
//
// An item's key holds an index and the stamp of the push that made it. A push takes the
// index just beyond one end of the queue, so the indexes are usually consecutive, and the
// item at any offset is one seek away. In a mirrored dataset that can fail in two ways.
// Two masters that push at once give two items the same index, and a peer's pop can leave
// a gap in the middle. Reads then count items from one end.

// queueIndexSize is the size of an encoded index, which is a queue item's sort key.
const queueIndexSize = 8

func encodeIndex(index uint64) []byte { return binary.BigEndian.AppendUint64(nil, index) }

func decodeIndex(sortKey []byte) uint64 { return binary.BigEndian.Uint64(sortKey) }

func queueSortKey(item binlog.Key) []byte { return item.Field()[:queueIndexSize] }

// setInPlaceOp returns the operation to log for a Set, given the usual operation for a
// write to that row. The two differ only for a queue, whose usual write is a push.
func setInPlaceOp(usual binlog.Op) binlog.Op {
	if usual == binlog.OpQPushBack {
		return binlog.OpQSet
	}
	return usual
}

// mergedQueueOp is the part of mergedOp that concerns queues. A peer's qset of an item that
// this node does not have is a push here, and any change to an item that it has and keeps
// is a qset. In every other case, and for every other type, it returns the peer's operation.
func mergedQueueOp(peerOp binlog.Op, old, merged binlog.Row) binlog.Op {
	switch {
	case peerOp == binlog.OpQSet && !old.Exists():
		return merged.Op()
	case merged.Key.Type() == binlog.Queue && old.Exists() && merged.Exists():
		return binlog.OpQSet
	}
	return peerOp
}

// isDense reports whether a queue has exactly one item at each index between its bounds.
func (m *containerMeta) isDense() bool {
	return m.duplicateIndexes == 0 && decodeIndex(m.last)-decodeIndex(m.first) == uint64(m.size-1)
}

// Push adds an item at the front or the back of a queue, and returns the queue's new size.
func (tx *Tx) Push(name, value []byte, front bool) int64 {
	meta := tx.exactMeta(binlog.Queue, name)
	stamp := tx.nextStamp()

	var index uint64
	switch {
	case meta.size <= 0:
		// The first index comes from the clock. A queue that has run empty thus starts
		// again far from its deleted keys, which LevelDB would have to step over.
		index = uint64(max(stamp.Time, tx.nowNanos))
	case front:
		index = decodeIndex(meta.first) - 1
	default:
		index = decodeIndex(meta.last) + 1
	}
	op := binlog.OpQPushBack
	if front {
		op = binlog.OpQPushFront
	}

	// The author is new in each incarnation, so the key is unique even if the store has
	// gone back in time and repeats a clock reading.
	key := binlog.QueueKey(name, index, binlog.Stamp{Time: stamp.Time, Node: tx.state.author})
	row := binlog.Row{Key: key, Value: value, Stamp: stamp}
	tx.storeAndLog(absentRow(key), binlog.Change{Op: op, Row: row})
	return meta.size + 1
}

// QueueEnds returns the indexes of a queue's first and last item, and its size. The
// indexes mean nothing if the size is 0.
func (v *View) QueueEnds(name []byte) (first, last uint64, size int64) {
	meta := v.exactMeta(binlog.Queue, name)
	if meta.size <= 0 {
		return 0, 0, 0
	}
	return decodeIndex(meta.first), decodeIndex(meta.last), meta.size
}

// ScanQueue visits a queue's items from the front, and skips the first offset of them.
// With reverse, it starts at the back.
func (v *View) ScanQueue(name []byte, offset int64, reverse bool, visit func(binlog.Row) bool) {
	meta := v.exactMeta(binlog.Queue, name)
	if offset < 0 || offset >= meta.size {
		return
	}

	remaining := Range{Reverse: reverse}
	skip := offset
	if meta.isDense() {
		// The offset gives the index of the first item. That item is read by itself,
		// because the caller often wants no other.
		index := decodeIndex(meta.first) + uint64(offset)
		if reverse {
			index = decodeIndex(meta.last) - uint64(offset)
		}
		more := false
		v.scanItemsAt(name, index, func(row binlog.Row) bool {
			more = visit(row)
			return false
		})
		if !more {
			return
		}

		skip = 0
		if reverse {
			remaining.Below = encodeIndex(index)
		} else {
			remaining.From = encodeIndex(index + 1)
		}
	}

	v.walkContainer(binlog.Queue, name, remaining, func(key, state []byte) bool {
		if skip > 0 {
			skip--
			return true
		}
		return visit(v.parseRow(key, state))
	})
}

// scanItemsAt visits the items that have one index, the newest first. In that direction
// LevelDB finds the live item before the deleted keys of earlier items with that index.
func (v *View) scanItemsAt(name []byte, index uint64, visit func(binlog.Row) bool) {
	prefix := append(binlog.Prefix(binlog.Queue, name), encodeIndex(index)...)
	v.walk(*leveldb.PrefixRange(prefix), true, func(key, state []byte) bool {
		return visit(v.parseRow(key, state))
	})
}

// resizeQueueMeta updates a queue's metadata for an item that has just been added or removed.
func (tx *Tx) resizeQueueMeta(meta *containerMeta, item binlog.Key, added bool) {
	sortKey := queueSortKey(item)

	// Another item can have the same index only within the bounds. For a removal, the
	// queue must also be known to have such items. This saves most writes the lookup.
	withinBounds := meta.size > 0 && bytes.Compare(sortKey, meta.first) >= 0 && bytes.Compare(sortKey, meta.last) <= 0
	mayBeDuplicate := withinBounds && (added || meta.duplicateIndexes > 0)
	duplicate := mayBeDuplicate && tx.sharesIndex(item)

	switch {
	case duplicate && added:
		meta.size++
		meta.duplicateIndexes++
	case duplicate:
		meta.size--
		meta.duplicateIndexes--
	case added:
		meta.add(sortKey)
	default:
		meta.removeQueueItem(sortKey)
	}
}

// sharesIndex reports whether the queue has another item with the same index as item.
func (tx *Tx) sharesIndex(item binlog.Key) bool {
	found := false
	tx.scanItemsAt(item.Name(), item.Index(), func(other binlog.Row) bool {
		found = !bytes.Equal(other.Key, item)
		return !found
	})
	return found
}

// removeQueueItem is containerMeta.remove for a queue. After a pop from a dense queue the
// new bound is simply the next index, so the bound does not become stale.
func (m *containerMeta) removeQueueItem(sortKey []byte) {
	dense := m.isDense()
	switch {
	case dense && bytes.Equal(sortKey, m.first):
		m.first = encodeIndex(decodeIndex(sortKey) + 1)
		m.size--
	case dense && bytes.Equal(sortKey, m.last):
		m.last = encodeIndex(decodeIndex(sortKey) - 1)
		m.size--
	default:
		m.remove(sortKey)
	}
}
