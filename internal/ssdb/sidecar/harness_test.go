package sidecar

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// A rig is a Follower with its engine, and a way to its upstream.
type harness struct {
	*Follower
	t    testing.TB
	ctx  context.Context
	stop func()
	disk *testkit.LossyJournal
}

func newHarness(t testing.TB, upstream Upstream) *harness {
	disk := new(testkit.LossyJournal)
	eng, err := engine.Open(t.TempDir(), engine.Options{Store: leveldb.Options{WrapFiles: disk.Wrap}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { eng.Close() })
	if _, err := eng.Lead(engine.LeadOptions{KeepExpired: true}); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return &harness{Follower: &Follower{eng: eng, upstream: upstream}, t: t, ctx: ctx, disk: disk}
}

func startFollowing(t testing.TB, addr string) *harness {
	return newHarness(t, Upstream{Addr: addr}).start()
}

// start makes a Follower that knows only what is stored, as after a crash.
func (h *harness) start() *harness {
	f, err := New(h.eng, h.upstream, slog.New(slog.NewTextHandler(h.t.Output(), nil)))
	if err != nil {
		h.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(h.ctx)
	var wg sync.WaitGroup
	wg.Go(func() { f.Run(ctx) })
	h.Follower, h.stop = f, func() {
		cancel()
		wg.Wait()
	}
	h.t.Cleanup(h.stop)
	return h
}

func (h *harness) client() *protocol.Client {
	h.t.Helper()
	c, err := protocol.Dial(h.ctx, h.upstream.Addr, protocol.DialOptions{Password: h.upstream.Password})
	if err != nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(func() { c.Close() })
	return c
}

// do sends requests, each a line of words, to the upstream.
func (h *harness) do(lines ...string) {
	h.t.Helper()
	c := h.client()
	for _, request := range splitRequests(lines...) {
		testkit.MustDo(h.t, c, request...)
	}
}

func splitRequests(lines ...string) (requests [][]string) {
	for _, line := range lines {
		requests = append(requests, strings.Fields(line))
	}
	return requests
}

func (h *harness) waitFor(what string, ok func(Status) bool) {
	h.t.Helper()
	if err := h.await(h.ctx, func() bool { return ok(h.statusLocked()) }); err != nil {
		h.t.Fatalf("waiting for %s: %v; the status is %+v", what, err, h.Status())
	}
}

func (h *harness) waitForState(state State, reason string) {
	h.t.Helper()
	h.waitFor(string(state)+" "+reason, func(s Status) bool { return s.State == state && strings.Contains(s.Reason, reason) })
}

// requireInSync waits for SYNC without lag. The copy must be right at that first moment.
func (h *harness) requireInSync() {
	h.t.Helper()
	c := h.client()
	seq, _ := parseMaxSeq(testkit.MustDo(h.t, c, infoRequest...))
	h.waitFor("SYNC", func(s Status) bool { return s.State == Sync && s.Seq == seq })
	if diff := testkit.EngineContents(h.t, h.eng).Diff(testkit.ServedContents(h.t, c)); diff != "" {
		h.t.Fatal("SYNC with wrong data: ", diff)
	}
}

func (h *harness) requireOutOfSyncCount(times uint64) {
	h.t.Helper()
	if got := h.Status().OutOfSync; got != times {
		h.t.Fatalf("out of sync %d times, want %d", got, times)
	}
}

// changesSince returns what sinks are told after a position.
func (h *harness) changesSince(at binlog.Position) (changes []string) {
	h.t.Helper()
	records, err := h.eng.ReadLog(at, 1<<30)
	if err != nil {
		h.t.Fatal(err)
	}
	for _, record := range records {
		commit, err := binlog.ParseCommit(record)
		if err != nil {
			h.t.Fatal(err)
		}
		for _, c := range commit.Changes {
			what := c.Row.Key.Field()
			if c.Row.Key.Type() == binlog.Queue {
				what = c.Row.Key.Name()
			}
			changes = append(changes, c.Op.String()+" "+string(what))
		}
	}
	return changes
}
