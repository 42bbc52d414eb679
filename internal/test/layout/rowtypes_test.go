package layout

import (
	"fmt"
	"go/ast"
	"go/token"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// The tests in this file make sure that a new row type cannot be forgotten. Code
// either asks package rowtype for a property, or lists every type. When a type is
// added, each such list fails here until it has the new type too.

// enum is a type and its named constants.
type enum struct {
	pkg       string
	name      string
	constants []string
}

// findEnum collects the constants of the type called name, which folder declares.
func findEnum(t *testing.T, files []sourceFile, folder, name string) enum {
	t.Helper()
	found := enum{pkg: path.Base(folder), name: name}
	for _, file := range files {
		if path.Dir(file.path) != folder || file.isTest() {
			continue
		}
		for _, declaration := range file.syntax.Decls {
			if block, ok := declaration.(*ast.GenDecl); ok && block.Tok == token.CONST {
				found.constants = append(found.constants, constantsOfType(block, name)...)
			}
		}
	}
	if len(found.constants) < 2 {
		t.Fatalf("%s has only the constants %q of type %s", folder, found.constants, name)
	}
	return found
}

func constantsOfType(block *ast.GenDecl, typeName string) []string {
	var names []string
	hasType := false
	for _, spec := range block.Specs {
		constant := spec.(*ast.ValueSpec)
		// A constant without a value repeats the type of the one before it.
		if len(constant.Values) > 0 {
			declared, ok := constant.Type.(*ast.Ident)
			hasType = ok && declared.Name == typeName
		}
		if hasType {
			names = append(names, constant.Names[0].Name)
		}
	}
	return names
}

// namedIn returns those of the enum's constants that are among the expressions.
func (e enum) namedIn(file sourceFile, expressions ...ast.Expr) []string {
	var names []string
	for _, expression := range expressions {
		pkg := file.syntax.Name
		if qualified, ok := expression.(*ast.SelectorExpr); ok {
			pkg, _ = qualified.X.(*ast.Ident)
			expression = qualified.Sel
		}
		name, ok := expression.(*ast.Ident)
		if ok && pkg != nil && pkg.Name == e.pkg && slices.Contains(e.constants, name.Name) {
			names = append(names, name.Name)
		}
	}
	return names
}

// listedValues returns the cases of a switch, the keys of a map literal, or the
// elements of a slice literal. For any other node it returns nil.
func listedValues(node ast.Node) []ast.Expr {
	var values []ast.Expr
	switch node := node.(type) {
	case *ast.SwitchStmt:
		for _, clause := range node.Body.List {
			values = append(values, clause.(*ast.CaseClause).List...)
		}
	case *ast.CompositeLit:
		_, isSlice := node.Type.(*ast.ArrayType)
		_, isMap := node.Type.(*ast.MapType)
		if !isSlice && !isMap {
			return nil
		}
		for _, element := range node.Elts {
			if pair, ok := element.(*ast.KeyValueExpr); ok {
				element = pair.Key
			}
			values = append(values, element)
		}
	}
	return values
}

// incompleteLists returns a sentence for each switch or literal that has some of
// the enum's constants and lacks others. A default case is no excuse.
func (e enum) incompleteLists(file sourceFile) []string {
	var problems []string
	for node := range ast.Preorder(file.syntax) {
		listed := e.namedIn(file, listedValues(node)...)
		missing := slices.DeleteFunc(slices.Clone(e.constants), func(name string) bool {
			return slices.Contains(listed, name)
		})
		if len(listed) > 0 && len(missing) > 0 {
			where := file.positions.Position(node.Pos())
			problems = append(problems, fmt.Sprintf("%v: this list of %s.%s lacks %v", where, e.pkg, e.name, missing))
		}
	}
	return problems
}

// comparisons returns a sentence for each comparison with one of the enum's constants.
func (e enum) comparisons(file sourceFile) []string {
	var problems []string
	for node := range ast.Preorder(file.syntax) {
		operation, ok := node.(*ast.BinaryExpr)
		if !ok || (operation.Op != token.EQL && operation.Op != token.NEQ) {
			continue
		}
		for _, name := range e.namedIn(file, operation.X, operation.Y) {
			where := file.positions.Position(node.Pos())
			problems = append(problems, fmt.Sprintf("%v: ask package rowtype for a property, and do not compare with %s", where, name))
		}
	}
	return problems
}

// belongsToOneType reports whether a file is named for a row type, as zset.go and
// queue_items.go are.
func belongsToOneType(file sourceFile) bool {
	words := strings.Split(strings.TrimSuffix(path.Base(file.path), ".go"), "_")
	return slices.ContainsFunc(rowtype.All[binlog.Type](), func(t binlog.Type) bool {
		return slices.Contains(words, rowtype.Of(t).Name) || slices.Contains(words, rowtype.Of(t).RedisName)
	})
}

// servesEveryType reports whether a file must work for a type that is added later.
// Code for SSDB need not, since SSDB's types are fixed. The tools for tests must,
// because a tool that dropped a type's rows would let its comparisons pass.
func servesEveryType(file sourceFile) bool {
	isExempt := file.isTest() || file.isIn("internal/ssdb") || file.isIn("examples")
	return !isExempt && !belongsToOneType(file)
}

func TestNoCodeForgetsARowType(t *testing.T) {
	files := parseProject(t)
	types := findEnum(t, files, "binlog", "Type")
	enums := []enum{
		types,
		findEnum(t, files, "internal/base/rowtype", "KeyLayout"),
		findEnum(t, files, "internal/base/rowtype", "Order"),
		findEnum(t, files, "internal/base/rowtype", "ValueKind"),
	}
	for _, file := range files {
		if !servesEveryType(file) {
			continue
		}
		problems := types.comparisons(file)
		for _, e := range enums {
			problems = append(problems, e.incompleteLists(file)...)
		}
		for _, problem := range problems {
			t.Error(problem)
		}
	}
}

func TestForgottenRowTypesAreFound(t *testing.T) {
	types := enum{pkg: "binlog", name: "Type", constants: []string{"KV", "Hash", "Set"}}
	for statement, want := range map[string]int{
		"switch t { case binlog.KV, binlog.Hash: case binlog.Set: }": 0,
		"switch t { case binlog.KV, binlog.Hash: default: }":         1,
		"_ = map[binlog.Type]int{binlog.KV: 1, binlog.Hash: 2}":      1,
		"_ = []binlog.Type{binlog.KV, binlog.Hash}":                  1,
		"_ = t != binlog.KV": 1,
		"_ = t != other.KV":  0,
	} {
		file := parseFile(t, "x.go", "package x; func f() { "+statement+" }")
		problems := append(types.incompleteLists(file), types.comparisons(file)...)
		if len(problems) != want {
			t.Errorf("%s: got the problems %q, want %d", statement, problems, want)
		}
	}
}

// The code under internal/ssdb is exempt from the test above, so this one stands in
// for it. Today it never meets a type that SSDB lacks.
func TestSSDBCodeKnowsEveryRowType(t *testing.T) {
	for _, rowType := range rowtype.All[binlog.Type]() {
		if !rowtype.Of(rowType).InSSDB {
			t.Errorf("SSDB has no %v: make `dump` in internal/ssdb/syncserver refuse a store that holds one, "+
				"make the sidecar do the same, and replace this test with tests of those refusals", rowType)
		}
	}
}
