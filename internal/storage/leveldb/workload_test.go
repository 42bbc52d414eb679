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

// workload writes so that the store's whole contents follow from one number: write
// n sets "count" to n, and the key n to a value made from n.
type workload struct {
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

func openWorkload(t *testing.T, disk *fakeDisk, o engine.Options) *workload {
	t.Helper()
	o.Store.WrapFiles, o.Store.WriteBuffer, o.Store.CacheSize = disk.wrap, max(o.Store.WriteBuffer, 64<<10), 4<<10
	e, err := engine.Open(t.TempDir(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { e.Close() })
	if _, err := e.Lead(engine.LeadOptions{}); err != nil {
		t.Fatal(err)
	}
	return &workload{Engine: e}
}

func (l *workload) write() error {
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

func (l *workload) writeMany(t *testing.T, writes int) {
	t.Helper()
	for range writes {
		if err := l.write(); err != nil {
			t.Fatal(err)
		}
	}
}

// checkView returns the number of writes in a view, or how it differs from them.
func checkView(v *engine.View) (count int64, err error) {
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
func (l *workload) check(atLeast int64) error {
	return l.Read(func(v *engine.View) error {
		count, err := checkView(v)
		if err == nil && count < atLeast {
			err = fmt.Errorf("the store has %d writes, but %d were acknowledged", count, atLeast)
		}
		return err
	})
}

// checkOutbox fails unless the outbox runs unbroken to the store's position.
func (l *workload) checkOutbox() error {
	for s := l.State(); s.Oldest != s.Position; {
		records, err := l.ReadLog(s.Oldest, 1<<20)
		if err != nil {
			return err
		}
		last, err := binlog.ParseHeader(records[len(records)-1])
		s.Oldest = last.End
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *workload) awaitRecovery(t *testing.T) {
	t.Helper()
	testkit.Eventually(t, func() string {
		err := l.write()
		return testkit.Unless(err == nil, "%v", err)
	})
}
