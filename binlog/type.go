package binlog

import (
	"fmt"

	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// Type is the kind of a row, and the first byte of its Key.
type Type byte

// The types, in the order in which their rows sort. Each has an entry in the table of
// internal/base/rowtype, which says how it behaves.
const (
	Hash  Type = 'h' // A field of a hash.
	KV    Type = 'k' // A plain key, which Redis calls a string.
	Queue Type = 'q' // An item of a queue, which Redis calls a list.
	ZSet  Type = 's' // A member of a sorted set.
)

// String returns the type's name, such as "hash", "kv", "queue" or "zset".
func (t Type) String() string {
	if !t.known() {
		return fmt.Sprintf("type(%#x)", byte(t))
	}
	return rowtype.Of(t).Name
}

func (t Type) known() bool { return rowtype.Of(t).Known() }

func (t Type) layout() rowtype.KeyLayout { return rowtype.Of(t).Layout }
