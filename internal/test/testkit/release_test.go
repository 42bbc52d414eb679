// These tests check that earlier releases can be built, and that the cache of
// builds is safe to share.

package testkit

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
)

func TestEveryReleaseBuildsAndRuns(t *testing.T) {
	for _, release := range Releases {
		out, err := exec.Command(release.Binary(t), "--version").CombinedOutput()
		if err != nil || !strings.HasPrefix(string(out), "ssdbjet version") {
			t.Errorf("%s printed %q: %v", release.Name, out, err)
		}
	}
}

func TestCachedFileIsCreatedOnceAndAtomically(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cache", "file")
	interrupted := errors.New("interrupted")
	err := createOnce(path, func(tempPath string) error {
		return errors.Join(os.Mkdir(tempPath, 0o755), interrupted)
	})
	if !errors.Is(err, interrupted) {
		t.Fatalf("a creation that failed returned %v", err)
	}

	var creations atomic.Int32
	var callers errgroup.Group
	for range 8 {
		callers.Go(func() error {
			return createOnce(path, func(tempPath string) error {
				creations.Add(1)
				return os.WriteFile(tempPath, []byte("complete"), 0o600)
			})
		})
	}
	if err := callers.Wait(); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(path)
	if err != nil || string(text) != "complete" || creations.Load() != 1 {
		t.Errorf("after %d creations the file holds %q: %v", creations.Load(), text, err)
	}
}
