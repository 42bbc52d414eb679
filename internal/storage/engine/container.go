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

// box is what is derived about one hash, sorted set or queue. Its ends let a
// scan begin at a live item: LevelDB steps over deleted keys one by one, so a
// scan from the container's prefix would cost as much as all the pops before it.
type box struct {
	size int64
	// low and high mark the first and last item: by field, by score and member,
	// or by queue index.
	low, high []byte
	// twins counts the queue items that share their index with an earlier one,
	// as when two masters push at once.
	twins uint64
	// A loose end marks an item that is gone. Only an overlay holds those.
	looseLow, looseHigh bool
}

// dense reports whether a queue has exactly one item at each index.
func (b box) dense() bool {
	return b.twins == 0 && indexOf(b.high)-indexOf(b.low) == uint64(b.size-1)
}

// extent returns the keys between the box's ends.
func (b box) extent(t binlog.Type, prefix []byte) leveldb.Range {
	past := func(mark []byte) []byte {
		if rowtype.Of(t).Order == rowtype.ByIndex {
			return leveldb.PrefixRange(slices.Concat(prefix, mark)).Limit
		}
		return slices.Concat(prefix, mark, []byte{0})
	}
	r := leveldb.Range{Start: slices.Concat(prefix, b.low), Limit: past(b.high)}
	if b.looseLow {
		r.Start = past(b.low)
	}
	if b.looseHigh {
		r.Limit = slices.Concat(prefix, b.high)
	}
	return r
}

func (b *box) add(mark []byte) {
	if b.size == 0 {
		*b = box{low: mark, high: mark}
	}
	if bytes.Compare(mark, b.low) <= 0 {
		b.low = mark
		b.looseLow = false
	}
	if bytes.Compare(mark, b.high) >= 0 {
		b.high = mark
		b.looseHigh = false
	}
	b.size++
}

func (b *box) remove(t binlog.Type, mark []byte) {
	atLow := bytes.Equal(mark, b.low)
	atHigh := bytes.Equal(mark, b.high)
	switch dense := rowtype.Of(t).Order == rowtype.ByIndex && b.dense(); {
	case dense && atLow:
		b.low = indexMark(indexOf(mark) + 1)
	case dense && atHigh:
		b.high = indexMark(indexOf(mark) - 1)
	default:
		b.looseLow = b.looseLow || atLow
		b.looseHigh = b.looseHigh || atHigh
	}
	b.size--
}

func (b box) append(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(b.size))
	dst = binary.AppendUvarint(codec.AppendBytes(codec.AppendBytes(dst, b.low), b.high), b.twins)
	if b.looseLow || b.looseHigh {
		dst = codec.AppendBool(codec.AppendBool(dst, b.looseLow), b.looseHigh)
	}
	return dst
}

func (v *View) parseBox(stored []byte) box {
	in := codec.NewReader(stored)
	b := box{size: int64(in.Uvarint()), low: in.Bytes(), high: in.Bytes(), twins: in.Uvarint()}
	if in.Len() > 0 {
		b.looseLow, b.looseHigh = in.Bool(), in.Bool()
	}
	v.fail(in.Done())
	if in.Err() != nil {
		return box{}
	}
	return b
}

func (v *View) storedBox(t binlog.Type, name []byte) box {
	if stored, ok := v.get(boxKey(t, name)); ok {
		return v.parseBox(stored)
	}
	return box{}
}

// box returns a container's box with both ends on live items.
func (v *View) box(t binlog.Type, name []byte) box {
	b := v.storedBox(t, name)
	if !b.looseLow && !b.looseHigh {
		return b
	}
	prefix := orderPrefix(t, name)
	extent := b.extent(t, prefix)
	seek := func(end *[]byte, reverse bool) {
		v.walk(extent, reverse, func(key, _ []byte) bool {
			*end = bytes.Clone(key[len(prefix):])
			if rowtype.Of(t).Order == rowtype.ByIndex {
				*end = (*end)[:8]
			}
			return false
		})
	}
	if b.looseLow {
		seek(&b.low, false)
	}
	if b.looseHigh {
		seek(&b.high, true)
	}
	b.looseLow = false
	b.looseHigh = false
	v.tx.putBox(t, name, b)
	return b
}

func (tx *Tx) putBox(t binlog.Type, name []byte, b box) {
	if b.size <= 0 {
		tx.overlay.delete(boxKey(t, name))
		return
	}
	if b.looseLow || b.looseHigh {
		tx.loose[container{t, string(name)}] = struct{}{}
	}
	tx.scratch = b.append(tx.scratch[:0])
	tx.overlay.update(boxKey(t, name), tx.scratch)
}

type container struct {
	kind binlog.Type
	name string
}

// tighten moves every loose end onto a live item, once for a whole group.
func (tx *Tx) tighten() {
	for c := range tx.loose {
		tx.box(c.kind, []byte(c.name))
	}
	clear(tx.loose)
}
