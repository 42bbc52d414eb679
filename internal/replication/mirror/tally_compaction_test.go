package mirror_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

var counter = kv("n")

// foldingPair returns two masters that have met, and that fold tallies.
func foldingPair(t *testing.T) (a, b *master) {
	t.Parallel()
	m := newWorld(t, 2).masters
	m[0].peers = []int{1}
	m[1].peers = []int{0}
	meet(m...)
	return m[0], m[1]
}

// stayInTouch moves the clock on in steps that the grace guard allows. Unlike
// age, it does not wait for chores.
func stayInTouch(d time.Duration, masters ...*master) {
	for ; d > 0; d -= grace / 5 {
		masters[0].nanos.Add(int64(min(d, grace/5)))
		meet(masters...)
	}
}

// untilFoldable is a little more than the time after which an idle tally is folded.
const untilFoldable = grace*3/2 + time.Minute

// countInThreeIncarnations adds 7 to the counter, in three tallies.
func (m *master) countInThreeIncarnations() {
	for _, by := range []int64{1, 2, 4} {
		m.incr(counter, by)
		m.restart(false)
	}
}

// agree fails unless the masters hold the very same counter, with this value.
func agree(value string, masters ...*master) {
	masters[0].t.Helper()
	for _, m := range masters {
		m.want(counter, value)
		if got, want := m.row(counter), masters[0].row(counter); !got.Equal(want) {
			m.t.Fatalf("master %d holds\n%+v\nand the first\n%+v", m.id, got, want)
		}
	}
}

func (m *master) wantBase(base string) {
	m.t.Helper()
	if got := string(m.row(counter).Value); got != base {
		m.t.Fatalf("master %d has folded the counter to %q, want %q", m.id, got, base)
	}
}

func TestAHotCounterStaysSmallOverHundredsOfRestarts(t *testing.T) {
	a, b := foldingPair(t)
	const restarts = 200
	most := 0
	for i := range restarts {
		[]*master{a, b}[i%2].restart(i%3 == 0)
		a.incr(counter, 1)
		b.incr(counter, 2)
		stayInTouch(grace/5, a, b)
		a.incr(counter, 3)
		b.incr(counter, 4)
		meet(a, b)
		most = max(most, len(a.row(counter).Tallies))
	}
	agree(fmt.Sprint(10*restarts), a, b)
	if most > 16 {
		t.Errorf("the counter had up to %d tallies", most)
	}
}

func TestAFoldChangesNothingThatAConcurrentCommandDoes(t *testing.T) {
	for name, c := range map[string]struct {
		onB  func(b *master)
		want string
	}{
		"set":    {func(b *master) { b.set("n", "100") }, "110"},
		"delete": {func(b *master) { b.del("n") }, "10"},
		"fold":   {func(b *master) { b.incr(counter, 100) }, "117"},
		"expiry": {func(b *master) {
			b.nanos.Add(int64(time.Hour / 2))
			b.incr(counter, 100)
		}, "100"},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := foldingPair(t)
			a.set("n", "0")
			a.countInThreeIncarnations()
			a.expire("n", untilFoldable+time.Hour/4)
			stayInTouch(untilFoldable, a, b)
			a.incr(counter, 10)
			a.wantBase("7")
			c.onB(b)
			meet(a, b)
			agree(c.want, a, b)
			if a.conflicts()+b.conflicts() != 0 {
				t.Errorf("%d and %d conflicts, want none", a.conflicts(), b.conflicts())
			}
		})
	}
}

func TestTheLargerOfTwoConcurrentFoldsWins(t *testing.T) {
	a, b := foldingPair(t)
	a.incr(counter, 100)
	stayInTouch(10*time.Minute, a, b)
	b.incr(counter, -200)
	stayInTouch(untilFoldable-10*time.Minute, a, b)
	a.nanos.Add(int64(10 * time.Minute))
	b.pull(a)
	b.incr(counter, 1)
	b.wantBase("-100")
	a.incr(counter, 1)
	a.wantBase("100")
	meet(a, b)
	agree("-98", a, b)
}

func TestAMasterThatIsCutOffFoldsNothingThatItMayLack(t *testing.T) {
	a, b := foldingPair(t)
	b.incr(counter, 1)
	meet(a, b)
	b.incr(counter, 2)
	for range 4 {
		a.incr(counter, 10)
		a.nanos.Add(int64(grace))
	}
	a.wantBase("")
	a.resync(b, false)
	b.resync(a, false)
	meet(a, b)
	agree("43", a, b)
}

func TestAnOldSnapshotDoesNotCountFoldedTalliesAgain(t *testing.T) {
	a, b := foldingPair(t)
	a.countInThreeIncarnations()
	meet(a, b)
	a.takeSnapshot()
	stayInTouch(untilFoldable, a, b)
	b.incr(counter, 10)
	stayInTouch(grace/3, a, b)
	b.incr(counter, 10)
	if tallies := b.row(counter).Tallies; len(tallies) != 2 {
		t.Fatalf("the counter has the tallies %+v, want the last folded one and an open one", tallies)
	}
	a.putSnapshotBack()
	a.incr(counter, 100)
	b.pull(a)
	b.want(counter, "127")
	a.resync(b, false)
	meet(a, b)
	agree("127", a, b)
}

// releaseOne is the counter on a mirror of release 1, which knows nothing but
// binlog.Merge, and counts in one tally for ever.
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

// exchange merges the counter both ways, as if the two changes had crossed.
func (r *releaseOne) exchange(m *master) {
	theirs := m.row(counter)
	m.write(func(tx *engine.Tx) { tx.Merge(binlog.Change{Op: binlog.OpSet, Row: r.row, Origin: releaseOneNode}) })
	r.row = binlog.Merge(r.row, theirs)
}

func TestFoldingConvergesWithReleaseOne(t *testing.T) {
	a, b := foldingPair(t)
	old := &releaseOne{row: binlog.Row{Key: counter, Deleted: true}}
	sum := 0
	for i := range 40 {
		a.restart(false)
		meet(a, b)
		a.incr(counter, 1)
		b.incr(counter, 1)
		sum += 2
		// Its tally is idle for two graces, and then grows while the others fold.
		if i%10 == 0 {
			old.incr(a.now(), 100)
			sum += 100
		}
		for range 3 {
			old.exchange(a)
			meet(a, b)
		}
		agree(fmt.Sprint(sum), a, b)
		if !old.row.Equal(a.row(counter)) {
			t.Fatalf("release 1 holds\n%+v\nand the others\n%+v", old.row, a.row(counter))
		}
		stayInTouch(grace/5, a, b)
	}
	// Once it has been upgraded, nobody brings the folded tallies back.
	a.incr(counter, 1)
	meet(a, b)
	tallies := b.row(counter).Tallies
	if len(tallies) > 14 || !slices.Contains(tallies, old.row.Tallies[0]) {
		t.Errorf("%d tallies are left: %+v", len(tallies), tallies)
	}
}

func TestAMastersWritesAcrossARestartAreNoConflict(t *testing.T) {
	a, b := foldingPair(t)
	a.set("k", "before")
	_, err := b.links[a.id].step()
	b.must(err)
	b.want(kv("k"), "before")
	a.restart(false)
	a.set("k", "after")
	a.links[b.id].gap = true
	b.links[a.id].gap = true
	meet(a, b)
	if a.conflicts()+b.conflicts() != 0 {
		t.Errorf("%d and %d conflicts, want none", a.conflicts(), b.conflicts())
	}
}
