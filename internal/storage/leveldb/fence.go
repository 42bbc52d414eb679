package leveldb

import (
	"errors"
	"sync"

	"github.com/syndtr/goleveldb/leveldb/storage"
)

var errFenced = errors.New("the store is being reopened")

// writeFence wraps the Storage of one goleveldb database, and can shut that database out as a
// stale writer. Once the fence is shut, the database can still read its files but cannot change
// any. That lets DB.Reopen open a second database on the same files, while the first one
// finishes its reads.
type writeFence struct {
	storage.Storage
	mu     sync.RWMutex // It is held for reading during each change to a file.
	isShut bool
}

// shut waits for the changes that are under way, and makes all later ones fail.
func (f *writeFence) shut() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.isShut = true
}

// guard runs a change to a file, unless the fence is shut.
func (f *writeFence) guard(change func() error) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.isShut {
		return errFenced
	}
	return change()
}

// Lock does nothing, so that two databases can have the Storage open. The folder is still locked
// against other processes, for as long as the underlying Storage is open.
func (f *writeFence) Lock() (storage.Locker, error) { return noLock{}, nil }

type noLock struct{}

func (noLock) Unlock() {}

func (f *writeFence) SetMeta(fd storage.FileDesc) error {
	return f.guard(func() error { return f.Storage.SetMeta(fd) })
}

func (f *writeFence) Remove(fd storage.FileDesc) error {
	return f.guard(func() error { return f.Storage.Remove(fd) })
}

func (f *writeFence) Rename(from, to storage.FileDesc) error {
	return f.guard(func() error { return f.Storage.Rename(from, to) })
}

func (f *writeFence) Create(fd storage.FileDesc) (file storage.Writer, err error) {
	err = f.guard(func() error {
		file, err = f.Storage.Create(fd)
		return err
	})
	if err != nil {
		return nil, err
	}
	return fencedFile{Writer: file, fence: f}, nil
}

// fencedFile is an open file whose writes fail once the fence is shut.
type fencedFile struct {
	storage.Writer
	fence *writeFence
}

func (f fencedFile) Write(p []byte) (n int, err error) {
	err = f.fence.guard(func() error {
		n, err = f.Writer.Write(p)
		return err
	})
	return n, err
}
