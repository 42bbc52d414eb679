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

// These tests give SSDB data that are malformed, or that no copy can equal.

// firstOutcome returns the status once the first check has ended or failed.
func (h *harness) firstOutcome() (outcome Status) {
	h.t.Helper()
	h.waitFor("the end of the first check", func(s Status) bool {
		outcome = s
		checked := s.Complete && (s.State == Sync || s.State == OutOfSync)
		return checked || strings.Contains(s.Reason, "failed") || s.State == Disconnected
	})
	return outcome
}

// requireUncopyable fails unless the copy is complete, and is OUT_OF_SYNC for a reason
// that contains name.
func (h *harness) requireUncopyable(name string) {
	h.t.Helper()
	if s := h.firstOutcome(); !s.Complete || s.State != OutOfSync || !strings.Contains(s.Reason, name) {
		h.t.Fatalf("got %+v", s)
	}
}

// awaitKey waits until a plain key has the given value in the copy.
func (h *harness) awaitKey(key, want string) {
	h.t.Helper()
	testkit.Eventually(h.t, func() string {
		got := testkit.EngineContents(h.t, h.eng).Keys[key]
		return testkit.Unless(got == want, "%s is %q", key, got)
	})
}

func TestQueueWithAGapIsNamedAndBlocksNothingElse(t *testing.T) {
	const size, gap = 3 * itemsPerPage, 2*itemsPerPage + 5
	ssdb := startFakeSSDBWith(t, "set a 1", "qpush_back good a b c")
	ssdb.withLock(func() {
		for i := range size {
			ssdb.do([]string{"qpush_back", "bad", fmt.Sprint(i)})
		}
		ssdb.run("qpop_front bad")
		delete(ssdb.rows, storedItemKey("bad", format.FirstIndex+gap))
		// Clients keep pushing to the queue, although none can pop past the gap.
		ssdb.onRequest = func([]string) { ssdb.do([]string{"qpush_back", "bad", "more"}) }
	})
	h := startFollowing(t, ssdb.addr)
	h.requireUncopyable(`queue "bad"`)

	ssdb.withLock(func() { ssdb.onRequest = nil })
	h.do("qpop_front good", "qpop_front bad", "set a 2")
	h.awaitKey("a", "2")
	queues := testkit.EngineContents(t, h.eng).Queues
	badIsFollowed := queues["bad"][0] == "2" && slices.Contains(queues["bad"], fmt.Sprint(size-1))
	if !slices.Equal(queues["good"], []string{"b", "c"}) || !badIsFollowed {
		t.Fatalf("the queues begin with %.3q and %q", queues["good"], queues["bad"][0])
	}

	if err := h.Catchup(h.ctx); err == nil || !strings.Contains(err.Error(), `"bad"`) {
		t.Fatalf("catchup: %v", err)
	}
	if report, err := h.Verify(h.ctx, Observer{}); err != nil || report.Different != 1 {
		t.Fatalf("verify: %+v, %v", report, err)
	}
	h.stop()
	h.start().requireUncopyable(`queue "bad"`)

	// Fill the gap. Two items have been popped, so its offset is lower by two.
	h.do(fmt.Sprint("qset bad ", gap-2, " filled"))
	h.requireInSync()
}

func TestPromoteDrainsAndNamesABrokenQueue(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "qpush_back bad a b c")
	ssdb.withLock(func() { delete(ssdb.rows, storedItemKey("bad", format.FirstIndex+1)) })
	h := startFollowing(t, ssdb.addr)
	h.requireUncopyable(`queue "bad"`)

	h.do("set last 1")
	if err := h.Promote(h.ctx, false); err != nil {
		t.Fatal(err)
	}
	got := testkit.EngineContents(t, h.eng)
	warnings := h.PromotionWarnings()
	hasAllRows := got.Keys["last"] == "1" && slices.Equal(got.Queues["bad"], []string{"a", "c"})
	if !hasAllRows || !strings.Contains(warnings, `"bad"`) {
		t.Fatalf("got %+v, and the warnings %q", got, warnings)
	}
}

// Each case starts SSDB on a folder with a queue that contradicts itself, and then
// repairs the queue with the commands that the manual gives.
func TestRealSSDBWithABrokenQueue(t *testing.T) {
	for name, c := range map[string]struct {
		queue  testkit.SSDBQueue
		repair []string
	}{
		"a gap": {
			queue:  testkit.SSDBQueue{Items: []string{"a", "", "c"}, Back: 2, Size: 3},
			repair: []string{"qset bad 1 b", "qfix bad"},
		},
		"a gap after qfix": {
			queue:  testkit.SSDBQueue{Items: []string{"a", "", "c"}, Back: 2, Size: 2},
			repair: []string{"qclear bad", "qfix bad", "qclear bad"},
		},
		"no front item": {
			queue:  testkit.SSDBQueue{Items: []string{"", "b", "c"}, Back: 2, Size: 3},
			repair: []string{"qfix bad"},
		},
		"too small a size": {
			queue:  testkit.SSDBQueue{Items: []string{"a", "b", "c"}, Back: 2, Size: 2},
			repair: []string{"qfix bad"},
		},
		"too large a size": {
			queue:  testkit.SSDBQueue{Items: []string{"a", "b", "c"}, Back: 2, Size: 9},
			repair: []string{"qfix bad"},
		},
		"a stale back pointer": {
			queue:  testkit.SSDBQueue{Items: []string{"a", "b", "c"}, Back: 1, Size: 3},
			repair: []string{"qfix bad"},
		},
		"a size without rows": {
			queue:  testkit.SSDBQueue{Back: 2, Size: 3},
			repair: []string{"qfix bad"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stored := map[string]string{}
			c.queue.AddTo(stored, "bad")
			ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{Dir: testkit.SSDBFolder(t, stored)})
			h := newHarness(t, Upstream{Addr: ssdb.Addr})
			h.do("set a 1")
			h.start().requireUncopyable(`queue "bad"`)
			h.do(c.repair...)
			h.requireInSync()
		})
	}
}

