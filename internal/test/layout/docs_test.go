package layout

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

var (
	// pathInManual matches a file or folder of the source, in backquotes.
	pathInManual = regexp.MustCompile("`((?:binlog|source|sink|daemon|cmd|examples|internal)/[\\w./-]+)`")
	// pageInSource matches a page of the manual, in a comment or a message.
	pageInSource = regexp.MustCompile(`\b(docs/[\w/-]+\.md)`)
)

func TestPathsBetweenTheManualAndTheSourceExist(t *testing.T) {
	root := os.DirFS("../../..")
	checked := 0
	check := func(name string, pattern *regexp.Regexp) {
		text, err := fs.ReadFile(root, name)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range pattern.FindAllStringSubmatch(string(text), -1) {
			checked++
			if _, err := fs.Stat(root, strings.TrimSuffix(match[1], "/")); err != nil {
				t.Errorf("%s names %s, which does not exist", name, match[1])
			}
		}
	}

	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		pages, _ := fs.Glob(root, pattern) // Only a malformed pattern fails.
		for _, page := range pages {
			check(page, pathInManual)
		}
	}
	for _, file := range parseProject(t) {
		if !file.isTest() {
			check(file.path, pageInSource)
		}
	}
	if checked < 50 {
		t.Errorf("only %d paths were found", checked)
	}
}

func TestTheManualNamesEveryRowTypeAndOperation(t *testing.T) {
	const page = "docs/reference/events.md"
	const header = "\n| `type` | `op`"
	text, err := os.ReadFile("../../../" + page)
	if err != nil {
		t.Fatal(err)
	}
	_, rest, found := strings.Cut(string(text), header)
	if !found {
		t.Fatalf("%s has no table that begins with %q", page, header)
	}
	table, _, _ := strings.Cut(rest, "\n\n")

	// A type and an operation may have the same name, as zset does. So types are looked
	// for only in the first column, and operations only in the others.
	for _, rowType := range rowtype.All[binlog.Type]() {
		firstCell := "\n| `" + rowType.String() + "` |"
		if !strings.Contains(table, firstCell) {
			t.Errorf("add a row for the type %v to the table of types and operations in %s", rowType, page)
		}
		table = strings.Replace(table, firstCell, "\n", 1)
	}

	// Operations are numbered from 1 without gaps, and an unknown one prints as "op(N)".
	for op := binlog.Op(1); !strings.HasPrefix(op.String(), "op("); op++ {
		if !strings.Contains(table, "`"+op.String()+"`") {
			t.Errorf("add the operation %v to the table of types and operations in %s", op, page)
		}
	}
}
