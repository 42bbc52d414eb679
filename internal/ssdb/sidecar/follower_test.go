package sidecar

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func startFakeSSDBWith(t *testing.T, lines ...string) *fakeSSDB {
	t.Parallel()
	ssdb := startFakeSSDB(t)
	ssdb.withLock(func() { ssdb.run(splitRequests(lines...)...) })
	return ssdb
}

const zsetDeadline = "zset " + format.ExpirySet

func TestRecordedStream(t *testing.T) {
	ssdb := startFakeSSDBWith(t)
	recording, err := os.ReadFile("testdata/sync140.bin")
	if err != nil {
		t.Fatal(err)
	}
	want := testkit.RecordedContents(t, "testdata/sync140.json")

	// By itself, with nothing to check against, the stream gives the contents.
	bare := newHarness(t, Upstream{})
	a, _ := loadApplier(bare.eng, slog.New(slog.DiscardHandler))
	for in := protocol.NewReader(bytes.NewReader(recording), protocol.Limits{Arg: 1 << 20, Args: 2, Request: 1 << 20}); ; {
		packet, err := in.Read()
		if err != nil {
			break
		}
		record, err := format.ParseRecord(packet.Args)
		if err == nil {
			_, err = bare.eng.Write(func(tx *engine.Tx) error {
				_, err := a.apply(tx, []format.Record{record})
				return err
			})
		}
		a.needsRepair = !a.Copied
		if err != nil {
			t.Fatal(err)
		}
	}
	if diff := testkit.EngineContents(t, bare.eng).Diff(want); diff != "" || len(a.probes) > 0 {
		t.Fatal(diff, a.probes)
	}

	ssdb.withLock(func() {
		ssdb.load(want)
		ssdb.recording = recording
		ssdb.maxSeq = a.Seq
	})
	startFollowing(t, ssdb.addr).requireInSync()
}

// Each case acts when COPY has just sent a key, and again once all is in SYNC.
func TestWritesThatSSDBMishandlesDuringCopy(t *testing.T) {
	const end = "s\x01z\x01m"
	second := func(name string) string { return storedItemKey(name, format.FirstIndex+1) }
	for name, c := range map[string]struct {
		at            string
		during, after []string
		copies        uint64
	}{
		"pops of a copied queue are dropped":  {at: end, during: []string{"qpop_front zz", "qpop_back zz"}, after: []string{"qset zz 0 X", "qpop_front zz"}},
		"pops of an uncopied queue are sent":  {at: "ka", during: []string{"qpop_front aa", "qpop_back aa"}, after: []string{"qpop_back aa"}},
		"both ends move in mid queue":         {at: second("aa"), during: []string{"qpush_front aa y z", "qpop_back aa", "qpush_back aa w"}, after: []string{"qset aa 1 X"}},
		"a queue runs empty and starts again": {at: second("zz"), during: append(slices.Repeat([]string{"qpop_back zz"}, 4), "qpush_front zz p q r"), after: []string{"qpop_back zz"}},
		"a queue runs empty":                  {at: end, during: slices.Repeat([]string{"qpop_front zz"}, 4), after: []string{"qpush_back zz n"}},
		"like items, then a push":             {at: end, during: []string{"qpop_front xx"}, after: []string{"qpush_back xx y", "qpop_front xx"}},
		"like items, then a qset":             {at: end, during: []string{"qpop_front xx"}, after: []string{"qset xx 0 y"}, copies: 1},
		"the log loses changes to copied rows": {
			at: "s\x01y\x01m",
			during: []string{
				"set a new", "del b", "set c 3", "hdel h f", "hset g f 1", "zset y m 9", "zset y l 1", "qset aa 1 X", "qpush_back zz e", "qpush_back fresh 1",
				"clear_binlog", "zset z n 1",
			},
			after: []string{"qpop_front aa"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			ssdb := startFakeSSDBWith(t, "set a 1", "set b 2", "hset h f v", "zset y m 1", "zset z m 1", "qpush_back aa a b c d", "qpush_back zz a b c d", "qpush_back xx x x x")
			ssdb.afterCopying(c.at, func() { ssdb.run(splitRequests(c.during...)...) })
			h := startFollowing(t, ssdb.addr)
			h.waitForState(Sync, "")
			h.requireInSync()
			h.do(c.after...)
			h.requireInSync()
			h.requireOutOfSyncCount(c.copies)
		})
	}
}

