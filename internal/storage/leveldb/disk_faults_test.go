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

	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// powerCut is what a power cut has left on a disk.
type powerCut struct {
	disk *fakeDisk
	// durableWrites is how many writes had been reported as durable before the cut.
	durableWrites int64
}

// powerCutRecorder simulates power cuts at random moments, while the store goes on running.
type powerCutRecorder struct {
	rng           *rand.Rand
	cuts          []powerCut
	durableWrites atomic.Int64
}

// watch records a power cut before about one in oneIn of the disk's operations. The most frequent
// operations are picked less often, so that most cuts fall near a flush.
func (r *powerCutRecorder) watch(disk *fakeDisk, oneIn int) {
	disk.fault = func(op string, fd storage.FileDesc) error {
		rarity := oneIn
		if op == "write" || op == "read" || (op == "sync" && fd.Type == storage.TypeJournal) {
			rarity *= 20
		}
		if !disk.meta.Zero() && r.rng.IntN(rarity) == 0 {
			r.cuts = append(r.cuts, powerCut{disk: disk.afterPowerCut(r.rng), durableWrites: r.durableWrites.Load()})
		}
		return nil
	}
}

// After any power cut, the store must open as it was after some write, with every durable write.
func TestPowerCut(t *testing.T) {
	for _, fsync := range []bool{false, true} {
		t.Run(fmt.Sprint("fsync=", fsync), func(t *testing.T) {
			t.Parallel()
			recorder := &powerCutRecorder{rng: rand.New(rand.NewPCG(8, 8))}
			writeUnderPowerCuts(t, recorder, fsync)

			// The recovery from each of those cuts is cut in turn, which makes the list grow.
			underWrites := len(recorder.cuts)
			for i := 0; i < len(recorder.cuts); i++ {
				cut := recorder.cuts[i]
				recorder.durableWrites.Store(cut.durableWrites)
				if i < underWrites {
					recorder.watch(cut.disk, 50)
				}
				w := openWorkload(t, cut.disk, engine.Options{})
				if err := errors.Join(w.check(cut.durableWrites), w.checkOutbox(), w.write(), w.Close()); err != nil {
					t.Fatalf("cut %d: %v", i, err)
				}
			}

			duringRecovery := len(recorder.cuts) - underWrites
			t.Logf("%d cuts under writes, %d during recovery", underWrites, duringRecovery)
			if underWrites < 5 || duringRecovery == 0 {
				t.Error("too few cuts")
			}
		})
	}
}

func writeUnderPowerCuts(t *testing.T, recorder *powerCutRecorder, fsync bool) {
	oneIn := 3
	if testing.Short() {
		oneIn = 8
	}
	disk := newFakeDisk()
	recorder.watch(disk, oneIn)

	w := openWorkload(t, disk, engine.Options{Fsync: fsync})
	for i := range 300 {
		w.writeMany(t, 1)
		// Lead is synced even without Fsync, which makes all the writes before it durable.
		if !fsync && i%7 == 0 {
			if _, err := w.Lead(engine.LeadOptions{}); err != nil {
				t.Fatal(err)
			}
		}
		if fsync || i%7 == 0 {
			recorder.durableWrites.Store(w.acknowledged.Load())
		}
	}
	w.Close()
}

// A manifest record that is cut off after its first block names the next journal, but not the table
// that holds the previous journal's writes. Those writes must not be lost.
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
		const blockSize = 32 << 10
		file := disk.files[fd]
		if op == "sync" && fd.Type == storage.TypeManifest && len(file.data) > blockSize && cut == nil {
			cut = disk.afterPowerCut(rand.New(rand.NewPCG(1, 1)))
			cut.files[fd] = &fakeFile{data: file.data[:blockSize:blockSize]}
		}
		return nil
	})

	// A table's record holds its first key, so a long key makes the record span two blocks.
	key := []byte(strings.Repeat("k", 40<<10))
	batch := new(leveldb.Batch)
	batch.Put(key, []byte("v"))
	err := errors.Join(db.Write(batch, leveldb.WriteOptions{Sync: true}), db.CompactRange(leveldb.Range{}))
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
	failsOn := func(failingOp string, fileType storage.FileType) func(string, storage.FileDesc) bool {
		return func(op string, fd storage.FileDesc) bool { return op == failingOp && fd.Type == fileType }
	}
	var all sync.WaitGroup // The cases spend most of their time waiting, so they all run at once.
	defer all.Wait()
	for name, fails := range map[string]func(op string, fd storage.FileDesc) bool{
		"full":           func(op string, _ storage.FileDesc) bool { return op == "write" || op == "create" },
		"journal write":  failsOn("write", storage.TypeJournal),
		"journal sync":   failsOn("sync", storage.TypeJournal),
		"new journal":    failsOn("create", storage.TypeJournal),
		"table write":    failsOn("write", storage.TypeTable),
		"table sync":     failsOn("sync", storage.TypeTable),
		"manifest write": failsOn("write", storage.TypeManifest),
		"manifest sync":  failsOn("sync", storage.TypeManifest),
	} {
		all.Go(func() { t.Run(name, func(t *testing.T) { failAndRecover(t, fails) }) })
	}
}

