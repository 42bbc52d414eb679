package sidecar

import (
	"fmt"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// startWithRowsBeyondSample returns a follower in SYNC whose first rows do not reach "z".
func startWithRowsBeyondSample(t *testing.T) (*fakeSSDB, *harness) {
	ssdb := startFakeSSDBWith(t, "qpush_back zz a")
	ssdb.withLock(func() {
		for i := range stepRows + 2*extraPageRows {
			ssdb.do([]string{"set", fmt.Sprintf("key%05d", i), "v"})
		}
		for i := range namesPerPage {
			ssdb.do([]string{"qpush_back", fmt.Sprintf("q%05d", i), "v"})
		}
	})
	h := startFollowing(t, ssdb.addr)
	h.waitForState(Sync, "")
	// Push the rows of COPY out of the newest changes.
	ssdb.withLock(func() {
		for i := range recentChanges {
			ssdb.do([]string{"set", fmt.Sprintf("key%05d", i), "w"})
		}
	})
	h.requireInSync()
	return ssdb, h
}

func TestWritesWhileTheLogWasOffAreCopied(t *testing.T) {
	ssdb, h := startWithRowsBeyondSample(t)
	seq := ssdb.currentSeq()
	ssdb.withLock(func() {
		ssdb.noLog = true
		ssdb.maxSeq = 0
		ssdb.run(splitRequests("set z unlogged")...)
		ssdb.closeConnections()
	})
	h.waitFor("the refusal", func(s Status) bool { return s.OutOfSync == 1 })
	h.stop()
	ssdb.withLock(func() {
		ssdb.noLog = false
		ssdb.maxSeq = seq
	})
	h.start().requireInSync()
	h.requireOutOfSyncCount(1)
}

func TestImpossiblePushHasEveryRowCompared(t *testing.T) {
	ssdb, h := startWithRowsBeyondSample(t)
	ssdb.withLock(func() {
		ssdb.noLog = true
		ssdb.run(splitRequests("set z unlogged", "qpush_back zz b")...)
		ssdb.noLog = false
		ssdb.run(splitRequests("qpush_back zz c")...)
	})
	h.waitForState(OutOfSync, `"z"`)
}

func TestLostPushIsSeenAmongTheNewestChanges(t *testing.T) {
	ssdb, h := startWithRowsBeyondSample(t)
	var backup *fakeData
	ssdb.withLock(func() { backup = ssdb.clone() })
	h.do("qpush_back zz lost")
	h.requireInSync()
	ssdb.withLock(func() {
		ssdb.closeStream()
		ssdb.fakeData = backup
		ssdb.run(splitRequests("set key00000 w")...)
	})
	h.waitForState(OutOfSync, `"zz"`)
}

func TestCopyIsKeptWhenAnEmptiedMasterTakesWrites(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "multi_set a 1 b 2")
	h := startFollowing(t, ssdb.addr)
	h.requireInSync()
	want := testkit.EngineContents(t, h.eng)
	ssdb.withLock(func() {
		ssdb.fakeData = newFakeData()
		ssdb.closeConnections()
	})
	h.waitForState(OutOfSync, "came back empty")
	h.stop()
	h.do("set new 1")
	h.start().waitForState(OutOfSync, "came back empty")
	if err := h.Promote(h.ctx, true); err != nil {
		t.Fatal(err)
	}
	if diff := testkit.EngineContents(t, h.eng).Diff(want); diff != "" {
		t.Fatal(diff)
	}
}
