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

func TestCachedFileIsCreatedOnceAndWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cache", "file")
	interrupted := errors.New("interrupted")
	err := createOnce(path, func(draft string) error {
		return errors.Join(os.Mkdir(draft, 0o755), interrupted)
	})
	if !errors.Is(err, interrupted) {
		t.Fatalf("a creation that failed returned %v", err)
	}

	var creations atomic.Int32
	var callers errgroup.Group
	for range 8 {
		callers.Go(func() error {
			return createOnce(path, func(draft string) error {
				creations.Add(1)
				return os.WriteFile(draft, []byte("whole"), 0o600)
			})
		})
	}
	if err := callers.Wait(); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(path)
	if err != nil || string(text) != "whole" || creations.Load() != 1 {
		t.Errorf("after %d creations the file holds %q: %v", creations.Load(), text, err)
	}
}
