package sidecar

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// A harness is a Follower with an engine of its own, and helpers that write to its
// upstream and wait for its states.
type harness struct {
	*Follower
	t   testing.TB
	ctx context.Context
	// stop ends the Follower and waits for it. The engine stays open.
	stop func()
	// disk can lose the engine's last writes.
	disk *testkit.LossyJournal
}

// newHarness opens an empty engine. Nothing follows the upstream until start is
// called.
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

// start runs a new Follower, which knows only what is stored, as after a crash.
func (h *harness) start() *harness {
	f, err := New(h.eng, h.upstream, slog.New(slog.NewTextHandler(h.t.Output(), nil)))
	if err != nil {
		h.t.Fatal(err)
	}

	ctx, cancel := context.WithCancel(h.ctx)
	var wg sync.WaitGroup
	wg.Go(func() { f.Run(ctx) })
	h.Follower = f
	h.stop = func() {
		cancel()
		wg.Wait()
	}
	h.t.Cleanup(h.stop)
	return h
}

// client returns a new connection to the upstream.
func (h *harness) client() *protocol.Client {
	h.t.Helper()
	c, err := protocol.Dial(h.ctx, h.upstream.Addr, protocol.DialOptions{Password: h.upstream.Password})
	if err != nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(func() { c.Close() })
	return c
}

// do sends requests to the upstream. Each is a line of words, such as "set a 1".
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

// waitFor waits for a status that satisfies ok.
func (h *harness) waitFor(what string, ok func(Status) bool) {
	h.t.Helper()
	if err := h.await(h.ctx, func() bool { return ok(h.statusLocked()) }); err != nil {
		h.t.Fatalf("waiting for %s: %v; the status is %+v", what, err, h.Status())
	}
}

// waitForState waits for a state whose reason contains the given text.
func (h *harness) waitForState(state State, reason string) {
	h.t.Helper()
	h.waitFor(string(state)+" "+reason, func(s Status) bool {
		return s.State == state && strings.Contains(s.Reason, reason)
	})
}

// requireInSync waits for SYNC without lag, and fails unless the copy equals the
// upstream at that first moment.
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
	if got := h.Status().OutOfSyncCount; got != times {
		h.t.Fatalf("out of sync %d times, want %d", got, times)
	}
}

// changesSince returns the changes that sinks receive after a position, as in "del a".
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

// zsetDeadline begins a request that sets a key's deadline, by writing to the sorted
// set in which SSDB keeps those.
const zsetDeadline = "zset " + format.ExpirySet

// startWithRowsBeyondSample returns a follower in SYNC with so many keys and queues
// that a sample reaches neither the key "z" nor the queue "zz".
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

	// A sample includes the newest changes, so make sure that none of them is to "zz".
	ssdb.withLock(func() {
		for i := range recentChanges {
			ssdb.do([]string{"set", fmt.Sprintf("key%05d", i), "w"})
		}
	})
	h.requireInSync()
	return ssdb, h
}
