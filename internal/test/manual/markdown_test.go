package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// repoRoot is the repository's root, as seen from this package's folder.
const repoRoot = "../../.."

// page holds the parts of a Markdown file that the tests need.
type page struct {
	headings []string
	links    []string
	blocks   []codeBlock
}

// codeBlock is a fenced code block.
type codeBlock struct {
	language string
	text     string
	// line is the line number of the opening fence.
	line int
	// heading is the nearest heading above the block.
	heading string
}

var (
	headingPattern    = regexp.MustCompile(`^#+ (.*)$`)
	linkPattern       = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	inlineCodePattern = regexp.MustCompile("`[^`]*`")
)

// readPage parses the Markdown file at path, which is relative to the repository's root.
func readPage(t *testing.T, path string) page {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repoRoot, path))
	if err != nil {
		t.Fatal(err)
	}
	return parsePage(string(text))
}

func parsePage(text string) page {
	var (
		parsed  page
		heading string
		open    *codeBlock
	)
	for i, line := range strings.Split(text, "\n") {
		language, isFence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case isFence && open == nil:
			open = &codeBlock{language: language, line: i + 1, heading: heading}
		case isFence:
			parsed.blocks = append(parsed.blocks, *open)
			open = nil
		case open != nil:
			open.text += line + "\n"
		case headingPattern.MatchString(line):
			heading = headingPattern.FindStringSubmatch(line)[1]
			parsed.headings = append(parsed.headings, heading)
		default:
			prose := inlineCodePattern.ReplaceAllString(line, "")
			for _, match := range linkPattern.FindAllStringSubmatch(prose, -1) {
				parsed.links = append(parsed.links, match[1])
			}
		}
	}
	return parsed
}

// pagesUnder returns the paths of all Markdown files below a folder. The folder
// and the paths are relative to the repository's root.
func pagesUnder(t *testing.T, folder string) []string {
	t.Helper()
	var paths []string
	err := fs.WalkDir(os.DirFS(repoRoot), folder, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no pages under %s: %v", folder, err)
	}
	return paths
}
