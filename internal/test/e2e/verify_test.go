package e2e

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/util"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests corrupt rows behind a node's back, and check that `ssdbjet verify` finds and repairs them.

// mustVerify runs verify, and fails the test unless it exits with the given status and reports exactly the
// given differences. want must be sorted.
func (n *node) mustVerify(flags string, status int, want ...string) (v daemon.Verdict) {
	n.t.Helper()
	stdout, stderr, got := run(n.t, append([]string{"verify", "--json", "--addr", n.addr}, strings.Fields(flags)...)...)
	if err := json.Unmarshal([]byte(stdout), &v); err != nil {
		n.t.Fatalf("verify printed %q and %q", stdout, stderr)
	}

	var found []string
	for _, d := range v.Differences {
		found = append(found, d.How+": "+d.Row)
	}

	slices.Sort(found)
	if got != status || v.Equal != (status == 0) || !slices.Equal(found, want) {
		n.t.Fatalf("verify %s ended with %d and found %q; want %d and %q", flags, got, found, status, want)
	}
	return v
}

func TestVerifyFindsOneRowInAMillion(t *testing.T) {
	t.Parallel()
	rows := scaled(1_000_000)
	master := startNode(t)
	replica := startNode(t, "--replica-of", master.feed)
	setRandomValues(t, master.client(), rand.New(rand.NewPCG(1, 1)), rows, 8, numberedKeys("k"))
	replica.awaitSync(master)

	replica.tamperString("k0077777", "rot")
	if v := replica.mustVerify("", 1, `different: kv "k0077777"`); v.Rows != int64(rows) {
		t.Errorf("verify counted %d rows of %d", v.Rows, rows)
	}
	replica.awaitFollowing(sink.OutOfSync, "verify")
	if replica.status().Healthy {
		t.Error("a replica with a wrong row is healthy")
	}
}

// Once verify has found a wrong row on a relay, the finding survives a restart and a backup, shows on the
// relay's master and sinks, and prevents a promotion. Only a repair or --force overrides it.
func TestFindingPersistsUntilRepaired(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	relay := startNode(t, "--replica-of", master.feed, "--feed", "main")
	leaf := startNode(t, "--replica-of", relay.feed)
	master.do("set", "k", "v")
	relay.awaitSync(master)
	leaf.awaitReply("v", "get", "k")

	relay.tamperString("k", "rot")
	relay.mustVerify("", 1, `different: kv "k"`)
	relay.kill()
	relay.start()
	relay.awaitFollowing(sink.OutOfSync, "verify")
	leaf.awaitFollowing(sink.Disconnected, "verify has found")
	master.await("the finding among its sinks", func(s daemon.Status) bool {
		return len(s.Sinks) == 1 && s.Sinks[0].State == string(sink.OutOfSync)
	})

	mustFail(t, "verify has found", "promote", "--addr", relay.addr)

	file := filepath.Join(t.TempDir(), "backup")
	restored := newNode(t, "--replica-of", master.feed)
	mustRun(t, "backup", file, "--addr", relay.addr)
	mustRun(t, "restore", file, "--dir", restored.dir)
	restored.start()
	restored.awaitFollowing(sink.OutOfSync, "verify")

	corrupt := startNode(t, "--replica-of", relay.feed)
	corrupt.awaitReply("rot", "get", "k")
	relay.mustVerify("--repair", 0, `different: kv "k"`)
	corrupt.mustEqual(master)

	relay.stop()
	relay.start()
	relay.awaitFollowing(sink.Sync, "")
	leaf.awaitFollowing(sink.Sync, "")

	output := mustRun(t, "promote", "--force", "--addr", restored.addr)
	if !strings.Contains(output, "verify --local --repair") {
		t.Errorf("a forced promotion hides the finding: %s", output)
	}

	// The forced node's rows now win, even on the nodes that were at the same position.
	for _, n := range []*node{master, relay, leaf} {
		n.awaitReply("rot", "get", "k")
	}
}

// A leaf has copied a wrong row from a relay. The relay is then wiped together with its embedded broker,
// and the leaf must get the right row although its position has not changed.
func TestSinksOfARelayThatIsRebuiltWithItsStream(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	relay := startNode(t, "--replica-of", master.feed, "--feed", "main")
	master.do("set", "k", "v")
	relay.awaitSync(master)

	relay.tamperString("k", "rot")
	leaf := startNode(t, "--replica-of", relay.feed)
	leaf.awaitReply("rot", "get", "k")
	relay.stop()
	if err := os.RemoveAll(relay.dir); err != nil {
		t.Fatal(err)
	}
	relay.start()
	leaf.awaitReply("v", "get", "k")
}

func TestNodeWithAFindingTakesNoLease(t *testing.T) {
	t.Parallel()
	nodes := newCluster(t, brokers{startNATS(t, "")}).nodes
	leader := nodes[0]
	standby := nodes[1]
	leader.start()
	awaitLeader(leader).do("set", "k", "v")
	standby.start()
	standby.awaitSync(leader)

	standby.tamperString("k", "rot")
	standby.mustVerify("", 1, `different: kv "k"`)
	leader.stop()
	standby.awaitLog(`not eligible for the lease" reason="verify has found`)
	standby.mustRefuse("replica", "set", "k", "w")
}