// TestRandomWrites puts seeded writes between any two steps of the master: the
// rows of COPY, and the reads of the check. It also drops connections.
func TestRandomWrites(t *testing.T) {
	for seed := range map[bool]int{false: 9, true: 3}[testing.Short()] {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			ssdb := startFakeSSDBWith(t)
			rng := rand.New(rand.NewPCG(uint64(seed), 0))
			size := 20 << (seed % 9)
			h := newHarness(t, Upstream{Addr: ssdb.addr})
			testkit.Fill(t, h.client(), size)
			write := func() {
				for range rng.IntN(2 + seed%4) {
					ssdb.do(testkit.RandomWrite(rng, size))
				}
			}
			cutAt := rng.IntN(2 * size)
			ssdb.withLock(func() {
				ssdb.onRequest = func([]string) {
					if ssdb.lateMaxSeq = rng.IntN(8) == 0; !ssdb.lateMaxSeq {
						write()
					}
				}
				ssdb.onCopy = func(string) {
					cutAt--
					if rng.IntN(4) == 0 {
						write()
					}
					if cutAt == 0 {
						ssdb.closeConnections()
					}
				}
			})
			h.start().waitForState(Sync, "")
			h.stop()
			h.start().waitForState(Sync, "")
			if report, err := h.Verify(h.ctx, Observer{}); err != nil || report.Different != 0 || report.Rows < int64(size) {
				t.Fatalf("verify under load: %+v, %v", report, err)
			}
			ssdb.withLock(func() {
				ssdb.onRequest = nil
				ssdb.lateMaxSeq = false
			})
			h.requireInSync()
			h.requireOutOfSyncCount(0)
		})
	}
}

func TestOutOfSyncCopiesAgainAndPublishesOnlyWhatChanged(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "multi_set same 1 gone 2 other 3 lasting 4", "hset h f v", "qpush_back q a b c", "zset z m 1",
		zsetDeadline+" same 4000000000000", zsetDeadline+" lasting 4000000000000")
	h := startFollowing(t, ssdb.addr)
	h.requireInSync()
	h.stop()
	before := h.eng.State().Position
	h.do("del gone", "set other 4", "zdel z m", "qpop_front q", "zdel "+format.ExpirySet+" lasting", "clear_binlog", "hset h g w")
	h.start().requireInSync()
	h.requireOutOfSyncCount(1)
	want := []string{"hset g", "del gone", "set other", "qpop_front q", "zdel m", "persist lasting"}
	if got := h.changesSince(before); !slices.Equal(got, want) {
		t.Fatalf("published %q, want %q", got, want)
	}
}

func TestClearedLogWithNoLaterWrite(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "set a 1")
	h := startFollowing(t, ssdb.addr)
	h.requireInSync()
	ssdb.withLock(func() { ssdb.run(splitRequests("set a 2", "clear_binlog")...) })
	h.waitFor("a second COPY", func(s Status) bool { return s.OutOfSync == 1 })
	h.requireInSync()
}

func TestDeadlines(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "multi_set past 1 old 2 kept 3", zsetDeadline+" past 1600000000000", zsetDeadline+" old 1999999999", zsetDeadline+" kept 4000000000000")
	h := startFollowing(t, ssdb.addr)
	h.waitForState(Sync, "")
	if got := testkit.EngineContents(t, h.eng).Deadlines["old"]; got != 1999999999000 {
		t.Fatalf("a deadline in seconds became %d", got)
	}
	// A key that has expired here may yet be renewed there. A deadline outlives
	// its key in SSDB, and may come before it.
	h.do("del old", "zdel "+format.ExpirySet+" old", "set old 5", zsetDeadline+" past 4000000000001", "del kept", zsetDeadline+" early 4000000000002")
	seq := ssdb.currentSeq()
	h.waitFor("those writes", func(s Status) bool { return s.Seq == seq })
	h.stop()
	h.start().do("set kept 4", "set early 5")
	h.requireInSync()
}

func (ssdb *fakeSSDB) currentSeq() (seq uint64) {
	ssdb.withLock(func() { seq = ssdb.maxSeq })
	return seq
}

func TestRestoredMaster(t *testing.T) {
	for name, c := range map[string]struct {
		key    string
		buried int
	}{
		"among the first rows": {"a", recentChanges},
		"among the newest":     {"z", 0},
		"beyond any sample":    {"z", recentChanges},
	} {
		key := c.key
		t.Run(name, func(t *testing.T) {
			ssdb := startFakeSSDBWith(t)
			h := newHarness(t, Upstream{Addr: ssdb.addr})
			testkit.Fill(t, h.client(), stepRows+extraPageRows)
			var backup *fakeData
			ssdb.withLock(func() { backup = ssdb.clone() })
			bury := func() {
				for i := range c.buried {
					ssdb.do([]string{"set", fmt.Sprint("later", i), "v"})
				}
			}
			h.start().waitForState(Sync, "")
			h.do("set " + key + " lost")
			ssdb.withLock(bury)
			h.requireInSync()
			ssdb.withLock(func() {
				ssdb.fakeData = backup
				bury()
				ssdb.run(splitRequests("set key0000001 x", "set key0000002 y")...)
				ssdb.rows["kkey0000001"] = fmt.Sprintf("%0100d", 1)
				ssdb.closeConnections()
			})
			h.waitForState(Disconnected, "")
			h.waitForState(OutOfSync, "")
			report, err := h.Verify(h.ctx, Observer{})
			if err != nil || report.Different != 1 || string(report.First.Key.Field()) != key {
				t.Fatalf("verify: %+v, %v", report, err)
			}
			h.stop()
			h.start().waitForState(OutOfSync, "ssdbjet resync")
			if err := h.Promote(h.ctx, false); err == nil {
				t.Fatal("promoted a copy that is known to be wrong")
			}
			before := h.eng.State().Position
			if err := h.Resync(false); err != nil {
				t.Fatal(err)
			}
			h.requireInSync()
			if got := h.changesSince(before); !slices.Equal(got, []string{"del " + key}) {
				t.Fatalf("resync published %q", got)
			}
		})
	}
}

