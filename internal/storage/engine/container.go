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

// containerMeta is what is derived about one hash, sorted set or queue. Its ends let a
// scan begin at a live item: LevelDB steps over deleted keys one by one, so a
// scan from the container's prefix would cost as much as all the pops before it.
type containerMeta struct {
	size int64
	// first and high mark the first and last item: by field, by score and member,
	// or by queue index.
	first, last []byte
	// duplicateIndexes counts the queue items that share their index with an earlier one,
	// as when two masters push at once.
	duplicateIndexes uint64
	// A loose end marks an item that is gone. Only an overlay holds those.
	staleFirst, staleLast bool
}

// isDense reports whether a queue has exactly one item at each index.
func (b containerMeta) isDense() bool {
	return b.duplicateIndexes == 0 && decodeIndex(b.last)-decodeIndex(b.first) == uint64(b.size-1)
}

// keyRange returns the keys between the box's ends.
func (b containerMeta) keyRange(t binlog.Type, prefix []byte) leveldb.Range {
	past := func(mark []byte) []byte {
		if rowtype.Of(t).Order == rowtype.ByIndex {
			return leveldb.PrefixRange(slices.Concat(prefix, mark)).Limit
		}
		return slices.Concat(prefix, mark, []byte{0})
	}
	r := leveldb.Range{Start: slices.Concat(prefix, b.first), Limit: past(b.last)}
	if b.staleFirst {
		r.Start = past(b.first)
	}
	if b.staleLast {
		r.Limit = slices.Concat(prefix, b.last)
	}
	return r
}

func (b *containerMeta) add(mark []byte) {
	if b.size == 0 {
		*b = containerMeta{first: mark, last: mark}
	}
	if bytes.Compare(mark, b.first) <= 0 {
		b.first = mark
		b.staleFirst = false
	}
	if bytes.Compare(mark, b.last) >= 0 {
		b.last = mark
		b.staleLast = false
	}
	b.size++
}

func (b *containerMeta) remove(t binlog.Type, mark []byte) {
	atLow := bytes.Equal(mark, b.first)
	atHigh := bytes.Equal(mark, b.last)
	switch dense := rowtype.Of(t).Order == rowtype.ByIndex && b.isDense(); {
	case dense && atLow:
		b.first = encodeIndex(decodeIndex(mark) + 1)
	case dense && atHigh:
		b.last = encodeIndex(decodeIndex(mark) - 1)
	default:
		b.staleFirst = b.staleFirst || atLow
		b.staleLast = b.staleLast || atHigh
	}
	b.size--
}

func (b containerMeta) append(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(b.size))
	dst = binary.AppendUvarint(codec.AppendBytes(codec.AppendBytes(dst, b.first), b.last), b.duplicateIndexes)
	if b.staleFirst || b.staleLast {
		dst = codec.AppendBool(codec.AppendBool(dst, b.staleFirst), b.staleLast)
	}
	return dst
}

func (v *View) parseMeta(stored []byte) containerMeta {
	in := codec.NewReader(stored)
	b := containerMeta{size: int64(in.Uvarint()), first: in.Bytes(), last: in.Bytes(), duplicateIndexes: in.Uvarint()}
	if in.Len() > 0 {
		b.staleFirst, b.staleLast = in.Bool(), in.Bool()
	}
	v.fail(in.Done())
	if in.Err() != nil {
		return containerMeta{}
	}
	return b
}

func (v *View) storedMeta(t binlog.Type, name []byte) containerMeta {
	if stored, ok := v.get(containerMetaKey(t, name)); ok {
		return v.parseMeta(stored)
	}
	return containerMeta{}
}

// exactMeta returns a container's box with both ends on live items.
func (v *View) exactMeta(t binlog.Type, name []byte) containerMeta {
	b := v.storedMeta(t, name)
	if !b.staleFirst && !b.staleLast {
		return b
	}
	prefix := orderPrefix(t, name)
	extent := b.keyRange(t, prefix)
	seek := func(end *[]byte, reverse bool) {
		v.walk(extent, reverse, func(key, _ []byte) bool {
			*end = bytes.Clone(key[len(prefix):])
			if rowtype.Of(t).Order == rowtype.ByIndex {
				*end = (*end)[:8]
			}
			return false
		})
	}
	if b.staleFirst {
		seek(&b.first, false)
	}
	if b.staleLast {
		seek(&b.last, true)
	}
	b.staleFirst = false
	b.staleLast = false
	v.tx.putMeta(t, name, b)
	return b
}

func (tx *Tx) putMeta(t binlog.Type, name []byte, b containerMeta) {
	if b.size <= 0 {
		tx.overlay.delete(containerMetaKey(t, name))
		return
	}
	if b.staleFirst || b.staleLast {
		tx.staleBounds[containerID{t, string(name)}] = struct{}{}
	}
	tx.scratch = b.append(tx.scratch[:0])
	tx.overlay.update(containerMetaKey(t, name), tx.scratch)
}

type containerID struct {
	kind binlog.Type
	name string
}

// refreshStaleBounds moves every loose end onto a live item, once for a whole group.
func (tx *Tx) refreshStaleBounds() {
	for c := range tx.staleBounds {
		tx.exactMeta(c.kind, []byte(c.name))
	}
	clear(tx.staleBounds)
}
