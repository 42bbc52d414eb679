package leveldb_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func (d *fakeDisk) tableBytesWritten() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.tableBytes
}

func TestCompactionSpeedIsLimited(t *testing.T) {
	t.Parallel()
	const speed = 1 << 20
	disk := newFakeDisk()
	w := openWorkload(t, disk, engine.Options{Store: leveldb.Options{WriteBuffer: 4 << 20}})
	w.writeMany(t, 800)
	w.Close()
	// Opening has turned the journal into a table, so every later table comes from a compaction.
	w = openWorkload(t, disk, engine.Options{Store: leveldb.Options{WriteBuffer: 4 << 20, CompactionSpeed: speed}})
	before := disk.tableBytesWritten()
	began := time.Now()
	if err := w.Compact(); err != nil {
		t.Fatal(err)
	}
	bytes := disk.tableBytesWritten() - before
	took := time.Since(began)
	if bytes < speed || float64(bytes)/took.Seconds() > speed*1.1 {
		t.Errorf("compaction wrote %d bytes in %v", bytes, took)
	}
}

// If the limit of 100 bytes a second were kept, these writes would wait for hours.
func TestCompactionLimitIsLiftedWhenWritesWouldStall(t *testing.T) {
	t.Parallel()
	w := openWorkload(t, newFakeDisk(), engine.Options{Store: leveldb.Options{CompactionSpeed: 100}})
	w.writeMany(t, 1200)
	if err := errors.Join(w.check(1200), w.Close()); err != nil {
		t.Fatal(err)
	}
}

// stuckDisk blocks the writes to one type of file while its pause lock is held.
type stuckDisk struct {
	storage.Storage
	fileType storage.FileType
	pause    sync.RWMutex
	waiting  atomic.Int64 // It counts the writes that have been blocked.
}

type stuckFile struct {
	storage.Writer
	disk *stuckDisk
}

func (d *stuckDisk) Create(fd storage.FileDesc) (storage.Writer, error) {
	file, err := d.Storage.Create(fd)
	if err != nil || fd.Type != d.fileType {
		return file, err
	}
	return stuckFile{Writer: file, disk: d}, nil
}

func (f stuckFile) Write(p []byte) (int, error) {
	if !f.disk.pause.TryRLock() {
		f.disk.waiting.Add(1)
		f.disk.pause.RLock()
	}
	defer f.disk.pause.RUnlock()
	return f.Writer.Write(p)
}

func TestReadsNeverWaitForTheDiskToTakeAWrite(t *testing.T) {
	t.Parallel()
	for _, fileType := range []storage.FileType{storage.TypeJournal, storage.TypeTable, storage.TypeManifest} {
		disk := &stuckDisk{fileType: fileType}
		wrap := func(files storage.Storage) storage.Storage {
			disk.Storage = files
			return disk
		}
		options := leveldb.Options{WriteBuffer: 64 << 10, WrapFiles: wrap}
		e, err := engine.Open(t.TempDir(), engine.Options{Store: options})
		if err == nil {
			_, err = e.Lead(engine.LeadOptions{})
		}
		if err != nil {
			t.Fatal(err)
		}
		w := &workload{Engine: e}
		w.writeMany(t, 100)

		disk.pause.Lock()
		done := make(chan error)
		go func() { done <- errors.Join(w.write(), w.Compact()) }()
		testkit.Eventually(t, func() string {
			return testkit.Unless(disk.waiting.Load() > 0, "nothing writes a %v", fileType)
		})
		_, statsErr := w.Stats()
		readErr := w.check(100)
		disk.pause.Unlock()
		if err := errors.Join(readErr, statsErr, <-done, w.Close()); err != nil {
			t.Errorf("with a stuck %v: %v", fileType, err)
		}
	}
}
