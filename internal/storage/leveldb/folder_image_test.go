package leveldb_test

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// folderImage is a copy in memory of a data folder. It maps each file's path to its contents.
type folderImage map[string][]byte

func readImage(t *testing.T, dir string) folderImage {
	t.Helper()
	files := folderImage{}
	folder := os.DirFS(dir)
	err := fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = fs.ReadFile(folder, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// write puts the files in a new folder, and returns its path.
func (files folderImage) write(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name, data := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// names returns the paths that match a pattern, in order.
func (files folderImage) names(pattern string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
		matches, _ := filepath.Match(pattern, name) // The tests' patterns are valid.
		return !matches
	})
}

// with returns a copy in which one file holds data, or is missing if that is nil.
func (files folderImage) with(name string, data []byte) folderImage {
	changed := maps.Clone(files)
	changed[name] = data
	if data == nil {
		delete(changed, name)
	}
	return changed
}

// pausableStorage wraps a real folder. While a test holds mu, no file changes, so the test can copy
// the folder as kill -9 would leave it.
type pausableStorage struct {
	storage.Storage
	mu sync.RWMutex
}

func (s *pausableStorage) wrap(files storage.Storage) storage.Storage {
	s.Storage = files
	return s
}

func (s *pausableStorage) Create(fd storage.FileDesc) (storage.Writer, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	file, err := s.Storage.Create(fd)
	return pausableFile{Writer: file, folder: s}, err
}

func (s *pausableStorage) Remove(fd storage.FileDesc) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.Storage.Remove(fd)
}

type pausableFile struct {
	storage.Writer
	folder *pausableStorage
}

func (f pausableFile) Write(p []byte) (int, error) {
	f.folder.mu.RLock()
	defer f.folder.mu.RUnlock()
	return f.Writer.Write(p)
}

// folderWorkload is a workload in a real folder.
type folderWorkload struct {
	workload
	dir   string
	files pausableStorage
}

func openFolder(t *testing.T, dir string) (*folderWorkload, error) {
	w := &folderWorkload{dir: dir}
	options := leveldb.Options{WrapFiles: w.files.wrap, WriteBuffer: 64 << 10, CacheSize: 4 << 10, MaxOpenFiles: 1}
	e, err := engine.Open(dir, engine.Options{Store: options})
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { e.Close() })
	w.Engine = e
	return w, nil
}

func leadFolder(t *testing.T, dir string) *folderWorkload {
	t.Helper()
	w, err := openFolder(t, dir)
	if err == nil {
		_, err = w.Lead(engine.LeadOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// imageAfterKill returns what kill -9 would leave at this moment.
func (w *folderWorkload) imageAfterKill(t *testing.T) folderImage {
	t.Helper()
	w.files.mu.Lock()
	defer w.files.mu.Unlock()
	return readImage(t, w.dir)
}

// imageAfterClose closes the store, and returns what that leaves.
func (w *folderWorkload) imageAfterClose(t *testing.T) folderImage {
	t.Helper()
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return readImage(t, w.dir)
}
