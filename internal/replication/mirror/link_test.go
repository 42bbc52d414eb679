package mirror_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// three returns masters that have met.
func three(t *testing.T) (a, b, c *master) {
	t.Parallel()
	m := newWorld(t, 3).masters
	meet(m...)
	return m[0], m[1], m[2]
}

func (m *master) conflicts() (n uint64) {
	for _, l := range m.links {
		n += l.Conflicts()
	}
	return n
}

func (m *master) refuses(peer *master, reason string) {
	m.t.Helper()
	if _, err := m.links[peer.id].drain(); err == nil || !strings.Contains(err.Error(), reason) {
		m.t.Fatalf("master %d merges from %d with %v, want a refusal with %q", m.id, peer.id, err, reason)
	}
}

func (m *master) resync(peer *master, replace bool) {
	m.t.Helper()
	m.links[peer.id].AllowNextCopy(replace)
	m.links[peer.id].gap = true
	m.pull(peer)
}

// age lets over a grace pass, with the masters in touch.
func age(masters ...*master) {
	for range 6 {
		masters[0].pass(grace / 5)
		meet(masters...)
	}
}

func TestConflictsAreCountedOnBothSides(t *testing.T) {
	a, b, _ := three(t)
	a.set("k", "a")
	b.set("k", "b")
	a.incr(kv("n"), 1)
	b.incr(kv("n"), 1)
	meet(a, b)
	a.set("k", "knowing")
	meet(a, b)
	a.restart(false)
	if a.conflicts() != 1 || b.conflicts() != 1 {
		t.Errorf("%d and %d conflicts, want 1 and 1", a.conflicts(), b.conflicts())
	}
}

func TestConflictsAreCountedInAFirstCopy(t *testing.T) {
	m := newWorld(t, 2).masters
	m[0].set("k", "a")
	m[1].set("k", "b")
	meet(m...)
	if m[0].conflicts() != 1 {
		t.Errorf("%d conflicts, want 1", m[0].conflicts())
	}
}

func TestAWriteThatComesTwoWaysIsNoConflict(t *testing.T) {
	a, b, c := three(t)
	a.set("k", "a")
	b.pull(a)
	c.pull(b)
	c.set("k", "c")
	meet(c, a, b)
	if a.conflicts()+b.conflicts()+c.conflicts() != 0 {
		t.Errorf("%d, %d and %d conflicts, want none", a.conflicts(), b.conflicts(), c.conflicts())
	}
}

func TestAnIncrementOfAnExpiredKeyKeepsAPeersNewValue(t *testing.T) {
	a, b, _ := three(t)
	a.write(func(tx *engine.Tx) { tx.SetExpiring(kv("n"), []byte("7"), tx.Now()+1000) })
	a.incr(kv("n"), 20)
	meet(a, b)
	a.pass(time.Minute)
	a.set("n", "100")
	b.incr(kv("n"), 1)
	b.want(kv("n"), "1")
	meet(a, b)
	a.want(kv("n"), "101")
	b.want(kv("n"), "101")
}

func TestAFastClockIsHeldBack(t *testing.T) {
	a, fast, _ := three(t)
	a.write(func(tx *engine.Tx) { tx.SetExpiring(kv("session"), []byte("v"), tx.Now()+600_000) })
	meet(a, fast)
	fast.skew.Store(int64(55 * time.Minute))
	fast.pass(0)
	a.pull(fast)
	a.want(kv("session"), "v")

	fast.set("k", "from the future")
	a.set("k", "honest")
	a.refuses(fast, "55m0s ahead of this node's clock")
	a.want(kv("k"), "honest")
	if row := a.rows(nil, false, 1)[0]; row.Newest() > a.now().UnixNano() {
		t.Errorf("the clock was dragged along to %v", row.Stamp)
	}
	a.pass(55 * time.Minute)
	a.pull(fast)
}

func TestExpiryWaitsOutTheGrace(t *testing.T) {
	a, b, _ := three(t)
	a.write(func(tx *engine.Tx) {
		tx.SetExpiring(kv("renewed"), []byte("v"), tx.Now()+1000)
		tx.SetExpiring(kv("left"), []byte("v"), tx.Now()+1000)
	})
	meet(a, b)
	a.write(func(tx *engine.Tx) { tx.Expire(kv("renewed"), 0) })
	a.pass(time.Minute)
	b.want(kv("renewed"), "")
	for range 2 {
		age(a, b)
	}
	for _, m := range []*master{a, b} {
		m.want(kv("renewed"), "v")
		if len(m.rows(nil, true, 9)) != 1 {
			t.Errorf("master %d still holds %+v", m.id, m.rows(nil, true, 9))
		}
	}
}

func TestALinkThatWasApartWaitsForAnOrder(t *testing.T) {
	for _, replace := range []bool{false, true} {
		t.Run(fmt.Sprint("replace=", replace), func(t *testing.T) {
			a, away, c := three(t)
			a.set("deleted", "old")
			meet(a, away, c)
			a.del("deleted")
			away.set("own", "v")
			age(a, c)
			away.restart(false)
			a.refuses(away, "resync --merge")
			away.refuses(a, "resync --replace")

			away.resync(a, replace)
			a.resync(away, false)
			want := map[bool][2]string{false: {"old", "v"}}[replace]
			for _, m := range []*master{a, away} {
				m.want(kv("deleted"), want[0])
				m.want(kv("own"), want[1])
			}
		})
	}
}

// Only a's link to the restored master is fresh, so the age of links tells it nothing.
func TestARewoundPeerRevivesNothing(t *testing.T) {
	a, restored, _ := three(t)
	a.set("deleted", "old")
	meet(a, restored)
	restored.disk.failing.Store(true)
	a.del("deleted")
	meet(a, restored)
	age(a, restored)
	restored.restart(true)
	restored.want(kv("deleted"), "old")
	a.refuses(restored, "gone back in time")
	restored.resync(a, true)
	meet(a, restored)
	a.want(kv("deleted"), "")
	restored.want(kv("deleted"), "")
}

func TestReplaceLosesNothingThatAThirdMasterHas(t *testing.T) {
	a, b, c := three(t)
	b.incr(kv("n"), 5)
	meet(a, b, c)
	b.incr(kv("n"), 3)
	c.set("only c sent", "v")
	meet(b, c)
	b.resync(a, true)
	b.want(kv("only c sent"), "")
	b.incr(kv("n"), 1)
	b.restart(false) // before the link to c has copied afresh
	b.pull(c)
	b.want(kv("only c sent"), "v")
	b.want(kv("n"), "9")
}

func TestReplaceEndsWhenThePeerIsWiped(t *testing.T) {
	a, b, empty := three(t)
	for i := range 3 * chunkRows {
		a.set(fmt.Sprint(i), "v")
	}
	meet(a, b)
	l := b.links[a.id]
	l.AllowNextCopy(true)
	l.gap = true
	_, err := l.step()
	b.must(err)
	l.from = empty
	b.pull(a)
	if rows := b.rows(nil, false, 99); len(rows) != 3*chunkRows {
		t.Errorf("%d rows are left of %d", len(rows), 3*chunkRows)
	}
}
