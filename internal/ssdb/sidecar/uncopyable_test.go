package sidecar

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// firstVerdict waits for the end of the first check.
func (r *harness) firstVerdict() (verdict Status) {
	r.t.Helper()
	r.until("the end of the first check", func(s Status) bool {
		verdict = s
		return s.Complete && (s.State == Sync || s.State == OutOfSync) || strings.Contains(s.Reason, "failed") || s.State == Disconnected
	})
	return verdict
}

// wantFlaw fails unless the copy is whole, and names a flaw.
func (r *harness) wantFlaw(name string) {
	r.t.Helper()
	if s := r.firstVerdict(); !s.Complete || s.State != OutOfSync || !strings.Contains(s.Reason, name) {
		r.t.Fatalf("got %+v", s)
	}
}

func (r *harness) awaitKey(key, want string) {
	r.t.Helper()
	testkit.Eventually(r.t, func() string {
		got := testkit.EngineContents(r.t, r.eng).Keys[key]
		return testkit.Unless(got == want, "%s is %q", key, got)
	})
}

func TestQueueWithAGapIsNamedAndBlocksNothingElse(t *testing.T) {
	const size, gap = 3 * itemsPerPage, 2*itemsPerPage + 5
	f := startFakeSSDBWith(t, "set a 1", "qpush_back good a b c")
	f.with(func() {
		for i := range size {
			f.do([]string{"qpush_back", "bad", fmt.Sprint(i)})
		}
		f.run(splitRequests("qpop_front bad")...)
		delete(f.rows, storedItemKey("bad", format.FirstIndex+gap))
		// Its producers go on, as they do when its consumers are stuck.
		f.reading = func([]string) { f.do([]string{"qpush_back", "bad", "more"}) }
	})
	r := startFollowing(t, f.addr)
	r.wantFlaw(`queue "bad"`)
	f.with(func() { f.reading = nil })
	r.do("qpop_front good", "qpop_front bad", "set a 2")
	r.awaitKey("a", "2")
	queues := testkit.EngineContents(t, r.eng).Queues
	if !slices.Equal(queues["good"], []string{"b", "c"}) || queues["bad"][0] != "2" || !slices.Contains(queues["bad"], fmt.Sprint(size-1)) {
		t.Fatalf("the queues begin with %.3q and %q", queues["good"], queues["bad"][0])
	}
	if err := r.Catchup(r.ctx); err == nil || !strings.Contains(err.Error(), `"bad"`) {
		t.Fatalf("catchup: %v", err)
	}
	if report, err := r.Verify(r.ctx, Observer{}); err != nil || report.Different != 1 {
		t.Fatalf("verify: %+v, %v", report, err)
	}
	r.stop()
	r.start().wantFlaw(`queue "bad"`)

	r.do(fmt.Sprint("qset bad ", gap-2, " filled"))
	r.inSync()
}

func TestPromoteDrainsAndNamesABrokenQueue(t *testing.T) {
	f := startFakeSSDBWith(t, "qpush_back bad a b c")
	f.with(func() { delete(f.rows, storedItemKey("bad", format.FirstIndex+1)) })
	r := startFollowing(t, f.addr)
	r.wantFlaw(`queue "bad"`)
	r.do("set last 1")
	if err := r.Promote(r.ctx, false); err != nil {
		t.Fatal(err)
	}
	got := testkit.EngineContents(t, r.eng)
	if got.Keys["last"] != "1" || !slices.Equal(got.Queues["bad"], []string{"a", "c"}) || !strings.Contains(r.PromotionWarnings(), `"bad"`) {
		t.Fatalf("got %+v, and the caveats %q", got, r.PromotionWarnings())
	}
}

func TestRealSSDBWithABrokenQueue(t *testing.T) {
	for name, c := range map[string]struct {
		queue  testkit.SSDBQueue
		repair []string
	}{
		"a gap":               {testkit.SSDBQueue{Items: []string{"a", "", "c"}, Back: 2, Size: 3}, []string{"qset bad 1 b", "qfix bad"}},
		"a gap after qfix":    {testkit.SSDBQueue{Items: []string{"a", "", "c"}, Back: 2, Size: 2}, []string{"qclear bad", "qfix bad", "qclear bad"}},
		"no front item":       {testkit.SSDBQueue{Items: []string{"", "b", "c"}, Back: 2, Size: 3}, []string{"qfix bad"}},
		"too small a size":    {testkit.SSDBQueue{Items: []string{"a", "b", "c"}, Back: 2, Size: 2}, []string{"qfix bad"}},
		"too large a size":    {testkit.SSDBQueue{Items: []string{"a", "b", "c"}, Back: 2, Size: 9}, []string{"qfix bad"}},
		"a back that is old":  {testkit.SSDBQueue{Items: []string{"a", "b", "c"}, Back: 1, Size: 3}, []string{"qfix bad"}},
		"a size without rows": {testkit.SSDBQueue{Back: 2, Size: 3}, []string{"qfix bad"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stored := map[string]string{}
			c.queue.AddTo(stored, "bad")
			ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{Dir: testkit.SSDBFolder(t, stored)})
			r := newHarness(t, Upstream{Addr: ssdb.Addr})
			r.do("set a 1")
			r.start().wantFlaw(`queue "bad"`)
			r.do(c.repair...)
			r.inSync()
		})
	}
}

