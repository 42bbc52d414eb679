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
func (r *harness) start() *harness {
	f, err := New(r.eng, r.upstream, slog.New(slog.NewTextHandler(r.t.Output(), nil)))
	if err != nil {
		r.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(r.ctx)
	var wg sync.WaitGroup
	wg.Go(func() { f.Run(ctx) })
	r.Follower, r.stop = f, func() {
		cancel()
		wg.Wait()
	}
	r.t.Cleanup(r.stop)
	return r
}

func (r *harness) client() *protocol.Client {
	r.t.Helper()
	c, err := protocol.Dial(r.ctx, r.upstream.Addr, protocol.DialOptions{Password: r.upstream.Password})
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { c.Close() })
	return c
}

// do sends requests, each a line of words, to the upstream.
func (r *harness) do(lines ...string) {
	r.t.Helper()
	c := r.client()
	for _, request := range splitRequests(lines...) {
		testkit.MustDo(r.t, c, request...)
	}
}

func splitRequests(lines ...string) (requests [][]string) {
	for _, line := range lines {
		requests = append(requests, strings.Fields(line))
	}
	return requests
}

func (r *harness) until(what string, ok func(Status) bool) {
	r.t.Helper()
	if err := r.await(r.ctx, func() bool { return ok(r.statusLocked()) }); err != nil {
		r.t.Fatalf("waiting for %s: %v; the status is %+v", what, err, r.Status())
	}
}

func (r *harness) reaches(state State, reason string) {
	r.t.Helper()
	r.until(string(state)+" "+reason, func(s Status) bool { return s.State == state && strings.Contains(s.Reason, reason) })
}

// inSync waits for SYNC without lag. The copy must be right at that first moment.
func (r *harness) inSync() {
	r.t.Helper()
	c := r.client()
	seq, _ := parseMaxSeq(testkit.MustDo(r.t, c, infoRequest...))
	r.until("SYNC", func(s Status) bool { return s.State == Sync && s.Seq == seq })
	if diff := testkit.EngineContents(r.t, r.eng).Diff(testkit.ServedContents(r.t, c)); diff != "" {
		r.t.Fatal("SYNC with wrong data: ", diff)
	}
}

func (r *harness) copiedAgain(times uint64) {
	r.t.Helper()
	if got := r.Status().OutOfSync; got != times {
		r.t.Fatalf("out of sync %d times, want %d", got, times)
	}
}

// changesSince returns what sinks are told after a position.
func (r *harness) changesSince(at binlog.Position) (changes []string) {
	r.t.Helper()
	records, err := r.eng.ReadLog(at, 1<<30)
	if err != nil {
		r.t.Fatal(err)
	}
	for _, record := range records {
		commit, err := binlog.ParseCommit(record)
		if err != nil {
			r.t.Fatal(err)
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
