package binlog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
)

// Type is the kind of a row, and the first byte of its Key.
type Type byte

// The types, in the order in which their rows sort.
const (
	Hash  Type = 'h'
	KV    Type = 'k'
	Queue Type = 'q'
	ZSet  Type = 's'
)

// String returns "hash", "kv", "queue" or "zset".
func (t Type) String() string {
	switch t {
	case Hash:
		return "hash"
	case KV:
		return "kv"
	case Queue:
		return "queue"
	case ZSet:
		return "zset"
	}
	return fmt.Sprintf("type(%#x)", byte(t))
}

func (t Type) known() bool { return t == Hash || t == KV || t == Queue || t == ZSet }

// MaxName is the most bytes in a plain key, name, field or member.
// The functions that build a Key panic on a longer one.
const MaxName = math.MaxUint16

const itemIDSize = 8 + stampSize

// Key identifies a row. Keys sort bytewise, in the order of SSDB's own keys,
// and that order is the COPY cursor. An empty Key sorts before every row.
type Key []byte

// EndKey returns the Key that sorts after every row.
func EndKey() Key { return Key{0xff} }

// IsEnd reports whether k is EndKey.
func (k Key) IsEnd() bool { return len(k) == 1 && k[0] == 0xff }

// Compare orders two keys as bytes.Compare does.
func (k Key) Compare(other Key) int { return bytes.Compare(k, other) }

// KVKey returns the Key of a plain key.
func KVKey(key []byte) Key {
	checkName(key)
	return append(append(make(Key, 0, 1+len(key)), byte(KV)), key...)
}

// HashKey returns the Key of a hash's field.
func HashKey(name, field []byte) Key {
	checkName(field)
	return append(prefix(Hash, name, len(field)), field...)
}

// ZSetKey returns the Key of a sorted set's member.
func ZSetKey(name, member []byte) Key {
	return appendName(prefix(ZSet, name, 2+len(member)), member)
}

// QueueKey returns the Key of a queue's item. The stamp of the push makes it
// unique, also when two masters push at one index.
func QueueKey(name []byte, index uint64, push Stamp) Key {
	return push.append(binary.BigEndian.AppendUint64(prefix(Queue, name, itemIDSize), index))
}

// Prefix returns what the Keys of one hash, sorted set or queue begin with.
// For KV it is what every plain key begins with, and name is ignored.
func Prefix(t Type, name []byte) Key {
	if t == KV {
		return Key{byte(KV)}
	}
	return prefix(t, name, 0)
}

func prefix(t Type, name []byte, room int) Key {
	return appendName(append(make(Key, 0, 3+len(name)+room), byte(t)), name)
}

func appendName(dst, name []byte) []byte {
	checkName(name)
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(name))), name...)
}

func checkName(name []byte) {
	if len(name) > MaxName {
		panic("binlog: a name is longer than MaxName")
	}
}

// Valid reports whether k is the Key of a row. Type, Name, Field and Index
// need that it is; every decoded row has a valid Key.
func (k Key) Valid() bool {
	if len(k) > 0 && k.Type() == KV {
		return len(k)-1 <= MaxName
	}
	if len(k) < 3 || len(k) < k.nameEnd() {
		return false
	}
	rest := k[k.nameEnd():]
	switch k.Type() {
	case Hash:
		return len(rest) <= MaxName
	case ZSet:
		return len(rest) >= 2 && int(binary.BigEndian.Uint16(rest)) == len(rest)-2
	case Queue:
		return len(rest) == itemIDSize
	}
	return false
}

func (k Key) nameEnd() int { return 3 + int(binary.BigEndian.Uint16(k[1:])) }

// Type returns the kind of the row.
func (k Key) Type() Type { return Type(k[0]) }

// Name returns the name of the row's hash, sorted set or queue, and nil for a
// plain key.
func (k Key) Name() []byte {
	if k.Type() == KV {
		return nil
	}
	return k[3:k.nameEnd():k.nameEnd()]
}

// Field returns the plain key, the hash's field, the sorted set's member, or
// for a queue's item an id that sorts in queue order.
func (k Key) Field() []byte {
	switch k.Type() {
	case KV:
		return k[1:]
	case ZSet:
		return k[k.nameEnd()+2:]
	}
	return k[k.nameEnd():]
}

// Index returns the index of a queue's item.
func (k Key) Index() uint64 { return binary.BigEndian.Uint64(k[k.nameEnd():]) }

// String renders k on one line, with users' bytes quoted.
func (k Key) String() string {
	switch {
	case len(k) == 0:
		return "start"
	case k.IsEnd():
		return "end"
	case !k.Valid():
		return fmt.Sprintf("%q", []byte(k))
	case k.Type() == KV:
		return fmt.Sprintf("kv %q", k.Field())
	case k.Type() == Queue:
		return fmt.Sprintf("queue %q %x", k.Name(), k.Field())
	}
	return fmt.Sprintf("%s %q %q", k.Type(), k.Name(), k.Field())
}
