package e2e

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// After a rollback, the seqs in the stream fall and rise again, because it holds an abandoned history
// before the current one. A master that has lost its last write must still find its position there.
func TestReplayAfterARollback(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	master := startNode(t, "--nats", broker.url)
	master.stop()
	early := snapshotDir(t, master.dir)
	master.start()
	for range 40 {
		master.do("incr", "abandoned")
		master.await("all published", func(s daemon.Status) bool { return s.Publishing[0].Published == s.Position })
	}
	master.stop()
	broker.stop()
	early()
	master.start()
	master.do("qpush", "q", "a")
	broker.start()
	master.await("all published", func(s daemon.Status) bool { return s.Publishing[0].Published == s.Position })
	master.stop()

	powerCut := snapshotDir(t, master.dir)
	master.start()
	master.do("qpush", "q", "b")
	master.stop()
	powerCut()
	master.start()
	master.want("a,b", "qslice", "q", "0", "-1")
	master.want("0", "exists", "abandoned")
}

func TestLargeValuesCrossASlowNetwork(t *testing.T) {
	t.Parallel()
	size := scaled(8_000_000)
	rng := rand.New(rand.NewPCG(11, 11))
	master := startNode(t)
	master.do("set", "copied", randomValue(rng, size))
	wire := testkit.StartNetworkLink(t, master.natsAddr, 0)
	wire.Limit(1_000_000)
	replica := startNode(t, "--replica-of", "nats://"+wire.Addr+"/main")
	replica.awaitSync(master)
	master.do("set", "followed", randomValue(rng, size))
	replica.mustEqual(master)
	if moved := wire.Bytes(); moved > int64(2*size+2_000_000) {
		t.Errorf("two values of %d bytes moved %d: some parts came twice", size, moved)
	}
}

// damageBlock finds text in a table of a stopped node, and overwrites its first bytes.
func damageBlock(t *testing.T, dir, text string) {
	t.Helper()
	tables, _ := filepath.Glob(filepath.Join(dir, "store", "*.ldb"))
	for _, table := range tables {
		data, err := os.ReadFile(table)
		if at := bytes.Index(data, []byte(text)); err == nil && at >= 0 {
			copy(data[at:], "????")
			if err := os.WriteFile(table, data, 0o600); err != nil {
				t.Fatal(err)
			}
			return
		}
	}
	t.Fatal("no table holds the text")
}

// The damaged value has been overwritten, so only the outbox holds it. The master cannot publish that
// commit: it must leave a gap, and report the damage.
func TestDamagedOutboxIsSkippedAndTheReplicaCopies(t *testing.T) {
	t.Parallel()
	broker, master, replica := startMasterAndReplica(t)
	replica.awaitSync(master)
	broker.stop()
	rng := rand.New(rand.NewPCG(12, 12))
	overwritten := randomValue(rng, 20_000)
	for _, value := range []string{randomValue(rng, 20_000), overwritten, randomValue(rng, 20_000)} {
		master.do("set", "k", value)
	}
	master.do("compact")
	master.stop()
	damageBlock(t, master.dir, overwritten[10_000:10_016])
	master.start()
	broker.start()
	if link := replica.mustEqual(master); link.OutOfSyncCount == 0 {
		t.Error("no gap was counted")
	}
	if s := master.status(); s.Healthy || !strings.Contains(s.Reason, "empty --dir") {
		t.Errorf("the damaged master shows %+v", s)
	}
}

func TestDamagedReplicaLeavesSync(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	value := randomValue(rand.New(rand.NewPCG(13, 13)), 20_000)
	master.do("multi_set", "a block of its own", value[:8000], "k", value)
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)
	replica.do("compact")
	replica.stop()
	damageBlock(t, replica.dir, value[10_000:10_016])
	replica.start()
	if _, err := replica.try("get", "k"); err == nil {
		t.Fatal("a damaged value was served")
	}
	replica.awaitFollowing(sink.OutOfSync, "empty --dir")
}

func TestReplicaStaysAReplicaWithoutItsFlag(t *testing.T) {
	t.Parallel()
	_, master, replica := startMasterAndReplica(t)
	replica.awaitSync(master)
	master.stop()
	replica.stop()
	at := slices.Index(replica.args, "--replica-of")
	replica.args = slices.Delete(replica.args, at, at+2)
	replica.start()
	if _, err := replica.try("set", "k", "v"); err == nil {
		t.Fatal("the replica takes writes")
	}
	replica.awaitLog("ssdbjet promote")
	master.start()
	master.do("set", "k", "v")
	replica.mustEqual(master)
}

// By mistake, a relay publishes to the very feed that it follows, under another address of the broker.
func TestRelayNeverTakesItsMastersFeed(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	master := startNode(t, "--nats", broker.url)
	alias := testkit.StartNetworkLink(t, broker.addr, 0)
	relay := startNode(t, "--nats", "nats://"+alias.Addr, "--feed", "main", "--replica-of", broker.url+"/main")
	relay.awaitSync(master)
	master.stop()
	relay.stop()
	relay.start()
	relay.await("a refusal", func(s daemon.Status) bool { return s.Publishing[0].State == source.Refused })
	master.start()
	master.do("set", "k", "v")
}

// The master dies during the COPY that repairs a gap, so the replica has old rows beyond its cursor.
func TestHalfRepairedReplicaLeadsOnlyByForce(t *testing.T) {
	t.Parallel()
	_, master, replica := startMasterAndReplica(t, "--retention", "1MiB", "--sync-speed", "512KiB")
	master.do("set", "zzz", "before the gap")
	replica.awaitSync(master)
	replica.stop()
	master.do("set", "zzz", "after the gap")
	setRandomValues(t, master.client(), rand.New(rand.NewPCG(14, 14)), 5000, 1000, numberedKeys("key"))
	replica.start()
	replica.await("a heal under way", func(s daemon.Status) bool { return strings.HasPrefix(s.Following[0].Copy.Cursor, "kv") })
	master.kill()
	mustFail(t, "with --force", "promote", "--addr", replica.addr)
	if output := mustRun(t, "promote", "--force", "--addr", replica.addr); !strings.Contains(output, "past its cursor") {
		t.Errorf("promote said %q", output)
	}
	replica.want("before the gap", "get", "zzz")
	replica.await("all published", func(s daemon.Status) bool { return s.Publishing[0].Published == s.Position })
	master.start()
	master.mustEqual(replica)
	if saved, _ := filepath.Glob(filepath.Join(master.dir, "unpublished-*")); len(saved) > 0 {
		t.Errorf("the old master took published writes for lost ones: %v", saved)
	}
}
