package sidecar

import (
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests follow a real SSDB. They are skipped unless SSDB_SERVER names its binary.

// Each load runs from before the COPY until after SYNC, as fast as one client can
// write.
func TestRealSSDBUnderLoad(t *testing.T) {
	const size = 20000
	rng := rand.New(rand.NewPCG(1, 2))
	n := 0
	count := func() string {
		n++
		return strconv.Itoa(n)
	}
	for name, next := range map[string]func() []string{
		"random": func() []string { return testkit.RandomWrite(rng, size) },
		"work queue": func() []string {
			return [][]string{{"qpush_back", "zz", count()}, {"qpop_front", "zz"}}[n%2]
		},
		"growing queue": func() []string { return []string{"qpush_back", "zz", count()} },
		"expiring keys": func() []string { return []string{"setx", "t" + strconv.Itoa(rng.IntN(size)), count(), "1000"} },
	} {
		t.Run(name, func(t *testing.T) {
			ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{Password: strings.Repeat("pw", 16)})
			testkit.Fill(t, ssdb.Client(), size)
			stop := testkit.StartWriteLoad(t, ssdb.Client(), next)

			h := newHarness(t, Upstream{Addr: ssdb.Addr, Password: ssdb.Password}).start()
			h.waitForState(Sync, "")
			if report, err := h.Verify(h.ctx, Observer{}); err != nil || report.Different != 0 {
				t.Fatalf("verify under load: %+v, %v", report, err)
			}

			t.Log(stop(), "writes")
			h.requireInSync()
			h.requireOutOfSyncCount(0)
		})
	}
}

func TestRealSSDBOutOfSync(t *testing.T) {
	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{})
	h := newHarness(t, Upstream{Addr: ssdb.Addr})
	h.do("multi_set a 1 b 2", "setx t v 1000", "qpush_back q a b c")
	h.start().requireInSync()
	h.stop()
	h.do("del a", "del t", "set t w", "qpop_front q", "clear_binlog", "set c 3")
	h.start().requireInSync()
	h.requireOutOfSyncCount(1)
}

func TestRealSSDBRefusals(t *testing.T) {
	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{NoBinlog: true, Password: strings.Repeat("pw", 16)})
	testkit.MustDo(t, ssdb.Client(), "hset", "h", "f", "v")
	for want, password := range map[string]string{
		"needs a password":     "",
		"refuses the password": "wrong",
		"`binlog: no`":         ssdb.Password,
	} {
		newHarness(t, Upstream{Addr: ssdb.Addr, Password: password}).start().waitForState(Disconnected, want)
	}
}

// The restored SSDB gives the seq of the lost write to "new1", so the stream resumes
// without a gap and skips that key.
func TestRealSSDBRestoredPastOurSeq(t *testing.T) {
	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{})
	backup := t.TempDir()
	testkit.Fill(t, ssdb.Client(), 5000)
	ssdb.Kill()
	if err := os.CopyFS(backup, os.DirFS(ssdb.Dir)); err != nil {
		t.Fatal(err)
	}

	ssdb.Start()
	h := startFollowing(t, ssdb.Addr)
	h.do("set lost 1")
	h.requireInSync()
	h.stop()

	ssdb.Kill()
	ssdb.Dir = backup
	ssdb.Start()
	h.do("multi_set new1 1 new2 2")
	h.start().waitFor("the new write", func(s Status) bool { return s.State != Init })

	var found []string
	_, err := h.Verify(h.ctx, Observer{OnDifference: func(d Difference) {
		found = append(found, d.Key.String()+": "+d.Reason)
	}})
	if want := []string{`kv "lost": not in SSDB`, `kv "new1": missing here`}; err != nil || !slices.Equal(found, want) {
		t.Fatalf("verify found %q, %v", found, err)
	}
	if err := h.Resync(false); err != nil {
		t.Fatal(err)
	}
	h.requireInSync()
}