// nonIntegerScores maps text that old versions of SSDB stored as a score to the
// integer that SSDB sorts it by.
var nonIntegerScores = map[string]int64{
	"2.5": 2, "-2.5": -2, "1e3": 1, "abc": 0, "": 0, " 7": 7, "+7": 7, "007": 7, "99999999999999999999": 1<<63 - 1,
}

func TestNonIntegerScoresAreReadAsSSDBReadsThem(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "zset z copied 2.5", "set k v", zsetDeadline+" k 4000000000000.5")
	h := startFollowing(t, ssdb.addr)
	if s := h.firstOutcome(); s.State != Sync {
		t.Fatalf("got %+v", s)
	}
	h.do("zset z streamed 3x", "set k w")
	h.awaitKey("k", "w")
	got := testkit.EngineContents(t, h.eng)
	wantScores := map[string]string{"copied": "2", "streamed": "3"}
	if !maps.Equal(got.ZSets["z"], wantScores) || got.Deadlines["k"] != 4000000000000 {
		t.Fatalf("got %+v", got)
	}
}

func TestRealSSDBWithMalformedData(t *testing.T) {
	t.Parallel()
	stored := map[string]string{
		"k":                            "an empty key",
		"k" + strings.Repeat("x", 300): "a long key",
		"k\xff\xff":                    "the last key",
		"kforever":                     "v",
		"kseconds":                     "v",

		"h\x09cut": "no key of SSDB's",
		"s\x01":    "nor this",

		"h\x01h=f": "v",
		"Hh":       string(format.AppendNumber(nil, 5)),
		"h\x01g=f": "a hash without a size",

		string(format.AppendScoreKey(nil, []byte("stale"), []byte("gone"), 1)): "",
	}
	for score, indexed := range nonIntegerScores {
		testkit.AddSSDBMember(stored, "z", "m"+score, score, indexed)
	}
	testkit.AddSSDBMember(stored, "stale", "m", "5", 4)
	testkit.AddSSDBMember(stored, format.ExpirySet, "forever", "9223372036854775807", 1<<63-1)
	testkit.AddSSDBMember(stored, format.ExpirySet, "seconds", "4000000000000.5", 4000000000000)
	testkit.SSDBQueue{Items: []string{"popped", "", "c", "d"}, Front: 2, Back: 3, Size: 2}.AddTo(stored, "q")

	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{Dir: testkit.SSDBFolder(t, stored)})
	h := newHarness(t, Upstream{Addr: ssdb.Addr})
	h.do("set a 1")
	if s := h.start().firstOutcome(); s.State != Sync {
		t.Fatalf("got %+v", s)
	}

	got := testkit.EngineContents(t, h.eng)
	want := testkit.ServedContents(t, h.client())
	for member, score := range got.ZSets["z"] {
		got.ZSets["z"][member] = fmt.Sprint(leadingInteger(score))
	}
	// SSDB's listings and its score index omit or misstate these rows, so read each by name.
	c := h.client()
	want.Keys[""] = testkit.MustDo(t, c, "get", "")[0]
	want.Hashes["g"] = map[string]string{"f": testkit.MustDo(t, c, "hget", "g", "f")[0]}
	want.ZSets["stale"] = map[string]string{"m": testkit.MustDo(t, c, "zget", "stale", "m")[0]}
	if diff := got.Diff(want); diff != "" {
		t.Fatal(diff)
	}

	// zfix turns the stale entries of the score index into members, and logs none of them.
	h.do("zfix stale")
	h.waitForState(OutOfSync, `"stale"`)
}

func TestKeyThatIsTooLongIsNamed(t *testing.T) {
	long := strings.Repeat("x", binlog.MaxName+1)
	ssdb := startFakeSSDBWith(t, "set a 1", "set "+long+" v", "set z 1")
	h := startFollowing(t, ssdb.addr)
	h.requireUncopyable("xxxx")
	h.awaitKey("z", "1")
	h.do("del " + long)
	h.requireInSync()
}

func TestKeyThatIsTooLongIsFoundAfterARestart(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "set a 1")
	h := startFollowing(t, ssdb.addr)
	h.requireInSync()
	h.stop()
	ssdb.withLock(func() { ssdb.runUnlogged("set " + strings.Repeat("x", binlog.MaxName+1) + " v") })
	h.start()
	h.requireUncopyable("xxxx")
}

// A key that is too long has no position among our keys, so it must not move the sweep.
func TestKeyThatIsTooLongDoesNotDisturbACopy(t *testing.T) {
	for name, length := range map[string]int{"just too long": binlog.MaxName + 1, "far too long": 2 * binlog.MaxName} {
		t.Run(name, func(t *testing.T) {
			ssdb := startFakeSSDBWith(t, "set a 1", "set "+strings.Repeat("x", length)+" v", "set z 1", "qpush_back q a")
			h := startFollowing(t, ssdb.addr)
			h.requireUncopyable("xxxx")

			before := h.eng.State().Position
			if err := h.Resync(false); err != nil {
				t.Fatal(err)
			}
			h.waitForState(OutOfSync, "xxxx")
			if changes := h.changesSince(before); len(changes) > 0 {
				t.Fatalf("a COPY of the same rows published %q", changes)
			}
		})
	}
}