func TestVerifyFindsEveryKindOfDifference(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "multi_set a 1 b 2 c 3", "hset h f v", "zset z m 1", "qpush_back q a b c", "qpush_back r a b", zsetDeadline+" c 4000000000000")
	h := startFollowing(t, ssdb.addr)
	h.requireInSync()
	ssdb.withLock(func() {
		ssdb.noLog = true
		ssdb.run(splitRequests("set a 9", "set new 1", "hdel h f", "hset g f v", "zset z m 2", "zset y m 1", "qset q 1 X", "qpop_back r", "qpush_back s a",
			zsetDeadline+" b 4000000000000", "zdel "+format.ExpirySet+" c")...)
	})
	before := h.eng.State().Position
	if report, err := h.Verify(h.ctx, Observer{}); err != nil || report.Different != 11 || h.Status().State != OutOfSync || h.eng.State().Position != before {
		t.Fatalf("verify: %+v, %v", report, err)
	}
	if err := h.Resync(false); err != nil {
		t.Fatal(err)
	}
	h.requireInSync()
}

func TestRefusalsNameTheCause(t *testing.T) {
	ssdb := startFakeSSDBWith(t)
	ssdb.withLock(func() {
		ssdb.password = "right"
		ssdb.noLog = true
		ssdb.do([]string{"set", "a", "1"})
	})
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	for want, upstream := range map[string]Upstream{
		"needs a password":     {Addr: ssdb.addr},
		"refuses the password": {ssdb.addr, "wrong"},
		"`binlog: no`":         {ssdb.addr, "right"},
		"is not an SSDB":       {Addr: web.Listener.Addr().String()},
	} {
		newHarness(t, upstream).start().waitForState(Disconnected, want)
	}
}

func TestEmptyMasterWithoutBinlogIsNoticedAtItsFirstWrite(t *testing.T) {
	ssdb := startFakeSSDBWith(t)
	ssdb.withLock(func() { ssdb.noLog = true })
	h := startFollowing(t, ssdb.addr)
	h.requireInSync()
	h.do("set a 1")
	h.waitForState(Disconnected, "`binlog: no`")
}

func TestLocalDataAreReplacedOnlyOnRequest(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "set theirs 1")
	h := newHarness(t, Upstream{Addr: ssdb.addr})
	if _, err := h.eng.Write(func(tx *engine.Tx) error {
		tx.Set(binlog.KVKey([]byte("ours")), nil)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	h.start()
	for _, reason := range []string{"did not come from SSDB", "came back empty"} {
		h.waitForState(OutOfSync, reason)
		if err := h.Resync(false); err == nil || len(testkit.EngineContents(t, h.eng).Keys) != 1 {
			t.Fatal("resync went ahead without --replace")
		}
		if err := h.Resync(true); err != nil {
			t.Fatal(err)
		}
		h.requireInSync()
		ssdb.withLock(func() {
			ssdb.fakeData = newFakeData()
			ssdb.closeConnections()
		})
	}
}

func TestPromote(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "set a 1")
	h := startFollowing(t, ssdb.addr)
	h.requireInSync()
	ssdb.withLock(func() { ssdb.onRequest = func([]string) { ssdb.do([]string{"qpush_back", "q", "x"}) } })
	if err := h.Promote(h.ctx, false); err == nil || !strings.Contains(err.Error(), "still takes writes") {
		t.Fatalf("promote under writes: %v", err)
	}
	ssdb.withLock(func() { ssdb.onRequest = nil })
	h.do("set last 1")
	if err := h.Promote(h.ctx, false); err != nil {
		t.Fatal(err)
	}
	if diff := testkit.EngineContents(t, h.eng).Diff(testkit.ServedContents(t, h.client())); diff != "" {
		t.Fatal(diff)
	}
	h.stop()
	again, _ := New(h.eng, h.upstream, h.log)
	again.Run(h.ctx)
	ssdb.withLock(func() {
		if h.ctx.Err() != nil || ssdb.attached != 1 {
			t.Fatalf("attached %d times", ssdb.attached)
		}
	})
}

func TestParseUpstream(t *testing.T) {
	for text, want := range map[string]Upstream{
		"ssdb://db:1": {Addr: "db:1"}, "db": {Addr: "db:8888"}, "ssdb://:p%2Fw@[::1]:2/": {"[::1]:2", "p/w"}, "ssdb://pw@db": {"db:8888", "pw"},
		"": {}, "redis://db:1": {}, "nats://db/main": {}, "ssdb://db:0": {}, "ssdb://:secret/x@db:1": {}, "ssdb://:secret@db:x": {},
	} {
		got, err := ParseUpstream(text)
		if got != want || (err != nil) != (want == Upstream{}) || strings.Contains(fmt.Sprintf("%v %#v %v", got, got, err), "secret") {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}