// failAndRecover makes some operations fail as on a full disk. The store must keep serving reads, and
// must recover by itself without losing a write once the fault is gone.
func failAndRecover(t *testing.T, fails func(op string, fd storage.FileDesc) bool) {
	disk := newFakeDisk()
	w := openWorkload(t, disk, engine.Options{Fsync: true})
	w.writeMany(t, 100)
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
	err := w.writeUntilFailure()
	if !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "free space") || w.WriteError() == nil {
		t.Fatalf("a write gave %v", err)
	}

	// Reads must keep working, even after an attempt to recover has failed.
	testkit.Eventually(t, func() string {
		if err := w.check(w.acknowledged.Load()); err != nil {
			t.Fatal(err)
		}
		return testkit.Unless(reopens.Load() >= 2, "no attempt to recover")
	})

	disk.setFault(nil)
	before := w.acknowledged.Load()
	w.awaitRecovery(t)
	if after := w.acknowledged.Load(); after <= before {
		t.Fatalf("the count went from %d to %d", before, after)
	}
	w.writeMany(t, 100)
	if err := errors.Join(w.check(w.acknowledged.Load()), w.checkOutbox(), w.Close()); err != nil {
		t.Fatal(err)
	}
	if err := openWorkload(t, disk, engine.Options{}).check(w.acknowledged.Load()); err != nil {
		t.Fatal(err)
	}
}

// The store is reopened and compacted while one snapshot is held. The snapshot must stay readable, and
// the tables that it needs must be removed afterwards.
func TestRecoveryDoesNotWaitForALongRead(t *testing.T) {
	t.Parallel()
	disk := newFakeDisk()
	w := openWorkload(t, disk, engine.Options{Store: leveldb.Options{MaxOpenFiles: 1}})
	w.writeMany(t, 200)
	var sizeDuringRead int
	err := w.Read(func(v *engine.View) error {
		disk.setFault(func(op string, _ storage.FileDesc) error { return map[string]error{"write": syscall.EIO}[op] })
		if w.write() == nil {
			t.Error("a write got past the fault")
		}
		disk.setFault(nil)
		w.awaitRecovery(t)
		if err := w.Compact(); err != nil {
			return err
		}
		sizeDuringRead = disk.size()
		count, err := checkView(v)
		if count != 200 {
			t.Errorf("the snapshot has %d writes", count)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, func() string {
		return testkit.Unless(disk.size() < sizeDuringRead*2/3, "the old tables are still there")
	})
}

func TestReadErrorsAreNeverTakenForMissingRows(t *testing.T) {
	t.Parallel()
	disk := newFakeDisk()
	rng := rand.New(rand.NewPCG(3, 3))
	w := openWorkload(t, disk, engine.Options{})
	w.writeMany(t, 150)
	disk.setFault(func(op string, _ storage.FileDesc) error {
		if op == "read" && rng.IntN(40) == 0 {
			return syscall.EIO
		}
		return nil
	})
	failed := 0
	for range 150 {
		for _, err := range []error{w.write(), w.check(w.acknowledged.Load())} {
			if errors.Is(err, syscall.EIO) {
				failed++
			} else if err != nil {
				t.Fatal(err)
			}
		}
	}
	disk.setFault(nil)
	w.awaitRecovery(t)
	if err := w.check(w.acknowledged.Load()); err != nil || failed == 0 {
		t.Fatalf("after %d failures: %v", failed, err)
	}
}
