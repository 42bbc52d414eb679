package manual

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const indexPage = "docs/README.md"

func TestEveryRelativeLinkResolves(t *testing.T) {
	for _, from := range append(pagesUnder(t, "docs"), "README.md") {
		for _, link := range readPage(t, from).links {
			if strings.Contains(link, "://") {
				continue
			}

			target, anchor := resolveLink(from, link)
			if _, err := os.Stat(filepath.Join(repoRoot, target)); err != nil {
				t.Errorf("%s links to %s, but %s does not exist", from, link, target)
				continue
			}
			if anchor != "" && !slices.Contains(anchorsOf(readPage(t, target)), anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", from, link, target)
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	listed := map[string]bool{indexPage: true}
	for _, link := range readPage(t, indexPage).links {
		target, _ := resolveLink(indexPage, link)
		listed[target] = true
	}

	for _, name := range pagesUnder(t, "docs") {
		if !listed[name] {
			t.Errorf("%s has no link to %s", indexPage, name)
		}
	}
}

// resolveLink returns the file and the anchor that a link on the page from points to.
func resolveLink(from, link string) (target, anchor string) {
	target, anchor, _ = strings.Cut(link, "#")
	if target == "" {
		return from, anchor
	}
	return path.Join(path.Dir(from), target), anchor
}

var punctuationPattern = regexp.MustCompile(`[^\pL\pN _-]`)

// anchorsOf returns the anchors that GitHub makes from a page's headings. It
// lowers the case, drops punctuation and turns each space into a hyphen.
func anchorsOf(p page) []string {
	var anchors []string
	for _, heading := range p.headings {
		words := punctuationPattern.ReplaceAllString(strings.ToLower(heading), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}
