package store_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/storage"
	"github.com/syndtr/goleveldb/leveldb/util"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/engine"
	"github.com/ssdbjet/ssdbjet/internal/store"
	"github.com/ssdbjet/ssdbjet/internal/testkit"
)

// ledger writes so that the store's whole contents follow from one number: write
// n sets "count" to n, and the key n to a value made from n.
type ledger struct {
	*engine.Engine
	acknowledged atomic.Int64
}

var countKey = binlog.KVKey([]byte("count"))

func entryKey(n int64) binlog.Key { return binlog.KVKey(fmt.Appendf(nil, "e%03d/%d", n*37%101, n)) }

func entry(n int64) []byte {
	value := make([]byte, 100+n*131%1500)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(value) // it never fails
	return value
}

func openLedger(t *testing.T, disk *fakeDisk, o engine.Options) *ledger {
	t.Helper()
	o.Store.Wrap, o.Store.WriteBuffer, o.Store.CacheSize = disk.wrap, max(o.Store.WriteBuffer, 64<<10), 4<<10
	e, err := engine.Open(t.TempDir(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { e.Close() })
	if _, err := e.Lead(engine.Lead{}); err != nil {
		t.Fatal(err)
	}
	return &ledger{Engine: e}
}

func (l *ledger) write() error {
	var n int64
	_, err := l.Write(func(tx *engine.Tx) (err error) {
		n, err = tx.Incr(countKey, 1)
		tx.Set(entryKey(n), entry(n))
		return err
	})
	if err == nil {
		l.acknowledged.Store(n)
	}
	return err
}

func (l *ledger) fill(t *testing.T, writes int) {
	t.Helper()
	for range writes {
		if err := l.write(); err != nil {
			t.Fatal(err)
		}
	}
}

// audit returns the number of writes in a view, or how it differs from them.
func audit(v *engine.View) (count int64, err error) {
	text, _ := v.Value(countKey)
	count, _ = strconv.ParseInt(string(text), 10, 64) // 0 if there is none
	var rows int64
	v.ScanRows(countKey, binlog.EndKey(), false, func(row binlog.Row) bool {
		_, number, _ := strings.Cut(string(row.Key.Field()), "/")
		if n, _ := strconv.ParseInt(number, 10, 64); n > count || string(row.Visible()) != string(entry(n)) {
			err = fmt.Errorf("after %d writes, row %v is wrong", count, row.Key)
		}
		rows++
		return true
	})
	if seq := v.State().Position.Seq; rows != count || seq != uint64(2*count) {
		err = fmt.Errorf("after %d writes there are %d rows, and the seq is %d", count, rows, seq)
	}
	return count, err
}

// check fails unless the store is as it was after some write, not before atLeast.
func (l *ledger) check(atLeast int64) error {
	return l.Read(func(v *engine.View) error {
		count, err := audit(v)
		if err == nil && count < atLeast {
			err = fmt.Errorf("the store has %d writes, but %d were acknowledged", count, atLeast)
		}
		return err
	})
}

// checkOutbox fails unless the outbox runs unbroken to the store's position.
func (l *ledger) checkOutbox() error {
	for s := l.State(); s.Oldest != s.Position; {
		records, err := l.ReadLog(s.Oldest, 1<<20)
		if err != nil {
			return err
		}
		last, err := binlog.ParseHeader(records[len(records)-1])
		if s.Oldest = last.End; err != nil {
			return err
		}
	}
	return nil
}

func (l *ledger) awaitRecovery(t *testing.T) {
	t.Helper()
	testkit.Eventually(t, func() string { err := l.write(); return testkit.Unless(err == nil, "%v", err) })
}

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
			l := openLedger(t, disk, engine.Options{Fsync: fsync})
			for i := range 300 {
				l.fill(t, 1)
				// Lead is synced in either mode, and covers all before it.
				if !fsync && i%7 == 0 {
					if _, err := l.Lead(engine.Lead{}); err != nil {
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
				if durable.Store(c.durable); i < first {
					record(c.disk, 50) // and again during the recovery
				}
				l := openLedger(t, c.disk, engine.Options{})
				if err := errors.Join(l.check(c.durable), l.checkOutbox(), l.write(), l.Close()); err != nil {
					t.Fatalf("cut %d: %v", i, err)
				}
			}
			if t.Logf("%d cuts under writes, %d during recovery", first, len(cuts)-first); first < 5 || len(cuts) == first {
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
	open := func(disk *fakeDisk) (*store.Handle, func()) {
		db, err := store.Open(t.TempDir(), store.Options{Wrap: disk.wrap}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		h := db.Acquire()
		return h, func() { h.Release(); db.Close() }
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
	batch := new(leveldb.Batch)
	batch.Put(key, []byte("v"))
	err := errors.Join(db.Write(batch, store.WriteOptions{Sync: true}), db.CompactRange(util.Range{}))
	if done(); err != nil || cut == nil {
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
	l := openLedger(t, disk, engine.Options{Fsync: true})
	l.fill(t, 100)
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
	if !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "free space") || l.Failure() == nil {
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
	l.fill(t, 100)
	if err := errors.Join(l.check(l.acknowledged.Load()), l.checkOutbox(), l.Close()); err != nil {
		t.Fatal(err)
	}
	if err := openLedger(t, disk, engine.Options{}).check(l.acknowledged.Load()); err != nil {
		t.Fatal(err)
	}
}

func TestRecoveryDoesNotWaitForALongRead(t *testing.T) {
	t.Parallel()
	disk := newFakeDisk()
	l := openLedger(t, disk, engine.Options{Store: store.Options{MaxOpenFiles: 1}})
	l.fill(t, 200)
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
		count, err := audit(v)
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
	disk, rng := newFakeDisk(), rand.New(rand.NewPCG(3, 3))
	l := openLedger(t, disk, engine.Options{})
	l.fill(t, 150)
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
