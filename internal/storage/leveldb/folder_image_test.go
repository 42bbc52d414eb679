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

// folderImage is the files of a data folder, by their paths in it.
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
		matches, _ := filepath.Match(pattern, name) // the patterns are sound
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

// pausableStorage is a real folder whose changes a test can hold up, in order to copy it as
// kill -9 would leave it.
type pausableStorage struct {
	storage.Storage
	mu sync.RWMutex
}

func (g *pausableStorage) wrap(files storage.Storage) storage.Storage {
	g.Storage = files
	return g
}

func (g *pausableStorage) Create(fd storage.FileDesc) (storage.Writer, error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	file, err := g.Storage.Create(fd)
	return pausableFile{file, g}, err
}

func (g *pausableStorage) Remove(fd storage.FileDesc) error {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.Storage.Remove(fd)
}

type pausableFile struct {
	storage.Writer
	gate *pausableStorage
}

func (f pausableFile) Write(p []byte) (int, error) {
	f.gate.mu.RLock()
	defer f.gate.mu.RUnlock()
	return f.Writer.Write(p)
}

// folderWorkload is a ledger in a real folder.
type folderWorkload struct {
	workload
	dir  string
	gate pausableStorage
}

func openFolder(t *testing.T, dir string) (*folderWorkload, error) {
	l := &folderWorkload{dir: dir}
	options := leveldb.Options{WrapFiles: l.gate.wrap, WriteBuffer: 64 << 10, CacheSize: 4 << 10, MaxOpenFiles: 1}
	e, err := engine.Open(dir, engine.Options{Store: options})
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { e.Close() })
	l.Engine = e
	return l, nil
}

func leadFolder(t *testing.T, dir string) *folderWorkload {
	t.Helper()
	l, err := openFolder(t, dir)
	if err == nil {
		_, err = l.Lead(engine.LeadOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// imageAfterKill returns what kill -9 would leave at this moment.
func (l *folderWorkload) imageAfterKill(t *testing.T) folderImage {
	t.Helper()
	l.gate.mu.Lock()
	defer l.gate.mu.Unlock()
	return readImage(t, l.dir)
}

// imageAfterClose closes the store, and returns what that leaves.
func (l *folderWorkload) imageAfterClose(t *testing.T) folderImage {
	t.Helper()
	if err := l.Close(); err != nil {
		t.Fatal(err)
	}
	return readImage(t, l.dir)
}
