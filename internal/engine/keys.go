package engine

import (
	"encoding/binary"
	"slices"

	"github.com/syndtr/goleveldb/leveldb/util"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// The first bytes of the store's keys. Rows stand under their own binlog.Key,
// from 'h' to 's', with nothing between them. docs/formats.md has the layouts.
const (
	prefixMeta      = 0x00
	prefixLog       = 0x01
	prefixNote      = 0x02
	prefixArrival   = 'a' // tombstones, by the time that they came
	prefixExpiry    = 'e' // plain keys, by deadline
	prefixTombstone = 't'
	prefixScore     = 'z' // members, by score
)

// lookedUp lists the first bytes of the keys that are read one at a time: rows
// other than a queue's, tombstones and boxes.
const lookedUp = "hkstHQS"

var (
	stateKey   = []byte{prefixMeta, 's'}
	historyKey = []byte{prefixMeta, 'h'}
)

func under(prefix byte, rest []byte) []byte { return slices.Concat([]byte{prefix}, rest) }

// justAfter returns the lowest key above key.
func justAfter(key []byte) []byte { return slices.Concat(key, []byte{0}) }

// rowRange returns the store's keys for the rows above after, up to through.
func rowRange(after, through binlog.Key) util.Range {
	r := util.Range{Start: []byte{byte(binlog.Hash)}, Limit: []byte{byte(binlog.ZSet) + 1}}
	if after.Compare(r.Start) >= 0 {
		r.Start = justAfter(after)
	}
	if through.Compare(r.Limit) < 0 {
		r.Limit = justAfter(through)
	}
	return r
}

// boxKey is the type's letter in upper case, then the name.
func boxKey(t binlog.Type, name []byte) []byte { return under(byte(t)-'a'+'A', name) }

// orderPrefix begins the keys that hold a container's items in their own order:
// its rows, or for a sorted set its score index.
func orderPrefix(t binlog.Type, name []byte) []byte {
	prefix := binlog.Prefix(t, name)
	if t == binlog.ZSet {
		prefix[0] = prefixScore
	}
	return prefix
}

// sortable returns n in eight bytes that sort as the numbers do, then rest.
func sortable(n int64, rest []byte) []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(rest)), uint64(n)^1<<63), rest...)
}

func cutSortable(b []byte) (int64, []byte) { return int64(binary.BigEndian.Uint64(b) ^ 1<<63), b[8:] }

// timedKey is a key of the expiry or arrival index.
func timedKey(prefix byte, when int64, key binlog.Key) []byte {
	return under(prefix, sortable(when, key))
}

func logPrefix(generation uint32) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, 21), prefixLog), generation)
}

// logKey is the key of the commit that follows prev.
func logKey(generation uint32, prev binlog.Position) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(logPrefix(generation), prev.Seq), uint64(prev.Epoch))
}
