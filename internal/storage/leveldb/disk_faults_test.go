//go:build !race

// When a disk error interrupts a write that waits for a compaction, goleveldb
// sends on a closed channel and recovers, which the race detector reports.

package leveldb_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	goleveldb "github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/storage"
	"github.com/syndtr/goleveldb/leveldb/util"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func TestPowerCut(t *testing.T) {
	for _, fsync := range []bool{false, true} {
		t.Run(fmt.Sprint("fsync=", fsync), func(t *testing.T) {
			t.Parallel()
			type cut struct {
				disk    *fakeDisk
				durable int64
			}
			var cuts []cut
			var durable atomic.Int64
			rng := rand.New(rand.NewPCG(8, 8))
			// Power goes in the middle of any operation, most often near a flush.
			record := func(disk *fakeDisk, oneIn int) {
				disk.fault = func(op string, fd storage.FileDesc) error {
					odds := oneIn
					if op == "write" || op == "read" || op == "sync" && fd.Type == storage.TypeJournal {
						odds *= 20
					}
					if !disk.meta.Zero() && rng.IntN(odds) == 0 {
						cuts = append(cuts, cut{disk.afterPowerCut(rng), durable.Load()})
					}
					return nil
				}
			}
			disk := newFakeDisk()
			record(disk, map[bool]int{false: 3, true: 8}[testing.Short()])
			l := openWorkload(t, disk, engine.Options{Fsync: fsync})
			for i := range 300 {
				l.writeMany(t, 1)
				// Lead is synced in either mode, and covers all before it.
				if !fsync && i%7 == 0 {
					if _, err := l.Lead(engine.LeadOptions{}); err != nil {
						t.Fatal(err)
					}
				}
				if fsync || i%7 == 0 {
					durable.Store(l.acknowledged.Load())
				}
			}
			l.Close()
			first := len(cuts)
			for i := 0; i < len(cuts); i++ {
				c := cuts[i]
				durable.Store(c.durable)
				if i < first {
					record(c.disk, 50) // and again during the recovery
				}
				l := openWorkload(t, c.disk, engine.Options{})
				if err := errors.Join(l.check(c.durable), l.checkOutbox(), l.write(), l.Close()); err != nil {
					t.Fatalf("cut %d: %v", i, err)
				}
			}
			t.Logf("%d cuts under writes, %d during recovery", first, len(cuts)-first)
			if first < 5 || len(cuts) == first {
				t.Error("too few cuts")
			}
		})
	}
}

