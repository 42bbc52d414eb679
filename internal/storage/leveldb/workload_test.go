package leveldb_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// workload is an engine with a series of writes that is easy to check. Write number n sets the key
// "count" to n, and entryKey(n) to entry(n). So the count alone says what the store must hold.
type workload struct {
	*engine.Engine
	acknowledged atomic.Int64 // The number of the last write that succeeded.
}

var countKey = binlog.KVKey([]byte("count"))

// entryKey scatters the writes over the key space, so that tables overlap.
func entryKey(n int64) binlog.Key { return binlog.KVKey(fmt.Appendf(nil, "e%03d/%d", n*37%101, n)) }

// entry returns a value that depends only on n, and does not compress.
func entry(n int64) []byte {
	value := make([]byte, 100+n*131%1500)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(value) // Read never fails.
	return value
}

// openWorkload opens a leading engine on disk. Its cache is tiny, so that reads reach the disk.
func openWorkload(t *testing.T, disk *fakeDisk, options engine.Options) *workload {
	t.Helper()
	options.Store.WrapFiles = disk.wrap
	options.Store.WriteBuffer = max(options.Store.WriteBuffer, 64<<10)
	options.Store.CacheSize = 4 << 10
	e, err := engine.Open(t.TempDir(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { e.Close() })
	if _, err := e.Lead(engine.LeadOptions{}); err != nil {
		t.Fatal(err)
	}
	return &workload{Engine: e}
}

func (w *workload) write() error {
	var n int64
	_, err := w.Write(func(tx *engine.Tx) (err error) {
		n, err = tx.Incr(countKey, 1)
		tx.Set(entryKey(n), entry(n))
		return err
	})
	if err == nil {
		w.acknowledged.Store(n)
	}
	return err
}

func (w *workload) writeMany(t *testing.T, writes int) {
	t.Helper()
	for range writes {
		if err := w.write(); err != nil {
			t.Fatal(err)
		}
	}
}

// writeUntilFailure returns the first error of a long series of writes, or nil.
func (w *workload) writeUntilFailure() error {
	err := w.write()
	for i := 0; i < 1000 && err == nil; i++ {
		err = w.write()
	}
	return err
}

// checkView returns the number of writes that a View shows. It fails unless the View has exactly
// the rows and the seq that those writes give.
func checkView(v *engine.View) (count int64, err error) {
	text, _ := v.Value(countKey)
	count, _ = strconv.ParseInt(string(text), 10, 64) // It is 0 before the first write.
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

// check fails unless the store is exactly as it was after some number of writes, and that number
// is atLeast or more.
func (w *workload) check(atLeast int64) error {
	return w.Read(func(v *engine.View) error {
		count, err := checkView(v)
		if err == nil && count < atLeast {
			err = fmt.Errorf("the store has %d writes, but %d were acknowledged", count, atLeast)
		}
		return err
	})
}

// checkOutbox fails unless the outbox has every commit up to the store's position.
func (w *workload) checkOutbox() error {
	state := w.State()
	for position := state.Oldest; position != state.Position; {
		records, err := w.ReadLog(position, 1<<20)
		if err != nil {
			return err
		}
		last, err := binlog.ParseHeader(records[len(records)-1])
		if err != nil {
			return err
		}
		position = last.End
	}
	return nil
}

// awaitRecovery waits until a write succeeds.
func (w *workload) awaitRecovery(t *testing.T) {
	t.Helper()
	testkit.Eventually(t, func() string {
		err := w.write()
		return testkit.Unless(err == nil, "%v", err)
	})
}
