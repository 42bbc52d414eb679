package engine

import (
	"fmt"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Before, while and after the filter is filled, a write must keep its key's deadline.
func TestDeadlinesAreKeptAcrossTheFillingOfTheFilter(t *testing.T) {
	const keys, deadline = 10_000, 1 << 50
	dir := t.TempDir()
	key := func(i int) binlog.Key { return binlog.KVKey(fmt.Append(nil, i)) }
	e := mustOpen(t, dir, Options{})
	err := e.Load(true, func(tx *Tx) error {
		for i := range keys {
			tx.SetExpiring(key(i), nil, deadline+int64(i))
		}
		return nil
	})
	if err != nil || e.Close() != nil {
		t.Fatal(err)
	}
	e = mustOpen(t, dir, Options{})
	if _, err := e.Lead(LeadOptions{}); err != nil {
		t.Fatal(err)
	}
	for whole, passed := false, 0; !whole; {
		mustWrite(t, e, func(tx *Tx) {
			whole = tx.ttlKeys.complete
			passed = 0
			for i := range keys {
				tx.Set(key(i), []byte("again"))
				if row, _ := tx.Get(key(i)); row.Deadline != deadline+int64(i) {
					t.Errorf("key %d has the deadline %d", i, row.Deadline)
					return
				}
				if tx.ttlKeys.mayContain(key(keys + i)) {
					passed++
				}
			}
		})
		if whole && passed > keys/100 {
			t.Errorf("%d of %d other keys pass the filter", passed, keys)
		}
	}
}