func TestVerifyRaisesNoFalseAlarmUnderWrites(t *testing.T) {
	t.Parallel()
	mirrors := startMesh(t, 2).nodes
	master := startNode(t)
	replica := startNode(t, "--replica-of", master.feed)
	mustConverge(mirrors...)
	replica.awaitSync(master)

	var stops []func() int
	for i, n := range []*node{master, mirrors[0], mirrors[1]} {
		rng := rand.New(rand.NewPCG(uint64(i), 3))
		stops = append(stops, testkit.StartWriteLoad(t, n.client(), func() []string { return testkit.RandomWrite(rng, 300) }))
	}

	for range 3 {
		for _, n := range []*node{replica, replica, mirrors[0]} {
			n.mustVerify("", 0)
		}
	}

	for _, stop := range stops {
		if writes := stop(); writes < 50 {
			t.Errorf("only %d writes met the verifications", writes)
		}
	}
	master.mustVerify("--local", 0)
	mustFail(t, "follows nothing", "verify", "--addr", master.addr)
}

func TestVerifyRepairsEveryKindOfDamage(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	replica := startNode(t, "--replica-of", master.feed, "--verify-every", "50ms")
	for _, request := range []string{
		"multi_set lost 1 wrong 2 garbled 3",
		"setx expiring v 9999",
		"multi_hset h a 1 b 2",
		"multi_zset z a 1 b 2",
		"qpush q a b",
	} {
		master.do(strings.Fields(request)...)
	}

	replica.awaitSync(master)
	replica.tamper(func(db *leveldb.DB, b *leveldb.Batch) {
		b.Delete([]byte("klost"))
		b.Put(plainRow("wrong", "rot"))
		b.Put(plainRow("stray", "rot"))
		b.Put([]byte("kgarbled"), []byte{0xff})
		b.Put([]byte("uhh"), []byte("rot"))
		b.Delete([]byte("uqq"))
		for _, index := range []string{"v", "w"} {
			keys := db.NewIterator(util.BytesPrefix([]byte(index)), nil)
			keys.First()
			b.Delete(keys.Key())
			keys.Release()
		}
	})

	replica.await("the background's finding", func(s daemon.Status) bool {
		return s.Verify != nil && s.Verify.Found == 8 && !s.Healthy
	})
	if text := mustRun(t, "status", "--addr", replica.addr); !strings.Contains(text, "NOT EQUAL") {
		t.Errorf("status hides the finding:\n%s", text)
	}

	rng := rand.New(rand.NewPCG(4, 4))
	stop := testkit.StartWriteLoad(t, master.client(), func() []string { return []string{"set", "busy", randomValue(rng, 4)} })
	replica.mustVerify("--repair", 0,
		`different: kv "wrong"`, `missing here: kv "lost"`, `only here: kv "stray"`, `undecodable: kv "garbled"`,
		`wrong expiry index: kv "expiring"`, `wrong score index: zset "z" "a"`,
		`wrong size or ends: hash "h"`, `wrong size or ends: queue "q"`)

	stop()
	replica.mustEqual(master)
	master.stop()
	mustFail(t, "cannot compare", "verify", "--addr", replica.addr)
}

func TestVerifyRepairsAMirror(t *testing.T) {
	t.Parallel()
	nodes := startMesh(t, 2).nodes
	a := nodes[0]
	b := nodes[1]
	a.do("multi_set", "lost", "1", "kept", "2")
	mustConverge(a, b)

	b.tamper(func(_ *leveldb.DB, batch *leveldb.Batch) { batch.Delete([]byte("klost")) })
	a.awaitFollowing(sink.Sync, "")
	b.awaitFollowing(sink.Sync, "")
	a.mustVerify("", 1, `only here: kv "lost"`)
	b.mustVerify("--repair", 0, `missing here: kv "lost"`)
	b.want("1", "get", "lost")
	a.mustVerify("", 0)
}

func TestVerifyRepairsASidecar(t *testing.T) {
	t.Parallel()
	upstream := startNode(t)
	setRandomValues(t, upstream.client(), rand.New(rand.NewPCG(5, 5)), 100, 8, numberedKeys("k"))
	sidecar := startNode(t, "--upstream", "ssdb://"+upstream.addr)
	sidecar.awaitFollowing(sink.Sync, "")
	sidecar.mustVerify("", 0)

	// Change a row without an entry in the upstream's binlog.
	upstream.tamperString("k0000050", "new")
	testkit.Eventually(t, func() string {
		stdout, stderr, status := run(t, "verify", "--repair", "--addr", sidecar.addr)
		return testkit.Unless(status == 0, "%s%s", stdout, stderr)
	})
	sidecar.want("new", "get", "k0000050")

	sidecar.tamper(func(_ *leveldb.DB, b *leveldb.Batch) { b.Put([]byte("v\xff\xff\xff\xff\xff\xff\xff\x00knone"), nil) })
	sidecar.mustVerify("--local", 1, `wrong expiry index: kv "none"`)
	sidecar.kill()
	sidecar.start()
	sidecar.awaitFollowing(sink.OutOfSync, "verify has found")
}
