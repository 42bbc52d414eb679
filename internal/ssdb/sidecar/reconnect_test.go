package sidecar

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests cover when SYNC ends, and how much is compared before it returns.

// nextOutcome waits until the sidecar has opened another stream, and returns its first
// status that is SYNC or OUT_OF_SYNC.
func (h *harness) nextOutcome(ssdb *fakeSSDB, attachedBefore int) (outcome Status) {
	h.t.Helper()
	testkit.Eventually(h.t, func() string {
		return testkit.Unless(ssdb.timesAttached() > attachedBefore, "the sidecar has not attached again")
	})
	h.waitFor("SYNC or OUT_OF_SYNC", func(s Status) bool {
		outcome = s
		return s.State == Sync || s.State == OutOfSync
	})
	return outcome
}

// Each case hides a change that neither the log nor a sample shows, so only a full
// check can find it.
func TestEveryRowIsComparedAfterAReconnect(t *testing.T) {
	for name, hide := range map[string]func(*fakeSSDB, *harness){
		"SSDB restarts while the sidecar is down": func(ssdb *fakeSSDB, h *harness) {
			h.stop()
			ssdb.withLock(func() { ssdb.runUnlogged("set z hidden") })
			h.start()
		},
		"SSDB restarts while the sidecar is disconnected": func(ssdb *fakeSSDB, _ *harness) {
			ssdb.withLock(func() {
				ssdb.runUnlogged("set z hidden")
				ssdb.closeConnections()
			})
		},
		"another SSDB takes the address while the old one lives": func(ssdb *fakeSSDB, _ *harness) {
			ssdb.withLock(func() {
				ssdb.runUnlogged("set z hidden")
				ssdb.calls = map[string]int{"get": 1000000}
				ssdb.closeStream()
			})
		},
		"flushdb runs while the stream is closed": func(ssdb *fakeSSDB, _ *harness) {
			ssdb.withLock(func() {
				ssdb.runUnlogged("set z hidden")
				ssdb.calls["flushdb"]++
				ssdb.closeStream()
			})
		},
		"zfix runs during a session": func(ssdb *fakeSSDB, _ *harness) {
			ssdb.withLock(func() {
				ssdb.runUnlogged("zset z hidden 1")
				ssdb.calls["zfix"]++
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			ssdb, h := startWithRowsBeyondSample(t)
			attached := ssdb.timesAttached()
			hide(ssdb, h)
			if s := h.nextOutcome(ssdb, attached); s.State != OutOfSync || !strings.Contains(s.Reason, `"z"`) {
				t.Fatalf("got %+v", s)
			}
		})
	}
}

// The second session ends during its full check. The third reaches the same process,
// but must not conclude that a sample is enough.
func TestInterruptedCheckIsRunAgain(t *testing.T) {
	ssdb, h := startWithRowsBeyondSample(t)
	attached := ssdb.timesAttached()
	ssdb.withLock(func() {
		ssdb.runUnlogged("set z hidden")
		ssdb.closeConnections()
		ssdb.onRequest = func(request []string) {
			if request[0] == "qlist" && ssdb.attached == attached+1 {
				ssdb.closeStream()
			}
		}
	})
	if s := h.nextOutcome(ssdb, attached+1); s.State != OutOfSync {
		t.Fatalf("got %+v", s)
	}
}

func TestReconnectToTheSameProcessComparesOnlyASample(t *testing.T) {
	ssdb, h := startWithRowsBeyondSample(t)
	for range 2 {
		attached := ssdb.timesAttached()
		pages := 0
		ssdb.withLock(func() {
			ssdb.closeStream()
			ssdb.run("set z during")
			ssdb.onRequest = func(request []string) {
				if request[0] == "scan" {
					pages++
				}
			}
		})
		s := h.nextOutcome(ssdb, attached)
		ssdb.withLock(func() {
			ssdb.onRequest = nil
			if s.State != Sync || pages != 1 {
				t.Errorf("read %d pages of keys, and got %+v", pages, s)
			}
		})
		h.requireInSync()
	}
}

func TestRealSSDBProvesThatItHasNotRestarted(t *testing.T) {
	t.Parallel()
	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{})
	testkit.Fill(t, ssdb.Client(), 2*stepRows)
	h := startFollowing(t, ssdb.Addr)
	h.requireInSync()

	// A new session with the same process reads only one page of keys.
	scans := func() string {
		info := strings.Join(testkit.MustDo(t, ssdb.Client(), "info", "cmd"), " ")
		_, after, _ := strings.Cut(info, "cmd.scan calls: ")
		return strings.Fields(after)[0]
	}
	before := leadingInteger(scans())
	_ = h.withLock(func() error {
		h.session.end(context.Canceled)
		h.session.verified = false
		return nil
	})
	h.waitForState(Sync, "")
	if pages := leadingInteger(scans()) - before; pages != 1 {
		t.Fatalf("read %d pages of keys after a reconnect", pages)
	}

	// After a restart, a write that no sample would reach must be found.
	h.do("set zzz logged")
	c := h.client()
	for i := range recentChanges {
		testkit.MustDo(t, c, "set", "key0000000", fmt.Sprint(i))
	}
	h.requireInSync()
	h.stop()
	ssdb.Kill()
	ssdb.NoBinlog = true
	ssdb.Start()
	h.do("set zz unlogged")
	ssdb.Kill()
	ssdb.NoBinlog = false
	ssdb.Start()
	h.start().waitFor("SYNC or OUT_OF_SYNC", func(s Status) bool {
		if s.State == Sync {
			t.Error("SYNC without a write that SSDB took with its log off")
		}
		return s.State == Sync || s.State == OutOfSync
	})
}

func TestSilentSSDBEndsSyncWithinSeconds(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "set a 1")
	h := startFollowing(t, ssdb.addr)
	h.requireInSync()

	// The fake answers nothing while its lock is held.
	ssdb.withLock(func() {
		testkit.Eventually(t, func() string {
			s := h.Status()
			return testkit.Unless(s.State != Sync, "the status is %+v", s)
		})
	})
	if s := h.Status(); s.State != Sync && !strings.Contains(s.Reason, "no answer") {
		t.Fatalf("got %+v", s)
	}

	h.requireInSync()
	if attached := ssdb.timesAttached(); attached != 1 {
		t.Fatalf("attached %d times", attached)
	}
}

// The stream is idle, so the sidecar makes no write whose failure would reveal the
// loss. None of the three operations may succeed before the lost writes are back.
func TestStoreThatIsReopenedWithoutItsLastWrites(t *testing.T) {
	for name, succeeds := range map[string]func(*harness) bool{
		"status":  func(h *harness) bool { return h.Status().State == Sync },
		"catchup": func(h *harness) bool { return h.Catchup(h.ctx) == nil },
		"promote": func(h *harness) bool { return h.Promote(h.ctx, false) == nil },
	} {
		t.Run(name, func(t *testing.T) {
			ssdb := startFakeSSDBWith(t, "set a 1", "qpush_back q a b c")
			ssdb.withLock(func() { ssdb.noNoops = true })
			h := startFollowing(t, ssdb.addr)
			h.requireInSync()

			h.disk.Lose()
			h.do("set a 2", "qpop_front q")
			h.requireInSync()
			h.disk.Fail(t, h.eng)

			testkit.Eventually(t, func() string {
				return testkit.Unless(succeeds(h), "the status is %+v", h.Status())
			})
			if diff := testkit.EngineContents(t, h.eng).Diff(testkit.ServedContents(t, h.client())); diff != "" {
				t.Fatal(diff)
			}
			h.requireOutOfSyncCount(0)
		})
	}
}
