// Package rowtype is the one table that says what each type of row is: how its
// keys are laid out, how its rows are ordered, what its values are, and what it
// supports.
//
// Code that works on every type asks the table for the property that it needs,
// and does not compare a type with a constant. A new type therefore needs an
// entry here, a constant and its operations in package binlog, and its own commands.
package rowtype

// Info describes one type of row. The zero Info describes an unknown type.
type Info struct {
	// Tag is the first byte of the type's keys, and the value of its binlog.Type.
	// It must be below 't', where the engine's other keys begin.
	Tag byte
	// Name is what events, flags and logs call the type.
	Name string
	// RedisName is what Redis's TYPE command calls the type.
	RedisName string
	// WriteOp and DeleteOp name the operations, as binlog.Op.String does, that stand
	// for a plain write and a plain delete of a row. COPY and mirrors use them.
	WriteOp, DeleteOp string
	// Layout says what follows the tag in a key.
	Layout KeyLayout
	// Order says how the rows of one container are sorted for a client.
	Order Order
	// Value says what a row's value holds.
	Value ValueKind
	// CanExpire says that a row may have a deadline.
	CanExpire bool
	// CanIncrement says that a client may add to a row's value. A mirrored
	// dataset keeps such additions as tallies.
	CanIncrement bool
	// PointReads says that rows are looked up by their whole key, so that a
	// cache and a key filter are of use. Other types are only scanned.
	PointReads bool
	// InSSDB says that SSDB has the type too.
	InSSDB bool
}

// KeyLayout says what follows the tag in a row's key. A name is the name of a
// container, and always has its length before it in two bytes.
type KeyLayout byte

// The layouts. Zero is the layout of an unknown type.
const (
	// PlainKey is the client's key alone. The row is in no container.
	PlainKey KeyLayout = iota + 1
	// NameAndField is a name, and then a field that runs to the end of the key.
	NameAndField
	// NameAndSizedField is a name, and then a field with its length before it.
	NameAndSizedField
	// NameAndItemID is a name, the item's index, and the stamp of the push that
	// made the item. Such a key is never used again once its item is removed.
	NameAndItemID
)

// Order says how the rows of a container are sorted for a client.
type Order byte

// The orders.
const (
	// ByKey sorts rows by their field, which is the order in which they are stored.
	ByKey Order = iota + 1
	// ByScore sorts rows by their value. The engine keeps an index for it.
	ByScore
	// ByIndex sorts rows by the index in their key. Clients count positions from
	// either end.
	ByIndex
)

// ValueKind says what a row's value holds.
type ValueKind byte

// The kinds of value.
const (
	// Bytes is any string of bytes.
	Bytes ValueKind = iota + 1
	// Score is a signed 64-bit integer, written in decimal.
	Score
)

// table has every type. One name can hold a value of each type at once. A
// command that must choose one of them, such as TYPE, takes the first in this order.
var table = [...]Info{
	{
		Tag: 'k', Name: "kv", RedisName: "string", WriteOp: "set", DeleteOp: "del",
		Layout: PlainKey, Order: ByKey, Value: Bytes,
		CanExpire: true, CanIncrement: true, PointReads: true, InSSDB: true,
	},
	{
		Tag: 'h', Name: "hash", RedisName: "hash", WriteOp: "hset", DeleteOp: "hdel",
		Layout: NameAndField, Order: ByKey, Value: Bytes,
		CanIncrement: true, PointReads: true, InSSDB: true,
	},
	{
		Tag: 's', Name: "zset", RedisName: "zset", WriteOp: "zset", DeleteOp: "zdel",
		Layout: NameAndSizedField, Order: ByScore, Value: Score,
		CanIncrement: true, PointReads: true, InSSDB: true,
	},
	{
		Tag: 'q', Name: "queue", RedisName: "list", WriteOp: "qpush_back", DeleteOp: "qpop_front",
		Layout: NameAndItemID, Order: ByIndex, Value: Bytes,
		InSSDB: true,
	},
}

// Known reports whether the table has the type.
func (i *Info) Known() bool { return i.Layout != 0 }

// IsContainer reports whether the type's rows are grouped under a name, as a
// hash's fields are.
func (i *Info) IsContainer() bool { return i.Layout > PlainKey }