// A manifest record that ends with its first block has told goleveldb of the
// next journal, but not of the table that holds the last one's writes.
func TestManifestTornBetweenBlocks(t *testing.T) {
	t.Parallel()
	disk := newFakeDisk()
	open := func(disk *fakeDisk) (*leveldb.Handle, func()) {
		db, err := leveldb.Open(t.TempDir(), leveldb.Options{WrapFiles: disk.wrap}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		h := db.Acquire()
		return h, func() {
			h.Release()
			db.Close()
		}
	}
	db, done := open(disk)
	var cut *fakeDisk
	disk.setFault(func(op string, fd storage.FileDesc) error {
		if f := disk.files[fd]; op == "sync" && fd.Type == storage.TypeManifest && len(f.data) > 32<<10 && cut == nil {
			cut = disk.afterPowerCut(rand.New(rand.NewPCG(1, 1)))
			cut.files[fd] = &fakeFile{data: f.data[: 32<<10 : 32<<10]}
		}
		return nil
	})
	key := []byte(strings.Repeat("k", 40<<10)) // a table's record holds its first key
	batch := new(goleveldb.Batch)
	batch.Put(key, []byte("v"))
	err := errors.Join(db.Write(batch, leveldb.WriteOptions{Sync: true}), db.CompactRange(util.Range{}))
	done()
	if err != nil || cut == nil {
		t.Fatalf("no record crossed a block: %v", err)
	}
	db, done = open(cut)
	defer done()
	if _, err := db.Get(key, nil); err != nil {
		t.Fatal(err)
	}
}

func TestFailingDisk(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup // these mostly wait, so all run at once
	defer all.Wait()
	for name, fails := range map[string]func(op string, fd storage.FileDesc) bool{
		"full":           func(op string, _ storage.FileDesc) bool { return op == "write" || op == "create" },
		"journal write":  func(op string, fd storage.FileDesc) bool { return op == "write" && fd.Type == storage.TypeJournal },
		"journal sync":   func(op string, fd storage.FileDesc) bool { return op == "sync" && fd.Type == storage.TypeJournal },
		"new journal":    func(op string, fd storage.FileDesc) bool { return op == "create" && fd.Type == storage.TypeJournal },
		"table write":    func(op string, fd storage.FileDesc) bool { return op == "write" && fd.Type == storage.TypeTable },
		"table sync":     func(op string, fd storage.FileDesc) bool { return op == "sync" && fd.Type == storage.TypeTable },
		"manifest write": func(op string, fd storage.FileDesc) bool { return op == "write" && fd.Type == storage.TypeManifest },
		"manifest sync":  func(op string, fd storage.FileDesc) bool { return op == "sync" && fd.Type == storage.TypeManifest },
	} {
		all.Go(func() { t.Run(name, func(t *testing.T) { failAndRecover(t, fails) }) })
	}
}

func failAndRecover(t *testing.T, fails func(op string, fd storage.FileDesc) bool) {
	disk := newFakeDisk()
	l := openWorkload(t, disk, engine.Options{Fsync: true})
	l.writeMany(t, 100)
	var reopens atomic.Int64
	disk.setFault(func(op string, fd storage.FileDesc) error {
		if op == "open" && fd.Type == storage.TypeManifest {
			reopens.Add(1)
		}
		if fails(op, fd) {
			return syscall.ENOSPC
		}
		return nil
	})
	err := l.write()
	for i := 0; i < 1000 && err == nil; i++ {
		err = l.write()
	}
	if !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "free space") || l.WriteError() == nil {
		t.Fatalf("a write gave %v", err)
	}
	// Reads go on, also after a try to recover has failed.
	testkit.Eventually(t, func() string {
		if err := l.check(l.acknowledged.Load()); err != nil {
			t.Fatal(err)
		}
		return testkit.Unless(reopens.Load() >= 2, "no try to recover")
	})
	disk.setFault(nil)
	before := l.acknowledged.Load()
	l.awaitRecovery(t)
	if after := l.acknowledged.Load(); after <= before {
		t.Fatalf("the count went from %d to %d", before, after)
	}
	l.writeMany(t, 100)
	if err := errors.Join(l.check(l.acknowledged.Load()), l.checkOutbox(), l.Close()); err != nil {
		t.Fatal(err)
	}
	if err := openWorkload(t, disk, engine.Options{}).check(l.acknowledged.Load()); err != nil {
		t.Fatal(err)
	}
}

func TestRecoveryDoesNotWaitForALongRead(t *testing.T) {
	t.Parallel()
	disk := newFakeDisk()
	l := openWorkload(t, disk, engine.Options{Store: leveldb.Options{MaxOpenFiles: 1}})
	l.writeMany(t, 200)
	var held int
	err := l.Read(func(v *engine.View) error {
		disk.setFault(func(op string, _ storage.FileDesc) error { return map[string]error{"write": syscall.EIO}[op] })
		if l.write() == nil {
			t.Error("a write got past the fault")
		}
		disk.setFault(nil)
		l.awaitRecovery(t)
		if err := l.Compact(); err != nil {
			return err
		}
		held = disk.size()
		count, err := checkView(v)
		if count != 200 {
			t.Errorf("the snapshot has %d writes", count)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, func() string { return testkit.Unless(disk.size() < held*2/3, "the old tables are still there") })
}

func TestReadErrorsAreNeverTakenForMissingRows(t *testing.T) {
	t.Parallel()
	disk := newFakeDisk()
	rng := rand.New(rand.NewPCG(3, 3))
	l := openWorkload(t, disk, engine.Options{})
	l.writeMany(t, 150)
	disk.setFault(func(op string, _ storage.FileDesc) error {
		if op == "read" && rng.IntN(40) == 0 {
			return syscall.EIO
		}
		return nil
	})
	failed := 0
	for range 150 {
		for _, err := range []error{l.write(), l.check(l.acknowledged.Load())} {
			if errors.Is(err, syscall.EIO) {
				failed++
			} else if err != nil {
				t.Fatal(err)
			}
		}
	}
	disk.setFault(nil)
	l.awaitRecovery(t)
	if err := l.check(l.acknowledged.Load()); err != nil || failed == 0 {
		t.Fatalf("after %d failures: %v", failed, err)
	}
}
