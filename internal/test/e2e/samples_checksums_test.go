package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This test guards the frozen samples in testdata against any change.

// checksumsFile lists the frozen samples in the format of sha256sum, with paths relative to this package's
// folder. A checksum in it never changes, and none is ever removed.
const checksumsFile = "testdata/SHA256SUMS"

func checksumLine(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	mustSucceed(t, err)
	return fmt.Sprintf("%x  %s\n", sha256.Sum256(data), filepath.ToSlash(path))
}

// checksumLines returns the checksum line of each file in a folder.
func checksumLines(t *testing.T, folder string) []string {
	t.Helper()
	files, err := os.ReadDir(folder)
	mustSucceed(t, err)
	var lines []string
	for _, file := range files {
		lines = append(lines, checksumLine(t, filepath.Join(folder, file.Name())))
	}
	return lines
}

func appendChecksums(t *testing.T, folder string) {
	t.Helper()
	listed, err := os.ReadFile(checksumsFile)
	mustSucceed(t, err)
	added := strings.Join(checksumLines(t, folder), "")
	mustSucceed(t, os.WriteFile(checksumsFile, append(listed, added...), 0o644))
}

func TestFrozenSamplesAreUnchanged(t *testing.T) {
	t.Parallel()
	listed, err := os.ReadFile(checksumsFile)
	mustSucceed(t, err)
	for line := range strings.Lines(string(listed)) {
		_, path, _ := strings.Cut(strings.TrimSpace(line), "  ")
		if checksumLine(t, path) != line {
			t.Errorf("%s represents data that users have, and must not change: restore it from git", path)
		}
	}

	for _, release := range testkit.Releases {
		for _, line := range checksumLines(t, filepath.Join("testdata", release.Name)) {
			if !strings.Contains(string(listed), line) {
				t.Errorf("%s lacks the line %s", checksumsFile, line)
			}
		}
	}
}
