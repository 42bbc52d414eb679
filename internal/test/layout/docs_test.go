package layout

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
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
