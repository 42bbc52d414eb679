package mirror_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// These tests cover a link's count of conflicts, its guards, and the two kinds of resync.

// threeSyncedMasters returns three masters whose links have all finished their first COPY.
func threeSyncedMasters(t *testing.T) (a, b, c *master) {
	t.Parallel()
	m := newCluster(t, 3).masters
	syncAll(m...)
	return m[0], m[1], m[2]
}

func (m *master) conflicts() (n uint64) {
	for _, l := range m.links {
		n += l.Conflicts()
	}
	return n
}

// wantRefusal fails unless m's link to peer stops with an error that contains reason.
func (m *master) wantRefusal(peer *master, reason string) {
	m.t.Helper()
	if _, err := m.links[peer.id].drain(); err == nil || !strings.Contains(err.Error(), reason) {
		m.t.Fatalf("master %d merges from %d with %v, want a refusal with %q", m.id, peer.id, err, reason)
	}
}

// resync does what `resync --merge` or `resync --replace` does to one link.
func (m *master) resync(peer *master, replace bool) {
	m.t.Helper()
	m.links[peer.id].AllowNextCopy(replace)
	m.links[peer.id].startCopy = true
	m.pull(peer)
}

// outlastGrace lets more than one grace pass, during which the masters stay caught up
// with each other.
func outlastGrace(masters ...*master) {
	for range 6 {
		masters[0].advanceClock(grace / 5)
		syncAll(masters...)
	}
}

func TestConflictsAreCountedOnBothSides(t *testing.T) {
	a, b, _ := threeSyncedMasters(t)
	a.set("k", "a")
	b.set("k", "b")
	a.incr(kv("n"), 1)
	b.incr(kv("n"), 1)
	syncAll(a, b)
	a.set("k", "knowing")
	syncAll(a, b)
	a.restart(false)
	if a.conflicts() != 1 || b.conflicts() != 1 {
		t.Errorf("%d and %d conflicts, want 1 and 1", a.conflicts(), b.conflicts())
	}
}

func TestConflictsAreCountedInAFirstCopy(t *testing.T) {
	m := newCluster(t, 2).masters
	m[0].set("k", "a")
	m[1].set("k", "b")
	syncAll(m...)
	if m[0].conflicts() != 1 {
		t.Errorf("%d conflicts, want 1", m[0].conflicts())
	}
}

func TestAWriteThatArrivesByTwoRoutesIsNoConflict(t *testing.T) {
	a, b, c := threeSyncedMasters(t)
	a.set("k", "a")
	b.pull(a)
	c.pull(b)
	c.set("k", "c")
	syncAll(c, a, b)
	if a.conflicts()+b.conflicts()+c.conflicts() != 0 {
		t.Errorf("%d, %d and %d conflicts, want none", a.conflicts(), b.conflicts(), c.conflicts())
	}
}

func TestAnIncrementOfAnExpiredKeyKeepsAPeersNewValue(t *testing.T) {
	a, b, _ := threeSyncedMasters(t)
	a.write(func(tx *engine.Tx) { tx.SetExpiring(kv("n"), []byte("7"), tx.Now()+1000) })
	a.incr(kv("n"), 20)
	syncAll(a, b)
	a.advanceClock(time.Minute)
	a.set("n", "100")
	b.incr(kv("n"), 1)
	b.wantValue(kv("n"), "1")
	syncAll(a, b)
	a.wantValue(kv("n"), "101")
	b.wantValue(kv("n"), "101")
}

func TestAFastClockIsHeldBack(t *testing.T) {
	a, fast, _ := threeSyncedMasters(t)
	a.write(func(tx *engine.Tx) { tx.SetExpiring(kv("session"), []byte("v"), tx.Now()+600_000) })
	syncAll(a, fast)
	fast.skew.Store(int64(55 * time.Minute))
	fast.advanceClock(0)
	a.pull(fast)
	a.wantValue(kv("session"), "v")

	fast.set("k", "from the future")
	a.set("k", "honest")
	a.wantRefusal(fast, "55m0s ahead of this node's clock")
	a.wantValue(kv("k"), "honest")
	if row := a.rows(nil, false, 1)[0]; row.Newest() > a.now().UnixNano() {
		t.Errorf("the fast peer moved this clock to %v", row.Stamp)
	}
	a.advanceClock(55 * time.Minute)
	a.pull(fast)
}

