// Package format reads and writes the bytes that SSDB 1.9 stores and sends. It
// does no I/O.
//
// Start with key.go, which converts between SSDB's stored keys and ours. record.go
// has the records of SSDB's replication stream, and score.go reads scores and
// deadlines as leniently as SSDB does.
package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// A stored key is a key of SSDB's LevelDB database. Its first byte, the tag, says
// what it holds. In the layouts below, len is one byte with the length of the next
// part, and an index, a score or a seq is eight bytes, big-endian.
const (
	tagKV     = 'k' // 'k' key
	tagField  = 'h' // 'h' len name '=' field
	tagMember = 's' // 's' len name len member
	tagItem   = 'q' // 'q' len name index

	tagHashSize   = 'H' // 'H' name
	tagZSetSize   = 'Z' // 'Z' name
	tagQueueSize  = 'Q' // 'Q' name
	tagScoreIndex = 'z' // 'z' len name sign score '=' member
	tagLogRecord  = 1   // 0x01 seq
)

// ExpirySet is the name of the sorted set in which SSDB keeps deadlines. Each
// member is a plain key, and its score is the time at which that key expires.
const ExpirySet = "\xff\xff\xff\xff\xff|EXPIRE_LIST|KV"

// MaxName is the length limit, in bytes, of a key, name, field or member in SSDB.
const MaxName = math.MaxUint8

// SSDB stores each item of a queue under an index. A push to the back takes the
// next higher index, and a push to the front the next lower one.
const (
	// FrontPointer and BackPointer are two reserved indexes. The rows stored under
	// them are not items: they hold the indexes of the first and the last item.
	FrontPointer = 2
	BackPointer  = 3
	// FirstIndex is the index of an item that is pushed to an empty queue.
	FirstIndex = 1<<62 - 1

	// minItemIndex is the lowest index that SSDB gives to an item.
	minItemIndex = 10000
	indexSize    = 8
)

// Kind says what a stored key holds.
type Kind byte

// The kinds of stored keys.
const (
	// Derived is SSDB's own bookkeeping, which a copy does not need: the size of a
	// container, the score index, a queue's pointers, or a record of the binlog.
	Derived Kind = iota
	// Row is a plain key, a hash field, a sorted-set member or a queue item.
	Row
	// Deadline is a member of ExpirySet.
	Deadline
)

// ParseKey converts one of SSDB's stored keys to our key for the same row. For a
// Deadline it returns the plain key that expires, and for a Derived key it returns
// nil. It fails if the key is malformed, or too long for our store.
func ParseKey(raw []byte) (binlog.Key, Kind, error) {
	key, kind, ok := parseKey(raw)
	if !ok {
		return nil, Derived, fmt.Errorf("%.60q is not a key of SSDB's", raw)
	}
	return key, kind, nil
}

func parseKey(raw []byte) (key binlog.Key, kind Kind, ok bool) {
	if len(raw) == 0 {
		return nil, Derived, false
	}
	body := raw[1:]
	switch raw[0] {
	case tagHashSize, tagZSetSize, tagQueueSize, tagScoreIndex, tagLogRecord:
		return nil, Derived, true

	case tagKV:
		if len(body) <= binlog.MaxName {
			return binlog.KVKey(body), Row, true
		}

	case tagField:
		name, rest, _ := cutSized(body)
		if len(rest) > 0 && rest[0] == '=' && len(rest) <= binlog.MaxName {
			return binlog.HashKey(name, rest[1:]), Row, true
		}

	case tagMember:
		name, rest, _ := cutSized(body)
		member, rest, found := cutSized(rest)
		if !found || len(rest) > 0 {
			break
		}
		if string(name) == ExpirySet {
			return binlog.KVKey(member), Deadline, true
		}
		return binlog.ZSetKey(name, member), Row, true

	case tagItem:
		name, index, found := cutNameAndIndex(body)
		if !found {
			break
		}
		if index < minItemIndex || index >= math.MaxInt64 {
			return nil, Derived, true
		}
		return ItemKey(name, index), Row, true
	}
	return nil, Derived, false
}

// ParsePointer reads the stored key of a queue's FrontPointer or BackPointer. For
// any other key, ok is false.
func ParsePointer(raw []byte) (name []byte, pointer uint64, ok bool) {
	if len(raw) == 0 || raw[0] != tagItem {
		return nil, 0, false
	}
	name, pointer, ok = cutNameAndIndex(raw[1:])
	return name, pointer, ok && (pointer == FrontPointer || pointer == BackPointer)
}

