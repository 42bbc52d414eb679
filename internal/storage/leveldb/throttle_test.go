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
	l := openWorkload(t, disk, engine.Options{Store: leveldb.Options{WriteBuffer: 4 << 20}})
	l.writeMany(t, 800)
	l.Close()
	// Opening has turned the journal into a table, so all that follows is compaction.
	l = openWorkload(t, disk, engine.Options{Store: leveldb.Options{WriteBuffer: 4 << 20, CompactionSpeed: speed}})
	before := disk.tableBytesWritten()
	began := time.Now()
	if err := l.Compact(); err != nil {
		t.Fatal(err)
	}
	bytes := disk.tableBytesWritten() - before
	took := time.Since(began)
	if bytes < speed || float64(bytes)/took.Seconds() > speed*1.1 {
		t.Errorf("compaction wrote %d bytes in %v", bytes, took)
	}
}

// At 100 bytes a second, these writes would wait for hours.
func TestCompactionLimitIsLiftedWhenWritesWouldStall(t *testing.T) {
	t.Parallel()
	l := openWorkload(t, newFakeDisk(), engine.Options{Store: leveldb.Options{CompactionSpeed: 100}})
	l.writeMany(t, 1200)
	if err := errors.Join(l.check(1200), l.Close()); err != nil {
		t.Fatal(err)
	}
}

// stuckDisk holds up writes to one type of file.
type stuckDisk struct {
	storage.Storage
	kind    storage.FileType
	gate    sync.RWMutex
	waiting atomic.Int64
}

type stuckFile struct {
	storage.Writer
	disk *stuckDisk
}

func (d *stuckDisk) Create(fd storage.FileDesc) (storage.Writer, error) {
	file, err := d.Storage.Create(fd)
	if err != nil || fd.Type != d.kind {
		return file, err
	}
	return stuckFile{file, d}, nil
}

func (f stuckFile) Write(p []byte) (int, error) {
	if !f.disk.gate.TryRLock() {
		f.disk.waiting.Add(1)
		f.disk.gate.RLock()
	}
	defer f.disk.gate.RUnlock()
	return f.Writer.Write(p)
}

func TestReadsNeverWaitForTheDiskToTakeAWrite(t *testing.T) {
	t.Parallel()
	for _, kind := range []storage.FileType{storage.TypeJournal, storage.TypeTable, storage.TypeManifest} {
		disk := &stuckDisk{kind: kind}
		e, err := engine.Open(t.TempDir(), engine.Options{Store: leveldb.Options{
			WriteBuffer: 64 << 10, WrapFiles: func(s storage.Storage) storage.Storage {
				disk.Storage = s
				return disk
			},
		}})
		if err == nil {
			_, err = e.Lead(engine.LeadOptions{})
		}
		if err != nil {
			t.Fatal(err)
		}
		l := &workload{Engine: e}
		l.writeMany(t, 100)
		disk.gate.Lock()
		done := make(chan error)
		go func() { done <- errors.Join(l.write(), l.Compact()) }()
		testkit.Eventually(t, func() string { return testkit.Unless(disk.waiting.Load() > 0, "nothing writes a %v", kind) })
		_, statsErr := l.Stats()
		readErr := l.check(100)
		disk.gate.Unlock()
		if err := errors.Join(readErr, statsErr, <-done, l.Close()); err != nil {
			t.Errorf("with a stuck %v: %v", kind, err)
		}
	}
}
