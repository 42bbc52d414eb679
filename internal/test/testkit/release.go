package testkit

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/gofrs/flock"
)

// This file builds earlier releases of ssdbjet from git's history, so that tests
// can run them beside the current code.

// Release is a released version of ssdbjet.
type Release struct {
	// Name names the release's subtests and its folders of test data.
	Name string
	// Commit is the full hash of the released commit.
	Commit string
}

// Releases lists every release, oldest first. The tests of compatibility run
// once for each entry.
var Releases = []Release{
	{Name: "release1", Commit: "bedb78be5db381900e32e7aa818d5c77acaade1d"},
}

// Release1 returns the path of the ssdbjet command of release 1.
func Release1(t testing.TB) string {
	t.Helper()
	return Releases[0].Binary(t)
}

// Binary returns the path of the release's ssdbjet command, which is built once
// and kept in the user's cache folder. It skips or fails as Source does.
func (r Release) Binary(t testing.TB) string {
	t.Helper()
	source := r.Source(t)
	name := "ssdbjet-" + runtime.GOOS + "-" + runtime.GOARCH
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	path := filepath.Join(filepath.Dir(source), name)
	err := createOnce(path, func(tempPath string) error {
		_, err := runIn(source, "go", "build", "-buildvcs=false", "-race=false", "-o", tempPath, "./cmd/ssdbjet")
		return err
	})
	if err != nil {
		t.Fatalf("cannot build %s: %v", r.Name, err)
	}
	return path
}

// Source returns a folder with the release's files, which the caller must not
// change. They are taken from git's history once, and kept in the user's cache
// folder. Without that history the test is skipped. With CI=true it fails instead.
func (r Release) Source(t testing.TB) string {
	t.Helper()
	repository, err := r.findRepository()
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("CI needs a clone with its whole history, to build %s: %v", r.Name, err)
	}
	if err != nil {
		t.Skipf("run this test in a clone with its whole history, to build %s: %v", r.Name, err)
	}

	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(cache, "ssdbjet-releases", r.Commit, "source")
	err = createOnce(path, func(tempPath string) error {
		return r.extract(repository, tempPath)
	})
	if err != nil {
		t.Fatalf("cannot take %s from git's history: %v", r.Name, err)
	}
	return path
}

// findRepository returns the top folder of the clone that the test runs in, if
// that has the release's commit.
func (r Release) findRepository() (string, error) {
	top, err := runIn(".", "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return "", err
	}
	repository := strings.TrimSpace(string(top))
	_, err = runIn(repository, "git", "cat-file", "-e", r.Commit+"^{tree}")
	return repository, err
}

// extract writes the release's files to a new folder.
func (r Release) extract(repository, folder string) error {
	zipped, err := runIn(repository, "git", "archive", "--format=zip", r.Commit)
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(bytes.NewReader(zipped), int64(len(zipped)))
	if err != nil {
		return err
	}
	return os.CopyFS(folder, archive)
}

// createOnce calls create to write a file or folder, unless path exists. If several
// processes call it, one does the work while the others wait. The result appears
// atomically, because create writes to a temporary path that is then renamed.
func createOnce(path string, create func(tempPath string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()

	_, err := os.Stat(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A process that was killed may have left the temporary path behind.
	tempPath := path + ".draft"
	if err := os.RemoveAll(tempPath); err != nil {
		return err
	}
	if err := create(tempPath); err != nil {
		return err
	}
	return os.Rename(tempPath, path)
}

// runIn runs a program in a folder, and returns its standard output.
func runIn(folder, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir = folder
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", program, args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout, nil
}
