package engine

import (
	"fmt"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// A Set must keep its key's deadline before, while and after the filter is filled.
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

	// The filter of a reopened store is empty, and maintenance fills it in steps.
	e = mustOpen(t, dir, Options{})
	if _, err := e.Lead(LeadOptions{}); err != nil {
		t.Fatal(err)
	}
	for complete := false; !complete; {
		falsePositives := 0
		mustWrite(t, e, func(tx *Tx) {
			complete = tx.ttlKeys.complete
			for i := range keys {
				tx.Set(key(i), []byte("again"))
				if row, _ := tx.Get(key(i)); row.Deadline != deadline+int64(i) {
					t.Errorf("key %d has the deadline %d", i, row.Deadline)
					return
				}
				if tx.ttlKeys.mayContain(key(keys + i)) {
					falsePositives++
				}
			}
		})
		if complete && falsePositives > keys/100 {
			t.Errorf("%d of %d other keys pass the filter", falsePositives, keys)
		}
	}
}
