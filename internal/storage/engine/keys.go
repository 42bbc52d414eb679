package engine

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file lays out the engine's keys in LevelDB. The first byte of a key says what
// it is. docs/reference/formats.md has the whole layout of each key and value.
//
// A row is stored under its binlog.Key, which begins with the tag of its type. Every
// other key must sort after all rows, so a new row type needs a tag below 't'. The
// reason is the speed of a COPY, in which rows arrive in key order. If each write
// buffer also held a lower key, it would overlap all the rows stored so far, and
// LevelDB would rewrite them again and again.
const (
	prefixTombstone     = 't'  // deleted rows of a mirrored dataset; see tombstone.go
	prefixContainerMeta = 'u'  // each container's size and bounds; see container.go
	prefixExpiry        = 'v'  // The index of rows by deadline; see expiry.go.
	prefixScore         = 'w'  // The index of sorted-set members by score; see zset.go.
	prefixArrival       = 'x'  // The index of tombstones by the time that they were stored.
	prefixOutbox        = 0xf0 // Commits; see outbox.go.
	prefixLocalMeta     = 0xf1 // Metadata that is not replicated; see local_meta.go.
	prefixState         = 0xf2 // The store's State; see state.go.
)

var (
	stateKey   = []byte{prefixState, 's'}
	historyKey = []byte{prefixState, 'h'}
)

// Every row's key begins with a byte from firstRowTag to lastRowTag.
var (
	firstRowTag = slices.Min(rowtype.All[byte]())
	lastRowTag  = slices.Max(rowtype.All[byte]())
)

// pointReadPrefixes returns the first bytes of the keys that are looked up one at a
// time. Package leveldb keeps a cache and a Bloom filter for those keys.
func pointReadPrefixes() string {
	var prefixes []byte
	for _, tag := range rowtype.InKeyOrder[byte]() {
		if rowtype.Of(tag).PointReads {
			prefixes = append(prefixes, tag)
		}
	}
	return string(append(prefixes, prefixTombstone, prefixContainerMeta))
}

func withPrefix(prefix byte, rest []byte) []byte { return slices.Concat([]byte{prefix}, rest) }

// keyAfter returns the lowest key that is greater than key.
func keyAfter(key []byte) []byte { return slices.Concat(key, []byte{0}) }

// allKeys returns the range of every key in the store.
func allKeys() leveldb.Range { return leveldb.Range{Limit: []byte{0xff}} }

// keysWithPrefix returns the range of the keys whose first byte is prefix.
func keysWithPrefix(prefix byte) leveldb.Range { return *leveldb.PrefixRange([]byte{prefix}) }

// isEmptyRange reports whether no key can lie in keys. The engine always sets a
// range's Limit, so the zero Range counts as empty.
func isEmptyRange(keys leveldb.Range) bool { return bytes.Compare(keys.Start, keys.Limit) >= 0 }

// rowRange returns the range of the rows whose keys are greater than after and at
// most through.
func rowRange(after, through binlog.Key) leveldb.Range {
	rows := leveldb.Range{Start: []byte{firstRowTag}, Limit: []byte{lastRowTag + 1}}
	if after.Compare(rows.Start) >= 0 {
		rows.Start = keyAfter(after)
	}
	if through.Compare(rows.Limit) < 0 {
		rows.Limit = keyAfter(through)
	}
	return rows
}

func containerMetaKey(rowType binlog.Type, name []byte) []byte {
	return slices.Concat([]byte{prefixContainerMeta, byte(rowType)}, name)
}

// timeIndexKey returns a row's entry in the expiry index or the arrival index.
func timeIndexKey(prefix byte, when int64, key binlog.Key) []byte {
	return withPrefix(prefix, sortableInt(when, key))
}

// outboxKeySize is the size of the prefix byte, a generation, a seq and an epoch.
const outboxKeySize = 1 + 4 + 8 + 8

// outboxPrefix returns what the keys of one generation of the outbox begin with.
func outboxPrefix(generation uint32) []byte {
	key := append(make([]byte, 0, outboxKeySize), prefixOutbox)
	return binary.BigEndian.AppendUint32(key, generation)
}

// outboxKey returns the key of the commit that follows the position prev. The seq
// comes before the epoch, so that SeekLog can find a seq without knowing its epoch.
func outboxKey(generation uint32, prev binlog.Position) []byte {
	key := outboxPrefix(generation)
	key = binary.BigEndian.AppendUint64(key, prev.Seq)
	return binary.BigEndian.AppendUint64(key, uint64(prev.Epoch))
}

const (
	sortableIntSize = 8
	signBit         = 1 << 63
)

// sortableInt returns the encoding of n followed by rest. The sign bit is flipped, so
// that the bytes of negative numbers sort before those of positive ones.
func sortableInt(n int64, rest []byte) []byte {
	encoded := make([]byte, 0, sortableIntSize+len(rest))
	encoded = binary.BigEndian.AppendUint64(encoded, uint64(n)^signBit)
	return append(encoded, rest...)
}

// cutSortableInt reverses sortableInt.
func cutSortableInt(encoded []byte) (n int64, rest []byte) {
	return int64(binary.BigEndian.Uint64(encoded) ^ signBit), encoded[sortableIntSize:]
}

// skipSortableInt returns what follows the number in a result of sortableInt. It
// accepts damaged input, and returns no bytes if that is too short.
func skipSortableInt(encoded []byte) []byte { return encoded[min(sortableIntSize, len(encoded)):] }
