package binlog

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// declaredTypes returns the constants in type.go, by their names in lower case.
func declaredTypes(t *testing.T) map[string]Type {
	file, err := parser.ParseFile(token.NewFileSet(), "type.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}

	types := map[string]Type{}
	for node := range ast.Preorder(file) {
		constant, ok := node.(*ast.ValueSpec)
		if !ok {
			continue
		}
		tag, err := strconv.Unquote(constant.Values[0].(*ast.BasicLit).Value)
		if err != nil {
			t.Fatal(err)
		}
		types[strings.ToLower(constant.Names[0].Name)] = Type(tag[0])
	}
	return types
}

func TestTypeConstantsAgreeWithTheRowTypeTable(t *testing.T) {
	inTable := map[string]Type{}
	for _, rowType := range rowtype.All[Type]() {
		inTable[rowtype.Of(rowType).Name] = rowType
	}
	if declared := declaredTypes(t); !maps.Equal(declared, inTable) {
		t.Errorf("type.go declares %#v, but the table has %#v", declared, inTable)
	}
}

func TestKeysAndOperationsOfEachType(t *testing.T) {
	name := []byte("n")
	field := []byte("f")
	samples := map[Type]struct {
		key  Key
		text string
		ops  plainOps
	}{
		KV:   {KVKey(field), `kv "f"`, plainOps{OpSet, OpDel}},
		Hash: {HashKey(name, field), `hash "n" "f"`, plainOps{OpHSet, OpHDel}},
		ZSet: {ZSetKey(name, field), `zset "n" "f"`, plainOps{OpZSet, OpZDel}},
		Queue: {
			QueueKey(name, 1, Stamp{2, 3}), `queue "n" 0000000000000001000000000000000200000003`, plainOps{OpQPushBack, OpQPopFront},
		},
	}

	for _, rowType := range rowtype.All[Type]() {
		sample, found := samples[rowType]
		if !found {
			t.Errorf("there is no sample of the type %v", rowType)
			continue
		}
		key := sample.key
		if !key.Valid() || key.Type() != rowType || key.String() != sample.text {
			t.Errorf("the key %q reads as %v, want %s", []byte(key), key, sample.text)
		}
		if ops := (plainOps{Row{Key: key}.Op(), Row{Key: key, Deleted: true}.Op()}); ops != sample.ops {
			t.Errorf("the operations of %v are %v, want %v", rowType, ops, sample.ops)
		}
		if op := rowType.DeleteOp(); op != sample.ops.delete {
			t.Errorf("the DeleteOp of %v is %v, want %v", rowType, op, sample.ops.delete)
		}
	}
}

func TestAnUnknownTypeIsNotTakenForAnother(t *testing.T) {
	key := Key("x\x00\x01nf")
	if key.Valid() || key.Type().String() != "type(0x78)" {
		t.Errorf("a key of the type %v is valid: %v", key.Type(), key.Valid())
	}
	if op := (Row{Key: key}).Op(); op.valid() {
		t.Errorf("a row of an unknown type is written with %v", op)
	}
}
