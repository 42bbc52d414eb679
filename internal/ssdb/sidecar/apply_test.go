package sidecar

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests check that the copy ends up right, whatever SSDB does during and after a COPY.

// The recording is what a real SSDB sent to a new slave: a COPY, and then every kind
// of change.
func TestRecordedStream(t *testing.T) {
	ssdb := startFakeSSDBWith(t)
	recording, err := os.ReadFile("testdata/sync140.bin")
	if err != nil {
		t.Fatal(err)
	}
	want := testkit.RecordedContents(t, "testdata/sync140.json")

	// The stream alone, with no check, must give the right contents.
	bare := newHarness(t, Upstream{})
	a := applyRecording(t, bare.eng, recording)
	if diff := testkit.EngineContents(t, bare.eng).Diff(want); diff != "" || len(a.probes) > 0 {
		t.Fatal(diff, a.probes)
	}

	// So must a Follower, which also checks its copy.
	ssdb.withLock(func() {
		ssdb.load(want)
		ssdb.recording = recording
		ssdb.maxSeq = a.Seq
	})
	startFollowing(t, ssdb.addr).requireInSync()
}

// applyRecording applies a recorded stream to an engine, and returns the applier.
func applyRecording(t *testing.T, eng *engine.Engine, recording []byte) *applier {
	a, _ := loadApplier(eng, slog.New(slog.DiscardHandler))
	in := protocol.NewReader(bytes.NewReader(recording), protocol.Limits{Arg: 1 << 20, Args: 2, Request: 1 << 20})
	for {
		packet, err := in.Read()
		if err != nil {
			return a
		}
		record, err := format.ParseRecord(packet.Args)
		if err != nil {
			t.Fatal(err)
		}

		_, err = eng.Write(func(tx *engine.Tx) error {
			_, err := a.apply(tx, []format.Record{record})
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		// No check runs here, so allow pops as soon as the COPY has ended.
		a.needsRepair = !a.Copied
	}
}

// Each case makes some writes right after the COPY has sent a certain key, and some
// more once the sidecar is in SYNC. The copy must be right at both points.
func TestWritesThatSSDBMishandlesDuringCopy(t *testing.T) {
	const lastKey = "s\x01z\x01m"
	secondItem := func(name string) string { return storedItemKey(name, format.FirstIndex+1) }
	for name, c := range map[string]struct {
		at            string
		during, after []string
		extraCopies   uint64
	}{
		"pops of a copied queue are dropped": {
			at:     lastKey,
			during: []string{"qpop_front zz", "qpop_back zz"},
			after:  []string{"qset zz 0 X", "qpop_front zz"},
		},
		"pops of an uncopied queue are sent": {
			at:     "ka",
			during: []string{"qpop_front aa", "qpop_back aa"},
			after:  []string{"qpop_back aa"},
		},
		"both ends move while the queue is half copied": {
			at:     secondItem("aa"),
			during: []string{"qpush_front aa y z", "qpop_back aa", "qpush_back aa w"},
			after:  []string{"qset aa 1 X"},
		},
		"a queue runs empty and starts again": {
			at:     secondItem("zz"),
			during: append(slices.Repeat([]string{"qpop_back zz"}, 4), "qpush_front zz p q r"),
			after:  []string{"qpop_back zz"},
		},
		"a queue runs empty": {
			at:     lastKey,
			during: slices.Repeat([]string{"qpop_front zz"}, 4),
			after:  []string{"qpush_back zz n"},
		},
		"identical items, then a push": {
			at:     lastKey,
			during: []string{"qpop_front xx"},
			after:  []string{"qpush_back xx y", "qpop_front xx"},
		},
		"identical items, then a qset": {
			at:          lastKey,
			during:      []string{"qpop_front xx"},
			after:       []string{"qset xx 0 y"},
			extraCopies: 1,
		},
		"the log loses changes to copied rows": {
			at: "s\x01y\x01m",
			during: []string{
				"set a new", "del b", "set c 3", "hdel h f", "hset g f 1", "zset y m 9", "zset y l 1",
				"qset aa 1 X", "qpush_back zz e", "qpush_back fresh 1",
				"clear_binlog", "zset z n 1",
			},
			after: []string{"qpop_front aa"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			ssdb := startFakeSSDBWith(t, "set a 1", "set b 2", "hset h f v", "zset y m 1", "zset z m 1",
				"qpush_back aa a b c d", "qpush_back zz a b c d", "qpush_back xx x x x")
			ssdb.afterCopying(c.at, func() { ssdb.run(c.during...) })

			h := startFollowing(t, ssdb.addr)
			h.waitForState(Sync, "")
			h.requireInSync()
			h.do(c.after...)
			h.requireInSync()
			h.requireOutOfSyncCount(c.extraCopies)
		})
	}
}

// TestRandomWrites makes seeded writes between any two steps of SSDB: between the rows
// of a COPY, and between the reads of a check. It also drops the connections once.
func TestRandomWrites(t *testing.T) {
	seeds := 9
	if testing.Short() {
		seeds = 3
	}
	for seed := range seeds {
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
			rowsUntilDisconnect := rng.IntN(2 * size)
			ssdb.withLock(func() {
				ssdb.onRequest = func([]string) {
					ssdb.lateMaxSeq = rng.IntN(8) == 0
					if !ssdb.lateMaxSeq {
						write()
					}
				}
				ssdb.onCopy = func(string) {
					rowsUntilDisconnect--
					if rng.IntN(4) == 0 {
						write()
					}
					if rowsUntilDisconnect == 0 {
						ssdb.closeConnections()
					}
				}
			})

			h.start().waitForState(Sync, "")
			h.stop()
			h.start().waitForState(Sync, "")
			report, err := h.Verify(h.ctx, Observer{})
			if err != nil || report.Different != 0 || report.Rows < int64(size) {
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
	ssdb := startFakeSSDBWith(t, "multi_set same 1 gone 2 other 3 lasting 4",
		"hset h f v", "qpush_back q a b c", "zset z m 1",
		zsetDeadline+" same 4000000000000", zsetDeadline+" lasting 4000000000000")
	h := startFollowing(t, ssdb.addr)
	h.requireInSync()
	h.stop()

	before := h.eng.State().Position
	h.do("del gone", "set other 4", "zdel z m", "qpop_front q", "zdel "+format.ExpirySet+" lasting",
		"clear_binlog", "hset h g w")
	h.start().requireInSync()
	h.requireOutOfSyncCount(1)

	want := []string{"hset g", "del gone", "set other", "qpop_front q", "zdel m", "persist lasting"}
	if got := h.changesSince(before); !slices.Equal(got, want) {
		t.Fatalf("published %q, want %q", got, want)
	}
}

// SSDB reports a gap in its log only at its next write, so here the sidecar must
// notice it alone.
func TestClearedLogWithNoLaterWrite(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "set a 1")
	h := startFollowing(t, ssdb.addr)
	h.requireInSync()
	ssdb.withLock(func() { ssdb.run("set a 2", "clear_binlog") })
	h.waitFor("a second COPY", func(s Status) bool { return s.OutOfSyncCount == 1 })
	h.requireInSync()
}

func TestDeadlines(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "multi_set past 1 old 2 kept 3",
		zsetDeadline+" past 1600000000000", zsetDeadline+" old 1999999999", zsetDeadline+" kept 4000000000000")
	h := startFollowing(t, ssdb.addr)
	h.waitForState(Sync, "")
	if got := testkit.EngineContents(t, h.eng).Deadlines["old"]; got != 1999999999000 {
		t.Fatalf("a deadline in seconds became %d", got)
	}

	// SSDB may extend a deadline that has already passed here ("past"). A deadline also
	// outlives its key ("kept"), and may arrive before it ("early").
	h.do("del old", "zdel "+format.ExpirySet+" old", "set old 5",
		zsetDeadline+" past 4000000000001", "del kept", zsetDeadline+" early 4000000000002")
	seq := ssdb.currentSeq()
	h.waitFor("those writes", func(s Status) bool { return s.Seq == seq })

	// The deadlines without a key must survive a restart.
	h.stop()
	h.start().do("set kept 4", "set early 5")
	h.requireInSync()
}
