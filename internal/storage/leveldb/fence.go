package leveldb

import (
	"errors"
	"sync"

	"github.com/syndtr/goleveldb/leveldb/storage"
)

var errFenced = errors.New("the store is being reopened")

// fence is one database's way to the folder. Once it is shut that database can
// only read, so a successor may open the same files.
type fence struct {
	storage.Storage
	mu   sync.RWMutex
	done bool
}

// shut returns once no change is under way, and none can follow.
func (f *fence) shut() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.done = true
}

func (f *fence) pass(change func() error) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.done {
		return errFenced
	}
	return change()
}

// Lock has nothing to do: the folder is locked against other processes for as
// long as its storage is open.
func (f *fence) Lock() (storage.Locker, error) { return noLock{}, nil }

type noLock struct{}

func (noLock) Unlock() {}

func (f *fence) SetMeta(fd storage.FileDesc) error {
	return f.pass(func() error { return f.Storage.SetMeta(fd) })
}

func (f *fence) Remove(fd storage.FileDesc) error {
	return f.pass(func() error { return f.Storage.Remove(fd) })
}

func (f *fence) Rename(from, to storage.FileDesc) error {
	return f.pass(func() error { return f.Storage.Rename(from, to) })
}

func (f *fence) Create(fd storage.FileDesc) (file storage.Writer, err error) {
	err = f.pass(func() error {
		file, err = f.Storage.Create(fd)
		return err
	})
	if err != nil {
		return nil, err
	}
	return fencedFile{file, f}, nil
}

type fencedFile struct {
	storage.Writer
	fence *fence
}

func (f fencedFile) Write(p []byte) (n int, err error) {
	err = f.fence.pass(func() error {
		n, err = f.Writer.Write(p)
		return err
	})
	return n, err
}

// deferredRemover puts off removing tables while a replaced database may still read them.
type deferredRemover struct {
	storage.Storage
	mu      sync.Mutex
	holds   int
	removed map[storage.FileDesc]bool
}

func (k *deferredRemover) hold() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.holds++
}

func (k *deferredRemover) release() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.holds--
	if k.holds == 0 {
		for fd := range k.removed {
			_ = k.Storage.Remove(fd) // the next open tries again
		}
		clear(k.removed)
	}
}

func (k *deferredRemover) Remove(fd storage.FileDesc) error {
	k.mu.Lock()
	kept := k.holds > 0 && fd.Type == storage.TypeTable
	if kept {
		k.removed[fd] = true
	}
	k.mu.Unlock()
	if kept {
		return nil
	}
	return k.Storage.Remove(fd)
}

// Create may be given the number of a table that was never committed.
func (k *deferredRemover) Create(fd storage.FileDesc) (storage.Writer, error) {
	k.mu.Lock()
	delete(k.removed, fd)
	k.mu.Unlock()
	return k.Storage.Create(fd)
}