func TestAnExpiredKeyIsDeletedOnlyAfterTheGrace(t *testing.T) {
	a, b, _ := threeSyncedMasters(t)
	a.write(func(tx *engine.Tx) {
		tx.SetExpiring(kv("renewed"), []byte("v"), tx.Now()+1000)
		tx.SetExpiring(kv("left"), []byte("v"), tx.Now()+1000)
	})
	syncAll(a, b)
	a.write(func(tx *engine.Tx) { tx.Expire(kv("renewed"), 0) })
	a.advanceClock(time.Minute)
	b.wantValue(kv("renewed"), "")
	for range 2 {
		outlastGrace(a, b)
	}
	for _, m := range []*master{a, b} {
		m.wantValue(kv("renewed"), "v")
		if len(m.rows(nil, true, 9)) != 1 {
			t.Errorf("master %d still holds %+v", m.id, m.rows(nil, true, 9))
		}
	}
}

func TestALinkThatWasBehindTooLongWaitsForAResync(t *testing.T) {
	for _, replace := range []bool{false, true} {
		t.Run(fmt.Sprint("replace=", replace), func(t *testing.T) {
			a, away, c := threeSyncedMasters(t)
			a.set("deleted", "old")
			syncAll(a, away, c)
			a.del("deleted")
			away.set("own", "v")
			outlastGrace(a, c)
			away.restart(false)
			a.wantRefusal(away, "resync --merge")
			away.wantRefusal(a, "resync --replace")

			away.resync(a, replace)
			a.resync(away, false)

			// A merge brings the deleted row back. A replace discards both of away's rows.
			wantDeleted := "old"
			wantOwn := "v"
			if replace {
				wantDeleted = ""
				wantOwn = ""
			}
			for _, m := range []*master{a, away} {
				m.wantValue(kv("deleted"), wantDeleted)
				m.wantValue(kv("own"), wantOwn)
			}
		})
	}
}

// The link from a to the restored master was caught up a moment ago, so only the check of
// the copied rows can notice that they are old.
func TestARestoredPeerResurrectsNoDeletedRow(t *testing.T) {
	a, restored, _ := threeSyncedMasters(t)
	a.set("deleted", "old")
	syncAll(a, restored)
	restored.disk.dropsWrites.Store(true)
	a.del("deleted")
	syncAll(a, restored)
	outlastGrace(a, restored)
	restored.restart(true)
	restored.wantValue(kv("deleted"), "old")
	a.wantRefusal(restored, "gone back in time")
	restored.resync(a, true)
	syncAll(a, restored)
	a.wantValue(kv("deleted"), "")
	restored.wantValue(kv("deleted"), "")
}

func TestReplaceLosesNothingThatAThirdMasterHas(t *testing.T) {
	a, b, c := threeSyncedMasters(t)
	b.incr(kv("n"), 5)
	syncAll(a, b, c)
	b.incr(kv("n"), 3)
	c.set("only c sent", "v")
	syncAll(b, c)
	b.resync(a, true)
	b.wantValue(kv("only c sent"), "")
	b.incr(kv("n"), 1)
	b.restart(false) // The link to c has not copied again yet.
	b.pull(c)
	b.wantValue(kv("only c sent"), "v")
	b.wantValue(kv("n"), "9")
}

func TestReplaceEndsWhenThePeerIsWiped(t *testing.T) {
	a, b, empty := threeSyncedMasters(t)
	for i := range 3 * chunkRows {
		a.set(fmt.Sprint(i), "v")
	}
	syncAll(a, b)
	l := b.links[a.id]
	l.AllowNextCopy(true)
	l.startCopy = true
	_, err := l.step()
	b.must(err)
	l.from = empty // The peer is wiped after the first batch of the COPY.
	b.pull(a)
	if rows := b.rows(nil, false, 99); len(rows) != 3*chunkRows {
		t.Errorf("%d rows are left of %d", len(rows), 3*chunkRows)
	}
}
