package mirror_test

import (
	"fmt"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// Merging a peer's small change logs the entire local row. So a batch of a few hundred bytes
// can make more binlog than one commit can hold.
func TestABatchTooLargeForOneCommitIsMergedInSteps(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes half a gigabyte")
	}
	const valueSize = 8 << 20
	const keys = binlog.MaxCommit/valueSize + 1
	a, b, _ := threeSyncedMasters(t)
	forEachKey := func(do func(binlog.Key)) {
		for i := range keys {
			do(kv(fmt.Sprint(i)))
		}
	}
	a.write(func(tx *engine.Tx) { forEachKey(func(key binlog.Key) { tx.Set(key, []byte("small")) }) })
	syncAll(a, b)
	large := make([]byte, valueSize)
	forEachKey(func(key binlog.Key) { a.write(func(tx *engine.Tx) { tx.Set(key, large) }) })
	b.write(func(tx *engine.Tx) { forEachKey(func(key binlog.Key) { tx.Expire(key, tx.Now()+3_600_000) }) })

	a.pull(b)
	a.read(func(v *engine.View) {
		forEachKey(func(key binlog.Key) {
			if row, _ := v.Get(key); row.Deadline == 0 || len(row.Value) != valueSize {
				t.Errorf("%v has %d bytes and the deadline %d", key, len(row.Value), row.Deadline)
			}
		})
	})
}
