package binlog

import (
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// Op says which kind of write made a change. The names are those of SSDB's commands.
// A change carries its row's whole new state, so a target need not look at its Op.
type Op byte

// The operations. Their numbers are stored and published, so a new one goes at the end.
const (
	OpSet Op = iota + 1
	OpDel
	OpHSet
	OpHDel
	OpZSet
	OpZDel
	OpQPushBack
	OpQPushFront
	OpQPopBack
	OpQPopFront
	OpQSet
	OpExpire
	OpPersist
)

var opNames = [...]string{
	OpSet:        "set",
	OpDel:        "del",
	OpHSet:       "hset",
	OpHDel:       "hdel",
	OpZSet:       "zset",
	OpZDel:       "zdel",
	OpQPushBack:  "qpush_back",
	OpQPushFront: "qpush_front",
	OpQPopBack:   "qpop_back",
	OpQPopFront:  "qpop_front",
	OpQSet:       "qset",
	OpExpire:     "expire",
	OpPersist:    "persist",
}

func (o Op) valid() bool { return o > 0 && int(o) < len(opNames) }

// String returns the operation's name, such as "qpush_back".
func (o Op) String() string {
	if !o.valid() {
		return fmt.Sprintf("op(%d)", byte(o))
	}
	return opNames[o]
}

// Op returns the plain write or delete that leaves a row as r is, such as OpHSet or
// OpHDel for a hash's field. The row's Key must be valid: for an unknown type the result
// is 0, which is no operation.
func (r Row) Op() Op {
	ops := plainOpsByType[r.Key.Type()]
	if r.Exists() {
		return ops.write
	}
	return ops.delete
}

// DeleteOp returns the plain delete of a row of this type, such as OpHDel for Hash.
// For an unknown type the result is 0, which is no operation.
func (t Type) DeleteOp() Op { return plainOpsByType[t].delete }

// plainOps are the operations that the row type table names for one type.
type plainOps struct{ write, delete Op }

var plainOpsByType = indexPlainOps()

func indexPlainOps() (index [256]plainOps) {
	for _, t := range rowtype.All[Type]() {
		info := rowtype.Of(t)
		index[t] = plainOps{write: mustFindOp(info.WriteOp), delete: mustFindOp(info.DeleteOp)}
	}
	return index
}

func mustFindOp(name string) Op {
	number := slices.Index(opNames[:], name)
	if number <= 0 {
		panic(fmt.Sprintf("binlog: the row type table names the unknown operation %q", name))
	}
	return Op(number)
}
