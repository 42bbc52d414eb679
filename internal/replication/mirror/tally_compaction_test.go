package mirror_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// These tests check that tally compaction, which moves a counter's old tallies into its
// base value, keeps the row small and never changes the count.

var counter = kv("n")

// compactingPair returns two synced masters that compact tallies.
func compactingPair(t *testing.T) (a, b *master) {
	t.Parallel()
	m := newCluster(t, 2).masters
	m[0].peers = []int{1}
	m[1].peers = []int{0}
	syncAll(m...)
	return m[0], m[1]
}

// advanceWhileSynced moves the clock on, and syncs the masters often enough that no link
// stops. Unlike outlastGrace, it does not wait for the engines' maintenance.
func advanceWhileSynced(d time.Duration, masters ...*master) {
	for ; d > 0; d -= grace / 5 {
		masters[0].nowNanos.Add(int64(min(d, grace/5)))
		syncAll(masters...)
	}
}

// untilCompactable is a little more than the time after which an idle tally is compacted.
const untilCompactable = grace*3/2 + time.Minute

// countInThreeIncarnations adds 7 to the counter, in three tallies.
func (m *master) countInThreeIncarnations() {
	for _, by := range []int64{1, 2, 4} {
		m.incr(counter, by)
		m.restart(false)
	}
}

// wantSameCounter fails unless the masters hold the very same counter, with this value.
func wantSameCounter(value string, masters ...*master) {
	masters[0].t.Helper()
	for _, m := range masters {
		m.wantValue(counter, value)
		got := m.row(counter)
		want := masters[0].row(counter)
		if !got.Equal(want) {
			m.t.Fatalf("master %d holds\n%+v\nand the first\n%+v", m.id, got, want)
		}
	}
}

// wantBase checks the counter's base value, which is the part that is in no tally.
func (m *master) wantBase(base string) {
	m.t.Helper()
	if got := string(m.row(counter).Value); got != base {
		m.t.Fatalf("master %d has the base value %q, want %q", m.id, got, base)
	}
}

func TestAHotCounterStaysSmallOverHundredsOfRestarts(t *testing.T) {
	a, b := compactingPair(t)
	const restarts = 200
	mostTallies := 0
	for i := range restarts {
		[]*master{a, b}[i%2].restart(i%3 == 0)
		a.incr(counter, 1)
		b.incr(counter, 2)
		advanceWhileSynced(grace/5, a, b)
		a.incr(counter, 3)
		b.incr(counter, 4)
		syncAll(a, b)
		mostTallies = max(mostTallies, len(a.row(counter).Tallies))
	}
	wantSameCounter(fmt.Sprint(10*restarts), a, b)
	if mostTallies > 16 {
		t.Errorf("the counter had up to %d tallies", mostTallies)
	}
}

func TestTallyCompactionDoesNotAffectAConcurrentCommand(t *testing.T) {
	for name, c := range map[string]struct {
		onB  func(b *master)
		want string
	}{
		"set":        {func(b *master) { b.set("n", "100") }, "110"},
		"delete":     {func(b *master) { b.del("n") }, "10"},
		"compaction": {func(b *master) { b.incr(counter, 100) }, "117"},
		"expiry": {func(b *master) {
			b.nowNanos.Add(int64(time.Hour / 2))
			b.incr(counter, 100)
		}, "100"},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := compactingPair(t)
			a.set("n", "0")
			a.countInThreeIncarnations()
			a.expire("n", untilCompactable+time.Hour/4)
			advanceWhileSynced(untilCompactable, a, b)
			a.incr(counter, 10)
			a.wantBase("7")
			c.onB(b)
			syncAll(a, b)
			wantSameCounter(c.want, a, b)
			if a.conflicts()+b.conflicts() != 0 {
				t.Errorf("%d and %d conflicts, want none", a.conflicts(), b.conflicts())
			}
		})
	}
}

func TestTheLargerOfTwoConcurrentCompactionsWins(t *testing.T) {
	a, b := compactingPair(t)
	a.incr(counter, 100)
	advanceWhileSynced(10*time.Minute, a, b)
	b.incr(counter, -200)
	advanceWhileSynced(untilCompactable-10*time.Minute, a, b)
	a.nowNanos.Add(int64(10 * time.Minute))
	b.pull(a)
	b.incr(counter, 1)
	b.wantBase("-100")
	a.incr(counter, 1)
	a.wantBase("100")
	syncAll(a, b)
	wantSameCounter("-98", a, b)
}

