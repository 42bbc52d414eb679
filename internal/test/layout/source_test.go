package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
)

// sourceFile is one parsed Go file of the project.
type sourceFile struct {
	// path is relative to the root of the module, and has forward slashes.
	path      string
	syntax    *ast.File
	positions *token.FileSet
}

func (f sourceFile) isTest() bool { return strings.HasSuffix(f.path, "_test.go") }

// isIn reports whether the file lies in folder, or anywhere below it.
func (f sourceFile) isIn(folder string) bool { return isWithin(path.Dir(f.path), folder) }

func isWithin(name, folder string) bool {
	return name == folder || strings.HasPrefix(name, folder+"/")
}

// parseFile parses text as if it were the file called name.
func parseFile(t *testing.T, name, text string) sourceFile {
	t.Helper()
	positions := token.NewFileSet()
	syntax, err := parser.ParseFile(positions, name, text, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	return sourceFile{path: name, syntax: syntax, positions: positions}
}

// parseProject parses every Go file of the module, whatever its build tags.
func parseProject(t *testing.T) []sourceFile {
	t.Helper()
	root := os.DirFS("../../..")
	var files []sourceFile
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		isHidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && (isHidden || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if path.Ext(name) != ".go" {
			return nil
		}
		text, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		files = append(files, parseFile(t, name, string(text)))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if len(files) < 100 {
		t.Fatalf("found only %d Go files: has this package moved?", len(files))
	}
	return files
}
