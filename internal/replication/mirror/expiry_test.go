package mirror_test

import (
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// These tests cover how a key's deadline merges with concurrent writes to the key.

func (m *master) expire(key string, after time.Duration) {
	m.write(func(tx *engine.Tx) { tx.Expire(kv(key), tx.Now()+after.Milliseconds()) })
}

func TestANewKeyIgnoresTheDeadlineOnAPeersOldTombstone(t *testing.T) {
	a, b, _ := threeSyncedMasters(t)
	a.set("k", "old")
	syncAll(a, b)
	a.del("k")
	b.expire("k", time.Minute)
	a.pull(b)
	// The delete reaches b later, so b purges its tombstone later.
	a.advanceClock(grace / 5)
	syncAll(a, b)
	for range 4 {
		a.advanceClock(grace/5 + time.Minute)
		syncAll(a, b)
	}
	onA := a.rows(nil, true, 9)
	onB := b.rows(nil, true, 9)
	if len(onA) != 0 || len(onB) != 1 || onB[0].Deadline == 0 {
		t.Fatalf("the masters hold %+v and %+v, want a tombstone with a deadline on b alone", onA, onB)
	}
	a.set("k", "new")
	syncAll(a, b)
	a.wantValue(kv("k"), "new")
	b.wantValue(kv("k"), "new")
}

func TestAnIncrementEndsWithTheDeadlineThatItWasMadeUnder(t *testing.T) {
	a, b, c := threeSyncedMasters(t)
	a.incr(kv("n"), 1)
	a.expire("n", time.Minute)
	syncAll(a, b, c)
	a.incr(kv("n"), 50)
	a.advanceClock(2 * time.Minute)
	b.incr(kv("n"), 1)
	b.expire("n", time.Minute)
	c.pull(b, a)
	syncAll(a, b, c)
	for _, m := range []*master{a, b, c} {
		m.wantValue(kv("n"), "1")
	}
}