// ItemKey returns our key for the queue item that has the given index in SSDB. The
// key keeps that index, and has the zero stamp.
func ItemKey(name []byte, index uint64) binlog.Key {
	return binlog.QueueKey(name, index, binlog.Stamp{})
}

// cutNameAndIndex splits what follows the tag in the stored key of a queue's row.
func cutNameAndIndex(body []byte) (name []byte, index uint64, ok bool) {
	name, rest, _ := cutSized(body)
	if len(rest) != indexSize {
		return nil, 0, false
	}
	return name, binary.BigEndian.Uint64(rest), true
}

// cutSized splits off the front of b a part that has its length in one byte before
// it. If b is too short for that, both slices are nil.
func cutSized(b []byte) (part, rest []byte, ok bool) {
	if len(b) == 0 || len(b) <= int(b[0]) {
		return nil, nil, false
	}
	end := 1 + int(b[0])
	return b[1:end], b[end:], true
}

// appendSized appends a part with its length in one byte before it.
func appendSized(dst, part []byte) []byte {
	dst = append(dst, byte(len(part)))
	return append(dst, part...)
}

// ErrNotStorable is wrapped by the error that CheckStorable returns for a name or
// key of the wrong length.
var ErrNotStorable = errors.New("SSDB holds only names and keys of 1 to 255 bytes")

// CheckStorable returns an error if SSDB cannot hold the row with this key. The
// Append functions below must be given only keys that pass this check.
func CheckStorable(key binlog.Key) error {
	info := rowtype.Of(key.Type())
	if !info.InSSDB {
		return fmt.Errorf("SSDB has no %s type: delete %.100s", info.Name, key)
	}
	nameOK := !info.IsContainer() || hasStorableLength(key.Name())
	if !nameOK || !hasStorableLength(key.Field()) {
		return fmt.Errorf("%w: rename or delete %.100s", ErrNotStorable, key)
	}
	return nil
}

func hasStorableLength(name []byte) bool { return len(name) > 0 && len(name) <= MaxName }

// AppendKey appends SSDB's stored key for one of our rows. It panics if SSDB does
// not have the row's type.
func AppendKey(dst []byte, key binlog.Key) []byte {
	switch key.Type() {
	case binlog.KV:
		dst = append(dst, tagKV)
		return append(dst, key.Field()...)
	case binlog.Hash:
		dst = append(dst, tagField)
		dst = appendSized(dst, key.Name())
		dst = append(dst, '=')
		return append(dst, key.Field()...)
	case binlog.ZSet:
		return AppendMemberKey(dst, key.Name(), key.Field())
	case binlog.Queue:
		return AppendItemKey(dst, key.Name(), key.Index())
	default:
		panic(fmt.Sprintf("format: SSDB has no rows of type %v", key.Type()))
	}
}

// AppendMemberKey appends the stored key of a sorted set's member.
func AppendMemberKey(dst, name, member []byte) []byte {
	dst = append(dst, tagMember)
	dst = appendSized(dst, name)
	return appendSized(dst, member)
}

// AppendItemKey appends the stored key of a queue's item or pointer.
func AppendItemKey(dst, name []byte, index uint64) []byte {
	dst = append(dst, tagItem)
	dst = appendSized(dst, name)
	return binary.BigEndian.AppendUint64(dst, index)
}

// AppendScoreKey appends a member's key in SSDB's score index. The value stored
// under such a key is empty.
func AppendScoreKey(dst, name, member []byte, score int64) []byte {
	// '-' sorts before '=', which puts the negative scores first.
	sign := byte('=')
	if score < 0 {
		sign = '-'
	}

	dst = append(dst, tagScoreIndex)
	dst = appendSized(dst, name)
	dst = append(dst, sign)
	dst = binary.BigEndian.AppendUint64(dst, uint64(score))
	dst = append(dst, '=')
	return append(dst, member...)
}

// AppendSizeKey appends the key under which SSDB stores the size of a hash, sorted
// set or queue. It panics for any other type.
func AppendSizeKey(dst []byte, t binlog.Type, name []byte) []byte {
	switch t {
	case binlog.Hash:
		dst = append(dst, tagHashSize)
	case binlog.ZSet:
		dst = append(dst, tagZSetSize)
	case binlog.Queue:
		dst = append(dst, tagQueueSize)
	default:
		panic(fmt.Sprintf("format: SSDB stores no size for type %v", t))
	}
	return append(dst, name...)
}

// AppendNumber appends the value of a size or of a queue's pointer. Unlike the
// numbers in keys, these are little-endian.
func AppendNumber(dst []byte, n uint64) []byte { return binary.LittleEndian.AppendUint64(dst, n) }