func TestADisconnectedMasterCompactsNoTallyThatMayHaveGrown(t *testing.T) {
	a, b := compactingPair(t)
	b.incr(counter, 1)
	syncAll(a, b)
	b.incr(counter, 2)
	for range 4 {
		a.incr(counter, 10)
		a.nowNanos.Add(int64(grace))
	}
	a.wantBase("")
	a.resync(b, false)
	b.resync(a, false)
	syncAll(a, b)
	wantSameCounter("43", a, b)
}

func TestAnOldSnapshotDoesNotCountCompactedTalliesAgain(t *testing.T) {
	a, b := compactingPair(t)
	a.countInThreeIncarnations()
	syncAll(a, b)
	a.takeSnapshot()
	advanceWhileSynced(untilCompactable, a, b)
	b.incr(counter, 10)
	advanceWhileSynced(grace/3, a, b)
	b.incr(counter, 10)
	if tallies := b.row(counter).Tallies; len(tallies) != 2 {
		t.Fatalf("the counter has the tallies %+v, want the last compacted one and an open one", tallies)
	}
	a.restoreSnapshot()
	a.incr(counter, 100)
	b.pull(a)
	b.wantValue(counter, "127")
	a.resync(b, false)
	syncAll(a, b)
	wantSameCounter("127", a, b)
}

// releaseOne models the counter on a mirror that runs release 1. Such a mirror merges rows
// with binlog.Merge alone, never compacts, and adds to the same tally for ever.
type releaseOne struct{ row binlog.Row }

const releaseOneNode = 1

func (r *releaseOne) incr(now time.Time, by int64) {
	tally := binlog.Tally{Since: binlog.Stamp{Time: now.UnixNano(), Node: releaseOneNode}}
	if len(r.row.Tallies) > 0 && r.row.Tallies[0].Since.Node == releaseOneNode {
		tally = r.row.Tallies[0]
	}
	tally.Time = now.UnixNano()
	tally.Sum += by
	r.row = binlog.Merge(r.row, binlog.Row{Key: counter, Deleted: true, Tallies: []binlog.Tally{tally}})
}

// exchange merges the counter both ways, as if each side had sent its row at the same moment.
func (r *releaseOne) exchange(m *master) {
	theirs := m.row(counter)
	m.write(func(tx *engine.Tx) { tx.Merge(binlog.Change{Op: binlog.OpSet, Row: r.row, Origin: releaseOneNode}) })
	r.row = binlog.Merge(r.row, theirs)
}

func TestTallyCompactionConvergesWithReleaseOne(t *testing.T) {
	a, b := compactingPair(t)
	old := &releaseOne{row: binlog.Row{Key: counter, Deleted: true}}
	sum := 0
	for i := range 40 {
		a.restart(false)
		syncAll(a, b)
		a.incr(counter, 1)
		b.incr(counter, 1)
		sum += 2
		// Release 1's tally is idle for two graces, and then grows while the others compact.
		if i%10 == 0 {
			old.incr(a.now(), 100)
			sum += 100
		}
		for range 3 {
			old.exchange(a)
			syncAll(a, b)
		}
		wantSameCounter(fmt.Sprint(sum), a, b)
		if !old.row.Equal(a.row(counter)) {
			t.Fatalf("release 1 holds\n%+v\nand the others\n%+v", old.row, a.row(counter))
		}
		advanceWhileSynced(grace/5, a, b)
	}
	// Once release 1 is gone, no master sends the compacted tallies back.
	a.incr(counter, 1)
	syncAll(a, b)
	tallies := b.row(counter).Tallies
	if len(tallies) > 14 || !slices.Contains(tallies, old.row.Tallies[0]) {
		t.Errorf("%d tallies are left: %+v", len(tallies), tallies)
	}
}

func TestAMastersWritesAcrossARestartAreNoConflict(t *testing.T) {
	a, b := compactingPair(t)
	a.set("k", "before")
	_, err := b.links[a.id].step()
	b.must(err)
	b.wantValue(kv("k"), "before")
	a.restart(false)
	a.set("k", "after")
	a.links[b.id].startCopy = true
	b.links[a.id].startCopy = true
	syncAll(a, b)
	if a.conflicts()+b.conflicts() != 0 {
		t.Errorf("%d and %d conflicts, want none", a.conflicts(), b.conflicts())
	}
}