// oddScores are scores that old versions of SSDB stored as they were given.
var oddScores = map[string]int64{
	"2.5": 2, "-2.5": -2, "1e3": 1, "abc": 0, "": 0, " 7": 7, "+7": 7, "007": 7, "99999999999999999999": 1<<63 - 1,
}

func TestOddScoresAreReadAsSSDBReadsThem(t *testing.T) {
	f := startFakeSSDBWith(t, "zset z copied 2.5", "set k v", setDeadline+" k 4000000000000.5")
	r := startFollowing(t, f.addr)
	if s := r.firstVerdict(); s.State != Sync {
		t.Fatalf("got %+v", s)
	}
	r.do("zset z streamed 3x", "set k w")
	r.awaitKey("k", "w")
	got := testkit.EngineContents(t, r.eng)
	if !maps.Equal(got.ZSets["z"], map[string]string{"copied": "2", "streamed": "3"}) || got.Deadlines["k"] != 4000000000000 {
		t.Fatalf("got %+v", got)
	}
}

func TestRealSSDBWithOddData(t *testing.T) {
	t.Parallel()
	stored := map[string]string{
		"k": "an empty key", "k" + strings.Repeat("x", 300): "a long key", "k\xff\xff": "the last key", "kforever": "v", "kseconds": "v",
		"h\x09cut": "no key of SSDB's", "s\x01": "nor this",
		"h\x01h=f": "v", "Hh": string(format.AppendNumber(nil, 5)), "h\x01g=f": "a hash without a size",
		string(format.AppendScoreKey(nil, []byte("stale"), []byte("gone"), 1)): "",
	}
	for score, indexed := range oddScores {
		testkit.AddSSDBMember(stored, "z", "m"+score, score, indexed)
	}
	testkit.AddSSDBMember(stored, "stale", "m", "5", 4)
	testkit.AddSSDBMember(stored, format.ExpirySet, "forever", "9223372036854775807", 1<<63-1)
	testkit.AddSSDBMember(stored, format.ExpirySet, "seconds", "4000000000000.5", 4000000000000)
	testkit.SSDBQueue{Items: []string{"popped", "", "c", "d"}, Front: 2, Back: 3, Size: 2}.AddTo(stored, "q")
	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{Dir: testkit.SSDBFolder(t, stored)})
	r := newHarness(t, Upstream{Addr: ssdb.Addr})
	r.do("set a 1")
	if s := r.start().firstVerdict(); s.State != Sync {
		t.Fatalf("got %+v", s)
	}
	got := testkit.EngineContents(t, r.eng)
	want := testkit.ServedContents(t, r.client())
	for member, score := range got.ZSets["z"] {
		got.ZSets["z"][member] = fmt.Sprint(leadingInteger(score))
	}
	// SSDB's lists and its index hide or misstate these rows, but it answers for each by name.
	c := r.client()
	want.Keys[""] = testkit.MustDo(t, c, "get", "")[0]
	want.Hashes["g"] = map[string]string{"f": testkit.MustDo(t, c, "hget", "g", "f")[0]}
	want.ZSets["stale"] = map[string]string{"m": testkit.MustDo(t, c, "zget", "stale", "m")[0]}
	if diff := got.Diff(want); diff != "" {
		t.Fatal(diff)
	}

	// zfix makes rows of the stale index, and logs none of them.
	r.do("zfix stale")
	r.reaches(OutOfSync, `"stale"`)
}

func TestKeyThatIsTooLongIsNamed(t *testing.T) {
	long := strings.Repeat("x", binlog.MaxName+1)
	f := startFakeSSDBWith(t, "set a 1", "set "+long+" v", "set z 1")
	r := startFollowing(t, f.addr)
	r.wantFlaw("xxxx")
	r.awaitKey("z", "1")
	r.do("del " + long)
	r.inSync()
}

func TestKeyThatIsTooLongIsFoundAfterABreak(t *testing.T) {
	f := startFakeSSDBWith(t, "set a 1")
	r := startFollowing(t, f.addr)
	r.inSync()
	r.stop()
	f.with(func() { f.unlogged("set " + strings.Repeat("x", binlog.MaxName+1) + " v") })
	r.start()
	r.wantFlaw("xxxx")
}

// SSDB takes the empty name for a queue, but leaves it out of qlist.
func TestQueueWithTheEmptyNameIsChecked(t *testing.T) {
	f := startFakeSSDBWith(t, "set a 1")
	f.with(func() { f.do([]string{"qpush_back", "", "a", "b", "c"}) })
	f.onceAt("ka", func() { f.do([]string{"qpop_front", ""}) })
	r := startFollowing(t, f.addr)
	r.reaches(Sync, "")
	f.with(func() {
		f.noLog = true
		f.do([]string{"qpop_back", ""})
	})
	if report, err := r.Verify(r.ctx, Observer{}); err != nil || report.Different != 1 {
		t.Fatalf("verify: %+v, %v", report, err)
	}
}
