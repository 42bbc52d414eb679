//go:build !race

// These tests interrupt compactions, so they cannot run under the race detector. See
// disk_faults_test.go.

package leveldb_test

import (
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// The test damages one table and then only writes, so that nothing but a compaction can meet the
// damage.
func TestDamageThatOnlyACompactionMeetsIsReported(t *testing.T) {
	t.Parallel()
	for name, corrupt := range map[string]func(*fakeDisk, storage.FileDesc){
		"removed":   func(d *fakeDisk, table storage.FileDesc) { delete(d.files, table) },
		"truncated": func(d *fakeDisk, table storage.FileDesc) { d.files[table].data = d.files[table].data[:100] },
		"zeroed":    func(d *fakeDisk, table storage.FileDesc) { clear(d.files[table].data[5000:6000]) },
		"unreadable": func(d *fakeDisk, table storage.FileDesc) {
			d.fault = func(op string, fd storage.FileDesc) error {
				if op == "read" && fd == table {
					return syscall.EIO
				}
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := newFakeDisk()
			db := openStore(t, disk)
			corrupted := false
			testkit.Eventually(t, func() string {
				_ = writeEntries(db, 20) // The damage makes writes fail in the end.
				disk.mu.Lock()
				defer disk.mu.Unlock()
				for fd, file := range disk.files {
					if !corrupted && fd.Type == storage.TypeTable && file.synced > 0 {
						corrupt(disk, fd)
						corrupted = true
					}
				}
				return testkit.Unless(db.Damage() != nil, "no damage is reported")
			})
			if advice := db.Damage().Error(); !strings.Contains(advice, "empty --dir") {
				t.Errorf("the advice is %q", advice)
			}
		})
	}
}

func openStore(t *testing.T, disk *fakeDisk) *leveldb.DB {
	t.Helper()
	options := leveldb.Options{WrapFiles: disk.wrap, WriteBuffer: 32 << 10}
	db, err := leveldb.Open(t.TempDir(), options, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

// writeEntries writes the same keys at each call, so that all tables overlap.
func writeEntries(db *leveldb.DB, count int64) error {
	h := db.Acquire()
	defer h.Release()
	batch := new(leveldb.Batch)
	for n := range count {
		batch.Put(entryKey(n), entry(n))
	}
	return h.Write(batch, leveldb.WriteOptions{})
}

func TestStallIsCountedWhileItLasts(t *testing.T) {
	t.Parallel()
	disk := newFakeDisk()
	db := openStore(t, disk)

	// One write hangs in the disk until the test ends.
	hang := make(chan struct{})
	written := make(chan error)
	disk.setFault(func(string, storage.FileDesc) error {
		<-hang
		return nil
	})
	go func() { written <- writeEntries(db, 1) }()
	defer func() {
		close(hang)
		if err := <-written; err != nil {
			t.Error(err)
		}
	}()

	h := db.Acquire()
	defer h.Release()
	testkit.Eventually(t, func() string {
		var stats leveldb.Stats
		err := h.Stats(&stats)
		counted := stats.WriteDelayCount == 1 && stats.WriteDelayDuration > time.Second
		return testkit.Unless(err == nil && counted, "%d stalls of %v: %v",
			stats.WriteDelayCount, stats.WriteDelayDuration, err)
	})
}
