package sidecar

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// nextVerdict waits for a new connection's first SYNC or OUT_OF_SYNC.
func (r *harness) nextVerdict(f *fakeSSDB, attachedBefore int) (verdict Status) {
	r.t.Helper()
	testkit.Eventually(r.t, func() string {
		return testkit.Unless(f.timesAttached() > attachedBefore, "the sidecar has not attached again")
	})
	r.until("a verdict", func(s Status) bool {
		verdict = s
		return s.State == Sync || s.State == OutOfSync
	})
	return verdict
}

// Each break hides a change that neither the log nor a sample shows.
func TestEveryRowIsComparedAfterABreak(t *testing.T) {
	for name, hide := range map[string]func(*fakeSSDB, *harness){
		"SSDB restarts while the sidecar is down": func(f *fakeSSDB, r *harness) {
			r.stop()
			f.with(func() { f.unlogged("set z hidden") })
			r.start()
		},
		"SSDB restarts while the sidecar is cut off": func(f *fakeSSDB, _ *harness) {
			f.with(func() {
				f.unlogged("set z hidden")
				f.hangUp()
			})
		},
		"another SSDB takes the address while the old one lives": func(f *fakeSSDB, _ *harness) {
			f.with(func() {
				f.unlogged("set z hidden")
				f.calls = map[string]int{"get": 1000000}
				f.cutStream()
			})
		},
		"flushdb runs while the stream is cut": func(f *fakeSSDB, _ *harness) {
			f.with(func() {
				f.unlogged("set z hidden")
				f.calls["flushdb"]++
				f.cutStream()
			})
		},
		"zfix runs under a live link": func(f *fakeSSDB, _ *harness) {
			f.with(func() {
				f.unlogged("zset z hidden 1")
				f.calls["zfix"]++
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, r := startWithRowsBeyondSample(t)
			attached := f.timesAttached()
			hide(f, r)
			if s := r.nextVerdict(f, attached); s.State != OutOfSync || !strings.Contains(s.Reason, `"z"`) {
				t.Fatalf("got %+v", s)
			}
		})
	}
}

func TestCheckThatWasCutShortIsDoneAgain(t *testing.T) {
	f, r := startWithRowsBeyondSample(t)
	attached := f.timesAttached()
	f.with(func() {
		f.unlogged("set z hidden")
		f.hangUp()
		f.reading = func(request []string) {
			if request[0] == "qlist" && f.attached == attached+1 {
				f.cutStream()
			}
		}
	})
	if s := r.nextVerdict(f, attached+1); s.State != OutOfSync {
		t.Fatalf("got %+v", s)
	}
}

func TestCutThatTheSameSSDBOutlivesCostsOnlyASample(t *testing.T) {
	f, r := startWithRowsBeyondSample(t)
	for range 2 {
		attached := f.timesAttached()
		pages := 0
		f.with(func() {
			f.cutStream()
			f.run(splitRequests("set z during")...)
			f.reading = func(request []string) {
				if request[0] == "scan" {
					pages++
				}
			}
		})
		s := r.nextVerdict(f, attached)
		f.with(func() {
			f.reading = nil
			if s.State != Sync || pages != 1 {
				t.Errorf("read %d pages of keys, and got %+v", pages, s)
			}
		})
		r.inSync()
	}
}

func TestRealSSDBProvesThatItHasNotRestarted(t *testing.T) {
	t.Parallel()
	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{})
	testkit.Fill(t, ssdb.Client(), 2*stepRows)
	r := startFollowing(t, ssdb.Addr)
	r.inSync()
	scans := func() string {
		info := strings.Join(testkit.MustDo(t, ssdb.Client(), "info", "cmd"), " ")
		_, after, _ := strings.Cut(info, "cmd.scan calls: ")
		return strings.Fields(after)[0]
	}
	before := leadingInteger(scans())
	_ = r.withLock(func() error {
		r.session.end(context.Canceled)
		r.session.verified = false
		return nil
	})
	r.reaches(Sync, "")
	if pages := leadingInteger(scans()) - before; pages != 1 {
		t.Fatalf("read %d pages of keys after a cut", pages)
	}

	r.do("set zzz logged")
	c := r.client()
	for i := range recentChanges {
		testkit.MustDo(t, c, "set", "key0000000", fmt.Sprint(i))
	}
	r.inSync()
	r.stop()
	ssdb.Kill()
	ssdb.NoBinlog = true
	ssdb.Start()
	r.do("set zz unlogged")
	ssdb.Kill()
	ssdb.NoBinlog = false
	ssdb.Start()
	r.start().until("a verdict", func(s Status) bool {
		if s.State == Sync {
			t.Error("SYNC without a write that SSDB took with its log off")
		}
		return s.State == Sync || s.State == OutOfSync
	})
}

func TestSilentSSDBEndsSyncWithinSeconds(t *testing.T) {
	f := startFakeSSDBWith(t, "set a 1")
	r := startFollowing(t, f.addr)
	r.inSync()
	f.with(func() {
		testkit.Eventually(t, func() string {
			s := r.Status()
			return testkit.Unless(s.State != Sync, "the status is %+v", s)
		})
	})
	if s := r.Status(); s.State != Sync && !strings.Contains(s.Reason, "no answer") {
		t.Fatalf("got %+v", s)
	}
	r.inSync()
	if attached := f.timesAttached(); attached != 1 {
		t.Fatalf("attached %d times", attached)
	}
}

// The link is idle, so no write of the sidecar's own can tell it of the loss.
func TestStoreThatIsReopenedWithoutItsLastWrites(t *testing.T) {
	for name, answer := range map[string]func(*harness) bool{
		"status":  func(r *harness) bool { return r.Status().State == Sync },
		"catchup": func(r *harness) bool { return r.Catchup(r.ctx) == nil },
		"promote": func(r *harness) bool { return r.Promote(r.ctx, false) == nil },
	} {
		t.Run(name, func(t *testing.T) {
			f := startFakeSSDBWith(t, "set a 1", "qpush_back q a b c")
			f.with(func() { f.noNoops = true })
			r := startFollowing(t, f.addr)
			r.inSync()
			r.disk.Lose()
			r.do("set a 2", "qpop_front q")
			r.inSync()
			r.disk.Fail(t, r.eng)
			testkit.Eventually(t, func() string { return testkit.Unless(answer(r), "the status is %+v", r.Status()) })
			if diff := testkit.EngineContents(t, r.eng).Diff(testkit.ServedContents(t, r.client())); diff != "" {
				t.Fatal(diff)
			}
			r.copiedAgain(0)
		})
	}
}

func TestCatchupNeedsAnAnswerOnTheLinkItself(t *testing.T) {
	f := startFakeSSDBWith(t, "set a 1")
	r := startFollowing(t, f.addr)
	r.inSync()
	// The old connections fall silent, and new ones reach a restored SSDB.
	f.with(func() {
		f.unlogged("set a restored")
		f.silenceConnections()
	})
	ctx, cancel := context.WithTimeout(r.ctx, time.Second)
	defer cancel()
	if err := r.Catchup(ctx); err == nil {
		t.Fatal("caught up with an SSDB that the link does not reach")
	}
}
