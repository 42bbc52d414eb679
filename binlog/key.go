package binlog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// MaxName is the most bytes in a plain key, name, field or member.
// The functions that build a Key panic on a longer one.
const MaxName = math.MaxUint16

const (
	// lengthSize is the size of the length that comes before a name or a member.
	lengthSize = 2
	// nameStart is where a container's name begins in a key: after the type and the length.
	nameStart = 1 + lengthSize
	// itemIDSize is the size of the index and the stamp that identify a queue's item.
	itemIDSize = 8 + stampSize
	// endByte is above every Type.
	endByte = 0xff
)

// Key identifies a row. It is the row's Type, then the name of its container if it has
// one, and then its field. Build keys with KVKey, HashKey, ZSetKey and QueueKey.
//
// Keys sort bytewise, in the order of SSDB's own keys. COPY goes through the rows in that
// order, so its cursor is a Key. An empty Key sorts before every row.
type Key []byte

// EndKey returns the Key that sorts after every row.
func EndKey() Key { return Key{endByte} }

// IsEnd reports whether k is EndKey.
func (k Key) IsEnd() bool { return len(k) == 1 && k[0] == endByte }

// Compare orders two keys as bytes.Compare does.
func (k Key) Compare(other Key) int { return bytes.Compare(k, other) }

// KVKey returns the Key of a plain key.
func KVKey(key []byte) Key {
	checkName(key)
	k := make(Key, 0, 1+len(key))
	k = append(k, byte(KV))
	return append(k, key...)
}

// HashKey returns the Key of a hash's field.
func HashKey(name, field []byte) Key {
	checkName(field)
	return append(prefix(Hash, name, len(field)), field...)
}

// ZSetKey returns the Key of a sorted set's member.
func ZSetKey(name, member []byte) Key {
	return appendName(prefix(ZSet, name, lengthSize+len(member)), member)
}

// QueueKey returns the Key of a queue's item. The stamp of the push makes it
// unique, even when two masters push at the same index.
func QueueKey(name []byte, index uint64, push Stamp) Key {
	k := prefix(Queue, name, itemIDSize)
	k = binary.BigEndian.AppendUint64(k, index)
	return push.append(k)
}

// Prefix returns what the Keys of one container, such as a hash, begin with.
// For KV it is what every plain key begins with, and name is ignored.
func Prefix(t Type, name []byte) Key {
	if t.layout() == rowtype.PlainKey {
		return Key{byte(t)}
	}
	return prefix(t, name, 0)
}

// prefix returns the start of a container's keys, with capacity for so many more bytes.
func prefix(t Type, name []byte, extra int) Key {
	k := make(Key, 0, nameStart+len(name)+extra)
	k = append(k, byte(t))
	return appendName(k, name)
}

func appendName(dst, name []byte) []byte {
	checkName(name)
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(name)))
	return append(dst, name...)
}

func checkName(name []byte) {
	if len(name) > MaxName {
		panic("binlog: a name is longer than MaxName")
	}
}

// Valid reports whether k is the Key of a row. Type, Name, Field and Index may be
// called only on such a Key. Every decoded row has one.
func (k Key) Valid() bool {
	if len(k) > 0 && k.Type().layout() == rowtype.PlainKey {
		return len(k)-1 <= MaxName
	}
	if len(k) < nameStart || len(k) < k.nameEnd() {
		return false
	}

	rest := k[k.nameEnd():]
	switch k.Type().layout() {
	case rowtype.PlainKey: // It was handled above.
	case rowtype.NameAndField:
		return len(rest) <= MaxName
	case rowtype.NameAndSizedField:
		return len(rest) >= lengthSize && int(binary.BigEndian.Uint16(rest)) == len(rest)-lengthSize
	case rowtype.NameAndItemID:
		return len(rest) == itemIDSize
	}
	return false
}

// nameEnd returns where the container's name ends.
func (k Key) nameEnd() int { return nameStart + int(binary.BigEndian.Uint16(k[1:])) }

// Type returns the kind of the row.
func (k Key) Type() Type { return Type(k[0]) }

// Name returns the name of the row's container, such as its hash, and nil for a
// plain key.
func (k Key) Name() []byte {
	if k.Type().layout() == rowtype.PlainKey {
		return nil
	}
	return k[nameStart:k.nameEnd():k.nameEnd()]
}

// Field returns what identifies the row within its container: the hash's field, the sorted
// set's member, or for a queue's item an id that sorts in queue order. For a plain key it
// returns that key.
func (k Key) Field() []byte {
	switch k.Type().layout() {
	case rowtype.PlainKey:
		return k[1:]
	case rowtype.NameAndSizedField:
		return k[k.nameEnd()+lengthSize:]
	case rowtype.NameAndField, rowtype.NameAndItemID:
		return k[k.nameEnd():]
	}
	return nil // The key is not valid.
}

// Index returns the index of a queue's item.
func (k Key) Index() uint64 { return binary.BigEndian.Uint64(k[k.nameEnd():]) }

// String renders k on one line, with names and fields quoted.
func (k Key) String() string {
	switch {
	case len(k) == 0:
		return "start"
	case k.IsEnd():
		return "end"
	case !k.Valid():
		return fmt.Sprintf("%q", []byte(k))
	case k.Type().layout() == rowtype.PlainKey:
		return fmt.Sprintf("%s %q", k.Type(), k.Field())
	case k.Type().layout() == rowtype.NameAndItemID:
		return fmt.Sprintf("%s %q %x", k.Type(), k.Name(), k.Field())
	}
	return fmt.Sprintf("%s %q %q", k.Type(), k.Name(), k.Field())
}
