// Package format reads and writes SSDB's stored keys and the records of its
// replication stream. It does no I/O.
package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// ExpirySet is the sorted set in which SSDB keeps its keys' deadlines.
const ExpirySet = "\xff\xff\xff\xff\xff|EXPIRE_LIST|KV"

// MaxName is the most bytes in a key, name, field or member of SSDB's.
const MaxName = math.MaxUint8

// A queue's rows are numbered. Two of them point to its ends and are no items.
const (
	FrontPointer = 2
	BackPointer  = 3
	// FirstIndex is where a push to an empty queue lands.
	FirstIndex = 1<<62 - 1

	minIndex = 10000
)

// Kind is what a stored key holds.
type Kind byte

// The kinds of stored keys.
const (
	// Derived is what follows from the rows, or is SSDB's own: sizes, the
	// score index, a queue's pointers and the binlog.
	Derived Kind = iota
	// Row is a plain key, hash field, sorted-set member or queue item.
	Row
	// Deadline is a member of ExpirySet.
	Deadline
)

// ParseKey reads a stored key. For a Deadline it returns the plain key that
// expires. A queue item keeps SSDB's number as its index, with the zero stamp.
func ParseKey(raw []byte) (binlog.Key, Kind, error) {
	if len(raw) > 0 {
		switch raw[0] {
		case 1, 'H', 'Q', 'Z', 'z':
			return nil, Derived, nil
		case 'k':
			if len(raw)-1 <= binlog.MaxName {
				return binlog.KVKey(raw[1:]), Row, nil
			}
		case 'h':
			if name, rest, ok := cutSized(raw[1:]); ok && len(rest) > 0 && rest[0] == '=' && len(rest) <= binlog.MaxName {
				return binlog.HashKey(name, rest[1:]), Row, nil
			}
		case 's':
			name, rest, _ := cutSized(raw[1:])
			if member, rest, ok := cutSized(rest); ok && len(rest) == 0 {
				if string(name) == ExpirySet {
					return binlog.KVKey(member), Deadline, nil
				}
				return binlog.ZSetKey(name, member), Row, nil
			}
		case 'q':
			if name, rest, ok := cutSized(raw[1:]); ok && len(rest) == 8 {
				index := binary.BigEndian.Uint64(rest)
				if index < minIndex || index >= math.MaxInt64 {
					return nil, Derived, nil
				}
				return ItemKey(name, index), Row, nil
			}
		}
	}
	return nil, Derived, fmt.Errorf("%.60q is not a key of SSDB's", raw)
}

// ParsePointer reads the stored key of a queue's FrontPointer or BackPointer.
func ParsePointer(raw []byte) (name []byte, pointer uint64, ok bool) {
	if len(raw) == 0 || raw[0] != 'q' {
		return nil, 0, false
	}
	name, rest, _ := cutSized(raw[1:])
	if len(rest) != 8 {
		return nil, 0, false
	}
	pointer = binary.BigEndian.Uint64(rest)
	return name, pointer, pointer == FrontPointer || pointer == BackPointer
}

// ItemKey is the key under which the item with SSDB's number index is kept.
func ItemKey(name []byte, index uint64) binlog.Key {
	return binlog.QueueKey(name, index, binlog.Stamp{})
}

func cutSized(b []byte) (field, rest []byte, ok bool) {
	if len(b) == 0 || len(b) <= int(b[0]) {
		return nil, nil, false
	}
	end := 1 + int(b[0])
	return b[1:end], b[end:], true
}

func appendSized(dst, field []byte) []byte { return append(append(dst, byte(len(field))), field...) }

// ErrNotStorable is wrapped by the error of Fits.
var ErrNotStorable = errors.New("SSDB holds only names and keys of 1 to 255 bytes")

// CheckStorable reports why SSDB cannot hold the row with this key, if it cannot. The
// Append functions need a key that fits.
func CheckStorable(k binlog.Key) error {
	fits := func(b []byte) bool { return len(b) > 0 && len(b) <= MaxName }
	if (k.Type() == binlog.KV || fits(k.Name())) && fits(k.Field()) {
		return nil
	}
	return fmt.Errorf("%w: rename or delete %.100s", ErrNotStorable, k)
}

// AppendKey appends the stored key of a row.
func AppendKey(dst []byte, k binlog.Key) []byte {
	switch k.Type() {
	case binlog.KV:
		return append(append(dst, 'k'), k.Field()...)
	case binlog.Hash:
		return append(append(appendSized(append(dst, 'h'), k.Name()), '='), k.Field()...)
	case binlog.ZSet:
		return AppendMemberKey(dst, k.Name(), k.Field())
	default:
		return AppendItemKey(dst, k.Name(), k.Index())
	}
}

// AppendMemberKey appends the stored key of a sorted set's member.
func AppendMemberKey(dst, name, member []byte) []byte {
	return appendSized(appendSized(append(dst, 's'), name), member)
}

// AppendItemKey appends the stored key of a queue's item or pointer.
func AppendItemKey(dst, name []byte, index uint64) []byte {
	return binary.BigEndian.AppendUint64(appendSized(append(dst, 'q'), name), index)
}

// AppendScoreKey appends a member's key in the score index. Its value is empty.
func AppendScoreKey(dst, name, member []byte, score int64) []byte {
	sign := byte('=')
	if score < 0 {
		sign = '-'
	}
	dst = append(appendSized(append(dst, 'z'), name), sign)
	return append(append(binary.BigEndian.AppendUint64(dst, uint64(score)), '='), member...)
}

// AppendSizeKey appends the key of the size of a hash, queue or sorted set.
func AppendSizeKey(dst []byte, t binlog.Type, name []byte) []byte {
	letter := byte('Z')
	switch t {
	case binlog.Hash:
		letter = 'H'
	case binlog.Queue:
		letter = 'Q'
	}
	return append(append(dst, letter), name...)
}

// AppendNumber appends the value of a size or of a queue's pointer.
func AppendNumber(dst []byte, n uint64) []byte { return binary.LittleEndian.AppendUint64(dst, n) }
