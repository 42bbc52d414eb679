package leveldb

import (
	"errors"
	"io/fs"

	"github.com/syndtr/goleveldb/leveldb/storage"
)

// recoveryStorage wraps a Storage while goleveldb opens it. It serves the manifest and the journals
// from memory, as an inspection has corrected them. So goleveldb recovers exactly the state that
// the inspection has found, and the files on disk need not be rewritten first.
type recoveryStorage struct {
	storage.Storage
	inspected *inspection // It is nil for a new store, and once the store is open.
}

// GetMeta names the manifest in place of the CURRENT file, which may be lost.
func (r *recoveryStorage) GetMeta() (storage.FileDesc, error) {
	if r.inspected == nil {
		return storage.FileDesc{}, fs.ErrNotExist
	}
	return r.inspected.manifestFile, nil
}

func (r *recoveryStorage) Open(fd storage.FileDesc) (storage.Reader, error) {
	if fd.Type == storage.TypeTable || r.inspected == nil {
		return r.Storage.Open(fd)
	}
	if fd == r.inspected.manifestFile {
		return newRecordFile(r.inspected.manifest.records)
	}
	for _, contents := range r.inspected.journals {
		if contents.file == fd {
			return newRecordFile(contents.batches)
		}
	}
	// This is an older journal. The tables have all its writes, so it is shown as empty.
	return newRecordFile(nil)
}

// emptyDiscardedJournals empties, on disk, the journals of which no batch is replayed. It must run
// before goleveldb's recovery, which removes each journal as soon as it has flushed it. If that
// recovery were interrupted, the next inspection could see a discarded journal without the earlier
// one that shows why it was discarded.
func (i *inspection) emptyDiscardedJournals(files storage.Storage) error {
	for _, contents := range i.journals {
		if !contents.discarded {
			continue
		}
		file, err := files.Create(contents.file)
		if err != nil {
			return err
		}
		syncErr := file.Sync()
		if err := errors.Join(syncErr, file.Close()); err != nil {
			return err
		}
	}
	return nil
}
