package sidecar

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests change SSDB's data in ways that its log does not show.

func TestWritesWhileTheLogWasOffAreCopied(t *testing.T) {
	ssdb, h := startWithRowsBeyondSample(t)

	seq := ssdb.currentSeq()
	ssdb.withLock(func() {
		ssdb.noLog = true
		ssdb.maxSeq = 0
		ssdb.run("set z unlogged")
		ssdb.closeConnections()
	})
	h.waitFor("the refusal", func(s Status) bool { return s.OutOfSyncCount == 1 })

	h.stop()
	ssdb.withLock(func() {
		ssdb.noLog = false
		ssdb.maxSeq = seq
	})
	h.start().requireInSync()
	h.requireOutOfSyncCount(1)
}

// The push of "c" skips an index, which proves that the log has missed something.
func TestImpossiblePushHasEveryRowCompared(t *testing.T) {
	ssdb, h := startWithRowsBeyondSample(t)
	ssdb.withLock(func() {
		ssdb.runUnlogged("set z unlogged", "qpush_back zz b")
		ssdb.run("qpush_back zz c")
	})
	h.waitForState(OutOfSync, `"z"`)
}

// SSDB loses a push without a restart, and another write takes its seq. Only a sample
// is compared, which must include the queue that changed last.
func TestLostPushIsSeenAmongTheNewestChanges(t *testing.T) {
	ssdb, h := startWithRowsBeyondSample(t)
	var backup *fakeData
	ssdb.withLock(func() { backup = ssdb.clone() })
	h.do("qpush_back zz lost")
	h.requireInSync()
	ssdb.withLock(func() {
		ssdb.closeStream()
		ssdb.fakeData = backup
		ssdb.run("set key00000 w")
	})
	h.waitForState(OutOfSync, `"zz"`)
}

// SSDB is restored from a backup that lacks one write, and then takes enough other
// writes to pass our seq. Its log shows no gap, so only a check can find the
// difference.
func TestRestoredMaster(t *testing.T) {
	for name, c := range map[string]struct {
		key string
		// laterWrites follow the lost write, and push it out of the newest changes.
		laterWrites int
	}{
		"among the first rows": {key: "a", laterWrites: recentChanges},
		"among the newest":     {key: "z", laterWrites: 0},
		"beyond any sample":    {key: "z", laterWrites: recentChanges},
	} {
		key := c.key
		t.Run(name, func(t *testing.T) {
			ssdb := startFakeSSDBWith(t)
			h := newHarness(t, Upstream{Addr: ssdb.addr})
			testkit.Fill(t, h.client(), stepRows+extraPageRows)
			var backup *fakeData
			ssdb.withLock(func() { backup = ssdb.clone() })
			writeLater := func() {
				for i := range c.laterWrites {
					ssdb.do([]string{"set", fmt.Sprint("later", i), "v"})
				}
			}

			h.start().waitForState(Sync, "")
			h.do("set " + key + " lost")
			ssdb.withLock(writeLater)
			h.requireInSync()

			ssdb.withLock(func() {
				ssdb.fakeData = backup
				writeLater()
				ssdb.run("set key0000001 x", "set key0000002 y")
				// Restore the value that Fill gave this key, so that only the lost write differs.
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
