package leveldb

import (
	"sync"

	"github.com/syndtr/goleveldb/leveldb/storage"
)

// journalSyncer wraps a Storage, so that syncing a journal makes every earlier write durable.
//
// When goleveldb starts a new journal, it syncs neither the old journal nor the new one's
// directory entry. A power cut could then keep a synced batch and lose the batch before it,
// which makes the synced one useless. So the first sync of a new journal also syncs both of
// those.
type journalSyncer struct {
	storage.Storage
	storeDir string

	mu      sync.Mutex   // also guards the fields of every journalFile
	current *journalFile // The newest journal, or nil if that has been closed.
}

// journalFile is a journal that is open for writing.
type journalFile struct {
	storage.Writer
	syncer *journalSyncer
	fd     storage.FileDesc
	// previous is the journal before this one. It is kept open until it has been synced, or
	// has been removed because a table now holds its batches.
	previous *journalFile
	// dirSynced says that this file's directory entry is durable.
	dirSynced bool
}

func (s *journalSyncer) Create(fd storage.FileDesc) (storage.Writer, error) {
	file, err := s.Storage.Create(fd)
	if err != nil || fd.Type != storage.TypeJournal {
		return file, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = &journalFile{Writer: file, syncer: s, fd: fd, previous: s.current}
	return s.current, nil
}

func (s *journalSyncer) Remove(fd storage.FileDesc) error {
	if fd.Type == storage.TypeJournal {
		s.mu.Lock()
		if current := s.current; current != nil && current.previous != nil && current.previous.fd == fd {
			current.closePrevious()
		}
		s.mu.Unlock()
	}
	return s.Storage.Remove(fd)
}

// closePrevious closes all the journals before this one.
func (j *journalFile) closePrevious() {
	for older := j.previous; older != nil; older = older.previous {
		_ = older.Writer.Close() // Whatever had to be durable in it has been synced or flushed.
	}
	j.previous = nil
}

// Sync makes the previous journal durable, then this one's directory entry, and then its contents.
func (j *journalFile) Sync() error {
	j.syncer.mu.Lock()
	defer j.syncer.mu.Unlock()

	if j.previous != nil {
		if err := j.previous.Writer.Sync(); err != nil {
			return err
		}
		j.closePrevious()
	}
	if !j.dirSynced {
		if err := syncFolder(j.syncer.storeDir); err != nil {
			return err
		}
		j.dirSynced = true
	}
	return j.Writer.Sync()
}

func (j *journalFile) Close() error {
	j.syncer.mu.Lock()
	defer j.syncer.mu.Unlock()

	if j.syncer.current != j {
		return nil // The next journal may still have to sync this one, and will close it.
	}
	j.closePrevious()
	j.syncer.current = nil
	return j.Writer.Close()
}
