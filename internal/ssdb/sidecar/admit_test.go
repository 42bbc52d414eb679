package sidecar

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests cover the upstreams that the sidecar refuses to follow.

func TestParseUpstream(t *testing.T) {
	for text, want := range map[string]Upstream{
		"ssdb://db:1":            {Addr: "db:1"},
		"db":                     {Addr: "db:8888"},
		"ssdb://:p%2Fw@[::1]:2/": {Addr: "[::1]:2", Password: "p/w"},
		"ssdb://pw@db":           {Addr: "db:8888", Password: "pw"},

		// These must be refused.
		"":                      {},
		"redis://db:1":          {},
		"nats://db/main":        {},
		"ssdb://db:0":           {},
		"ssdb://:secret/x@db:1": {},
		"ssdb://:secret@db:x":   {},
	} {
		got, err := ParseUpstream(text)
		wantErr := want == Upstream{}
		leaksPassword := strings.Contains(fmt.Sprintf("%v %#v %v", got, got, err), "secret")
		if got != want || (err != nil) != wantErr || leaksPassword {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	ssdb := startFakeSSDBWith(t)
	ssdb.withLock(func() {
		ssdb.password = "right"
		ssdb.noLog = true
		ssdb.do([]string{"set", "a", "1"})
	})
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()

	for want, upstream := range map[string]Upstream{
		"needs a password":     {Addr: ssdb.addr},
		"refuses the password": {Addr: ssdb.addr, Password: "wrong"},
		"`binlog: no`":         {Addr: ssdb.addr, Password: "right"},
		"is not an SSDB":       {Addr: web.Listener.Addr().String()},
	} {
		newHarness(t, upstream).start().waitForState(Disconnected, want)
	}
}

func TestEmptyMasterWithoutBinlogIsNoticedAtItsFirstWrite(t *testing.T) {
	ssdb := startFakeSSDBWith(t)
	ssdb.withLock(func() { ssdb.noLog = true })
	h := startFollowing(t, ssdb.addr)
	h.requireInSync()
	h.do("set a 1")
	h.waitForState(Disconnected, "`binlog: no`")
}

// First the store holds data that did not come from SSDB, and then SSDB comes back
// empty. Each time, only a resync with replace may remove the local rows.
func TestLocalDataAreReplacedOnlyOnRequest(t *testing.T) {
	ssdb := startFakeSSDBWith(t, "set theirs 1")
	h := newHarness(t, Upstream{Addr: ssdb.addr})
	if _, err := h.eng.Write(func(tx *engine.Tx) error {
		tx.Set(binlog.KVKey([]byte("ours")), nil)
		return nil
	}); err != nil {
		t.Fatal(err)
	}

	h.start()
	for _, reason := range []string{"did not come from SSDB", "came back empty"} {
		h.waitForState(OutOfSync, reason)
		if err := h.Resync(false); err == nil || len(testkit.EngineContents(t, h.eng).Keys) != 1 {
			t.Fatal("resync went ahead without --replace")
		}
		if err := h.Resync(true); err != nil {
			t.Fatal(err)
		}
		h.requireInSync()
		ssdb.withLock(func() {
			ssdb.fakeData = newFakeData()
			ssdb.closeConnections()
		})
	}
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
