package sidecar

import (
	"fmt"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// startWithRowsBeyondSample returns a follower in SYNC whose first rows do not reach "z".
func startWithRowsBeyondSample(t *testing.T) (*fakeSSDB, *harness) {
	f := startFakeSSDBWith(t, "qpush_back zz a")
	f.with(func() {
		for i := range stepRows + 2*extraPageRows {
			f.do([]string{"set", fmt.Sprintf("key%05d", i), "v"})
		}
		for i := range namesPerPage {
			f.do([]string{"qpush_back", fmt.Sprintf("q%05d", i), "v"})
		}
	})
	r := startFollowing(t, f.addr)
	r.reaches(Sync, "")
	// Push the rows of COPY out of the newest changes.
	f.with(func() {
		for i := range recentChanges {
			f.do([]string{"set", fmt.Sprintf("key%05d", i), "w"})
		}
	})
	r.inSync()
	return f, r
}

func TestWritesWhileTheLogWasOffAreCopied(t *testing.T) {
	f, r := startWithRowsBeyondSample(t)
	seq := f.Seq()
	f.with(func() {
		f.noLog = true
		f.maxSeq = 0
		f.run(splitRequests("set z unlogged")...)
		f.hangUp()
	})
	r.until("the refusal", func(s Status) bool { return s.OutOfSync == 1 })
	r.stop()
	f.with(func() {
		f.noLog = false
		f.maxSeq = seq
	})
	r.start().inSync()
	r.copiedAgain(1)
}

func TestPushThatDoesNotFitHasEveryRowCompared(t *testing.T) {
	f, r := startWithRowsBeyondSample(t)
	f.with(func() {
		f.noLog = true
		f.run(splitRequests("set z unlogged", "qpush_back zz b")...)
		f.noLog = false
		f.run(splitRequests("qpush_back zz c")...)
	})
	r.reaches(OutOfSync, `"z"`)
}

func TestLostPushIsSeenAmongTheNewestChanges(t *testing.T) {
	f, r := startWithRowsBeyondSample(t)
	var backup *fakeData
	f.with(func() { backup = f.clone() })
	r.do("qpush_back zz lost")
	r.inSync()
	f.with(func() {
		f.cutStream()
		f.fakeData = backup
		f.run(splitRequests("set key00000 w")...)
	})
	r.reaches(OutOfSync, `"zz"`)
}

func TestCopyOutlastsWritesToAnEmptiedMaster(t *testing.T) {
	f := startFakeSSDBWith(t, "multi_set a 1 b 2")
	r := startFollowing(t, f.addr)
	r.inSync()
	want := testkit.EngineContents(t, r.eng)
	f.with(func() {
		f.fakeData = newFakeData()
		f.hangUp()
	})
	r.reaches(OutOfSync, "came back empty")
	r.stop()
	r.do("set new 1")
	r.start().reaches(OutOfSync, "came back empty")
	if err := r.Promote(r.ctx, true); err != nil {
		t.Fatal(err)
	}
	if diff := testkit.EngineContents(t, r.eng).Diff(want); diff != "" {
		t.Fatal(diff)
	}
}
