package leveldb

import (
	"os"
	"runtime"
	"sync"

	"github.com/syndtr/goleveldb/leveldb/storage"
)

// journalSyncer makes the sync of a journal cover every write before it. goleveldb
// syncs neither the journal that it leaves nor the new one's name, and a batch
// is of no use after a power cut if the one before it is lost.
type journalSyncer struct {
	storage.Storage
	folder string

	mu   sync.Mutex
	last *journalFile
}

type journalFile struct {
	storage.Writer
	disk *journalSyncer
	fd   storage.FileDesc
	// before stays open until it is synced, or removed because a table has its
	// batches.
	before *journalFile
	named  bool
}

func (d *journalSyncer) Create(fd storage.FileDesc) (storage.Writer, error) {
	file, err := d.Storage.Create(fd)
	if err != nil || fd.Type != storage.TypeJournal {
		return file, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.last = &journalFile{Writer: file, disk: d, fd: fd, before: d.last}
	return d.last, nil
}

func (d *journalSyncer) Remove(fd storage.FileDesc) error {
	if fd.Type == storage.TypeJournal {
		d.mu.Lock()
		if j := d.last; j != nil && j.before != nil && j.before.fd == fd {
			j.forgetBefore()
		}
		d.mu.Unlock()
	}
	return d.Storage.Remove(fd)
}

func (j *journalFile) forgetBefore() {
	for before := j.before; before != nil; before = before.before {
		_ = before.Writer.Close() // nothing in it is needed that is not synced
	}
	j.before = nil
}

func (j *journalFile) Sync() error {
	j.disk.mu.Lock()
	defer j.disk.mu.Unlock()
	if j.before != nil {
		if err := j.before.Writer.Sync(); err != nil {
			return err
		}
		j.forgetBefore()
	}
	if !j.named {
		if err := syncFolder(j.disk.folder); err != nil {
			return err
		}
		j.named = true
	}
	return j.Writer.Sync()
}

func (j *journalFile) Close() error {
	j.disk.mu.Lock()
	defer j.disk.mu.Unlock()
	if j.disk.last != j {
		return nil // its successor closes it
	}
	j.forgetBefore()
	j.disk.last = nil
	return j.Writer.Close()
}

func syncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it has no such call
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}
