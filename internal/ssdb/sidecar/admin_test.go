package sidecar

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests cover an operator's verify, catchup and promote.

func TestVerifyFindsEveryKindOfDifference(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "multi_set a 1 b 2 c 3", "hset h f v", "zset z m 1",
		"qpush_back q a b c", "qpush_back r a b", zsetDeadline+" c 4000000000000")
	h := startFollowing(t, ssdb.addr)
	h.requireInSync()
	ssdb.withLock(func() {
		ssdb.noLog = true
		ssdb.run("set a 9", "set new 1", "hdel h f", "hset g f v", "zset z m 2", "zset y m 1",
			"qset q 1 X", "qpop_back r", "qpush_back s a",
			zsetDeadline+" b 4000000000000", "zdel "+format.ExpirySet+" c")
	})

	before := h.eng.State().Position
	report, err := h.Verify(h.ctx, Observer{})
	if err != nil || report.Different != 11 || h.Status().State != OutOfSync || h.eng.State().Position != before {
		t.Fatalf("verify: %+v, %v", report, err)
	}

	if err := h.Resync(false); err != nil {
		t.Fatal(err)
	}
	h.requireInSync()
}

// SSDB accepts a queue with the empty name, but leaves it out of qlist.
func TestQueueWithTheEmptyNameIsChecked(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "set a 1")
	ssdb.withLock(func() { ssdb.do([]string{"qpush_back", "", "a", "b", "c"}) })
	ssdb.afterCopying("ka", func() { ssdb.do([]string{"qpop_front", ""}) })
	h := startFollowing(t, ssdb.addr)
	h.waitForState(Sync, "")
	ssdb.withLock(func() {
		ssdb.noLog = true
		ssdb.do([]string{"qpop_back", ""})
	})
	if report, err := h.Verify(h.ctx, Observer{}); err != nil || report.Different != 1 {
		t.Fatalf("verify: %+v, %v", report, err)
	}
}

func TestCatchupNeedsAnAnswerFromTheFollowedSSDB(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "set a 1")
	h := startFollowing(t, ssdb.addr)
	h.requireInSync()

	// The old connections fall silent, and new ones reach a restored SSDB.
	ssdb.withLock(func() {
		ssdb.runUnlogged("set a restored")
		ssdb.silenceConnections()
	})
	ctx, cancel := context.WithTimeout(h.ctx, time.Second)
	defer cancel()
	if err := h.Catchup(ctx); err == nil {
		t.Fatal("caught up with an SSDB that the session does not reach")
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

	// A promoted store never follows again, so Run returns at once.
	h.stop()
	again, _ := New(h.eng, h.upstream, h.log)
	again.Run(h.ctx)
	ssdb.withLock(func() {
		if h.ctx.Err() != nil || ssdb.attached != 1 {
			t.Fatalf("attached %d times", ssdb.attached)
		}
	})
}
