package e2e

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/source"
)

// These tests check that a replica or a relay does not become the writer of a feed by accident.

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
	alias := testkit.StartNetworkProxy(t, broker.addr, 0)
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
	replica.await("a repair under way", func(s daemon.Status) bool {
		return strings.HasPrefix(s.Following[0].Copy.Cursor, "kv")
	})

	master.kill()
	mustFail(t, "with --force", "promote", "--addr", replica.addr)
	if output := mustRun(t, "promote", "--force", "--addr", replica.addr); !strings.Contains(output, "past its cursor") {
		t.Errorf("promote said %q", output)
	}
	replica.want("before the gap", "get", "zzz")

	replica.awaitAllPublished()
	master.start()
	master.mustEqual(replica)
	if saved, _ := filepath.Glob(filepath.Join(master.dir, "unpublished-*")); len(saved) > 0 {
		t.Errorf("the old master took published writes for lost ones: %v", saved)
	}
}
