package engine

import (
	"encoding/binary"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// The first bytes of the store's keys. Rows stand under their own binlog.Key,
// from 'h' to 's'. All else sorts behind them: a write buffer that held a lower
// key would overlap every row before its own, and LevelDB would rewrite those
// over and over while rows come in order, as they do in a COPY. docs/formats.md
// has the layouts.
const (
	prefixTombstone     = 't'
	prefixContainerMeta = 'u'
	prefixExpiry        = 'v' // plain keys, by deadline
	prefixScore         = 'w' // members, by score
	prefixArrival       = 'x' // tombstones, by the time that they came
	prefixOutbox        = 0xf0
	prefixLocalMeta     = 0xf1
	prefixState         = 0xf2
)

// pointReadPrefixes lists the first bytes of the keys that are read one at a time.
func pointReadPrefixes() string {
	var prefixes []byte
	for _, tag := range rowtype.InKeyOrder[byte]() {
		if rowtype.Of(tag).PointReads {
			prefixes = append(prefixes, tag)
		}
	}
	return string(append(prefixes, prefixTombstone, prefixContainerMeta))
}

// Every row's key begins with a byte from firstRowTag to lastRowTag.
var (
	firstRowTag = slices.Min(rowtype.All[byte]())
	lastRowTag  = slices.Max(rowtype.All[byte]())
)

var (
	stateKey   = []byte{prefixState, 's'}
	historyKey = []byte{prefixState, 'h'}
)

func withPrefix(prefix byte, rest []byte) []byte { return slices.Concat([]byte{prefix}, rest) }

// keyAfter returns the lowest key above key.
func keyAfter(key []byte) []byte { return slices.Concat(key, []byte{0}) }

// rowRange returns the store's keys for the rows above after, up to through.
func rowRange(after, through binlog.Key) leveldb.Range {
	r := leveldb.Range{Start: []byte{firstRowTag}, Limit: []byte{lastRowTag + 1}}
	if after.Compare(r.Start) >= 0 {
		r.Start = keyAfter(after)
	}
	if through.Compare(r.Limit) < 0 {
		r.Limit = keyAfter(through)
	}
	return r
}

func containerMetaKey(t binlog.Type, name []byte) []byte {
	return slices.Concat([]byte{prefixContainerMeta, byte(t)}, name)
}

// orderPrefix begins the keys that hold a container's items in their own order:
// its rows, or for a sorted set its score index.
func orderPrefix(t binlog.Type, name []byte) []byte {
	prefix := binlog.Prefix(t, name)
	if rowtype.Of(t).Order == rowtype.ByScore {
		prefix[0] = prefixScore
	}
	return prefix
}

// sortableInt returns n in eight bytes that sort as the numbers do, then rest.
func sortableInt(n int64, rest []byte) []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(rest)), uint64(n)^1<<63), rest...)
}

func cutSortableInt(b []byte) (int64, []byte) {
	return int64(binary.BigEndian.Uint64(b) ^ 1<<63), b[8:]
}

// timeIndexKey is a key of the expiry or arrival index.
func timeIndexKey(prefix byte, when int64, key binlog.Key) []byte {
	return withPrefix(prefix, sortableInt(when, key))
}

func outboxPrefix(generation uint32) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, 21), prefixOutbox), generation)
}

// outboxKey is the key of the commit that follows prev.
func outboxKey(generation uint32, prev binlog.Position) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(outboxPrefix(generation), prev.Seq), uint64(prev.Epoch))
}
