package leveldb

import (
	"sync"

	"github.com/syndtr/goleveldb/leveldb/storage"
)

// deferredRemover wraps a Storage, and can postpone the removal of tables. After DB.Reopen, the
// old database serves the reads that began before it was replaced. The new database does not
// know about those, and its compactions would remove tables that they still need.
type deferredRemover struct {
	storage.Storage

	mu      sync.Mutex
	holds   int                       // The number of replaced databases that are still open.
	pending map[storage.FileDesc]bool // The tables to remove when holds reaches zero.
}

func newDeferredRemover(files storage.Storage) *deferredRemover {
	return &deferredRemover{Storage: files, pending: map[storage.FileDesc]bool{}}
}

// hold postpones the removal of tables until the matching call of release.
func (r *deferredRemover) hold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holds++
}

// release ends one hold. If that was the last one, it removes the pending tables.
func (r *deferredRemover) release() {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.holds--
	if r.holds > 0 {
		return
	}
	for fd := range r.pending {
		_ = r.Storage.Remove(fd) // goleveldb removes leftover tables when it is next opened.
	}
	clear(r.pending)
}

func (r *deferredRemover) Remove(fd storage.FileDesc) error {
	r.mu.Lock()
	postpone := r.holds > 0 && fd.Type == storage.TypeTable
	if postpone {
		r.pending[fd] = true
	}
	r.mu.Unlock()

	if postpone {
		return nil
	}
	return r.Storage.Remove(fd)
}

// Create cancels a pending removal of the same file. The new database may reuse the number of a
// table that the old one wrote but never added to the manifest.
func (r *deferredRemover) Create(fd storage.FileDesc) (storage.Writer, error) {
	r.mu.Lock()
	delete(r.pending, fd)
	r.mu.Unlock()
	return r.Storage.Create(fd)
}
