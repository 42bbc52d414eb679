package layout

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

const (
	module    = "github.com/ssdbjet/ssdbjet/"
	goleveldb = "github.com/syndtr/goleveldb"
)

// allowedImports lists, for each folder, the other folders of the project that its
// code may import. A folder includes all that lies below it. Tests are not bound
// by this list, since they put the layers together.
var allowedImports = map[string][]string{
	"internal/base": {},
	"binlog":        {"internal/base"},

	"internal/storage":  {"internal/base", "binlog"},
	"internal/feed":     {"internal/base", "binlog"},
	"internal/frontend": {"internal/base", "binlog", "internal/storage"},

	"source": {"internal/base", "binlog", "internal/feed"},
	"sink":   {"internal/base", "binlog", "internal/feed"},

	"internal/replication": {"internal/base", "binlog", "internal/storage", "internal/feed", "source"},
	"internal/ssdb":        {"internal/base", "binlog", "internal/storage", "internal/frontend"},

	"daemon": {
		"internal/base", "binlog", "internal/storage", "internal/feed", "internal/frontend",
		"source", "sink", "internal/replication", "internal/ssdb",
	},
	"cmd": {
		"internal/base", "binlog", "internal/storage", "internal/feed", "internal/frontend",
		"sink", "internal/ssdb", "daemon",
	},

	// The examples show what a user can write, so they import only the public API.
	"examples": {"binlog", "source", "sink", "daemon"},

	"internal/test": {
		"internal/base", "binlog", "internal/storage", "internal/feed", "internal/frontend",
		"sink", "internal/ssdb",
	},
}

// goleveldbUsers are the only folders that may import goleveldb. The tools for
// tests are among them, because they damage stores and write SSDB's folders.
var goleveldbUsers = []string{"internal/storage/leveldb", "internal/ssdb/ldbread", "internal/test"}

// importProblems returns a sentence for each import that a file may not have.
func importProblems(file sourceFile) []string {
	var folder string
	for candidate := range allowedImports {
		if file.isIn(candidate) {
			folder = candidate
		}
	}
	if folder == "" {
		return []string{file.path + " is in a new folder: add that folder to allowedImports"}
	}

	var problems []string
	for _, spec := range file.syntax.Imports {
		imported := strings.Trim(spec.Path.Value, `"`)
		if isWithin(imported, goleveldb) && !slices.ContainsFunc(goleveldbUsers, file.isIn) {
			problems = append(problems, file.path+" imports goleveldb: use internal/storage/leveldb")
		}
		name, isOurs := strings.CutPrefix(imported, module)
		if !isOurs {
			continue
		}
		contains := func(other string) bool { return isWithin(name, other) }
		if !contains(folder) && !slices.ContainsFunc(allowedImports[folder], contains) {
			problems = append(problems, fmt.Sprintf("%s imports %s, which %s may not import", file.path, name, folder))
		}
	}
	return problems
}

func TestEachFolderImportsOnlyWhatItMay(t *testing.T) {
	for _, file := range parseProject(t) {
		if file.isTest() {
			continue
		}
		for _, problem := range importProblems(file) {
			t.Error(problem)
		}
	}
}

func TestForbiddenImportsAreFound(t *testing.T) {
	for name, imported := range map[string]string{
		"internal/storage/engine/x.go":   module + "internal/feed/wire",
		"internal/feed/wire/x.go":        module + "internal/storage/engine",
		"internal/base/codec/x.go":       module + "binlog",
		"source/x.go":                    module + "sink",
		"sink/redissink/x.go":            module + "internal/storage/engine",
		"internal/ssdb/sidecar/x.go":     module + "daemon",
		"internal/frontend/command/x.go": goleveldb + "/leveldb/util",
		"internal/unlisted/x.go":         "fmt",
	} {
		file := parseFile(t, name, fmt.Sprintf("package x; import %q", imported))
		if problems := importProblems(file); len(problems) != 1 {
			t.Errorf("%s imports %s: got the problems %q, want one", name, imported, problems)
		}
	}
}

func TestInternalHasADozenFoldersAtMost(t *testing.T) {
	folders, err := os.ReadDir("../..")
	if err != nil {
		t.Fatal(err)
	}
	if len(folders) > 12 {
		t.Errorf("internal has %d entries: put a new package in the folder of its layer", len(folders))
	}
}
