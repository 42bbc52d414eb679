package e2e

import (
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/syndtr/goleveldb/leveldb"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests check which node may lead after a broker has lost its data, or a node's data is damaged.

func TestMostAdvancedMemberLeadsAfterNATSHasLostItsStore(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	c := newCluster(t, brokers{broker}, "--ack", "stream")
	leader := c.nodes[0]
	stale := c.nodes[1]
	standby := c.nodes[2]
	startInTurn(c.nodes...)
	stale.stop()
	setRandomValues(t, leader.client(), rand.New(rand.NewPCG(1, 2)), 1000, 8, numberedKeys("k"))
	standby.awaitSync(leader)

	broker.kill()
	removeAll(t, broker.dir)
	leader.awaitRole(daemon.RoleReplica)

	// Let the stale member reach the emptied broker first, where it finds no lease.
	c.cut(leader)
	c.cut(standby)
	stale.start()
	broker.start()
	js := openJetStream(t, broker.url)
	testkit.Eventually(t, func() string {
		_, err := js.KeyValue(t.Context(), "SSDBJET_main_lease")
		return testkit.Unless(err == nil, "the stale member has not looked for the lease: %v", err)
	})

	c.restore(leader)
	c.restore(standby)

	if got := len(c.mustConverge().contents().Keys); got != 1000 {
		t.Errorf("%d keys are left of 1000", got)
	}
}

// A deployment may permit only the NATS subjects that it has seen in use, which need not include the one
// where members announce themselves.
func TestMemberThatMayNotAnnounceItselfStillLeads(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, `authorization { users = [{user: node, password: secret, permissions {
		publish { deny: "ssdbjet._.main.members" }
		subscribe { deny: "ssdbjet._.main.members" }
	}}]}`)
	n := startNode(t, "--failover", "--nats", "nats://node:secret@"+broker.addr)
	awaitLeader(n).do("set", "k", "v")
	n.awaitLog("ssdbjet._.main.members")
}

func TestDamagedLeaderHandsOverOnceAStandbyIsEligible(t *testing.T) {
	t.Parallel()
	nodes := newCluster(t, brokers{startNATS(t, "")}).nodes
	leader := nodes[0]
	standby := nodes[1]
	startInTurn(leader, standby)
	value := randomValue(rand.New(rand.NewPCG(13, 13)), 20_000)
	leader.do("multi_set", "a block of its own", value[:8000], "k", value)
	standby.awaitSync(leader)

	standby.stop()
	leader.damageWhileRunning(value[10_000:10_016])

	// While no standby can take over, the damaged leader keeps serving what it can.
	leader.do("set", "late", "1")
	standby.start()
	awaitLeader(standby).want(value, "get", "k")
	standby.want("1", "get", "late")
	leader.mustRefuse("replica", "set", "k", "v")
}

// verify has found wrong data on the master. A comparison with that master must neither repair the replica
// nor prevent its promotion.
func TestMasterWithWrongDataDoesNotDisqualifyItsReplica(t *testing.T) {
	t.Parallel()
	_, master, replica := startMasterAndReplica(t)
	master.do("multi_hset", "h", "a", "1", "b", "2")
	replica.awaitSync(master)

	master.tamper(func(_ *leveldb.DB, b *leveldb.Batch) { b.Delete(binlog.HashKey([]byte("h"), []byte("a"))) })
	if _, _, status := run(t, "verify", "--local", "--addr", master.addr); status == 0 {
		t.Fatal("verify finds nothing on the master")
	}
	replica.awaitSync(master)

	_, stderr, _ := run(t, "verify", "--repair", "--addr", replica.addr)
	if !strings.Contains(stderr, "the source's own data") {
		t.Errorf("verify against a master with wrong data said %q", stderr)
	}

	master.stop()
	replica.promote("this node is the master")
	replica.want("1", "hget", "h", "a")
}

// The standby takes the lease, but cannot start to lead because the stream's last commit is corrupt. It
// must release the lease, so that the old leader can take it again.
func TestLeaseThatIsHeldWithoutLeadingIsGivenUp(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	c := newCluster(t, brokers{broker})
	leader := c.nodes[0]
	standby := c.nodes[1]
	startInTurn(leader, standby)
	before := leader.status()
	c.cut(leader)
	leader.do("set", "k", "v")
	after := leader.status()
	leader.kill()

	// Publish the leader's last commit with a valid header, but without its change.
	corrupt := binlog.Commit{Prev: before.Position, End: after.Position, Node: after.Node}
	_, msgs, err := wire.Pack(wire.Header{Dataset: after.Dataset, Writer: after.Node},
		[][]byte{corrupt.AppendHeader(nil)})
	if err != nil {
		t.Fatal(err)
	}

	if _, err := openJetStream(t, broker.url).Publish(t.Context(), "ssdbjet._.main.log", msgs[0]); err != nil {
		t.Fatal(err)
	}
	standby.awaitRole(daemon.RoleMaster)

	c.restore(leader)
	leader.start()
	awaitLeader(leader).want("v", "get", "k")
}

// This test follows the runbook's steps from a single master to a cluster of embedded brokers.
func TestMasterBecomesAClusterOfEmbeddedBrokers(t *testing.T) {
	t.Parallel()
	c := newEmbeddedCluster(t)
	first := c.nodes[0]
	clustered := first.args
	first.args = []string{"serve", "--dir", first.dir, "--listen", first.addr, "--nats-listen", first.natsAddr}
	first.start()
	first.do("set", "k", "v")
	first.stop()

	removeAll(t, filepath.Join(first.dir, "nats"))
	first.args = clustered
	c.start()
	c.mustConverge().want("v", "get", "k")
}

func TestDamagedReplicaIsNotForcedOverALiveMaster(t *testing.T) {
	t.Parallel()
	_, master, replica := startMasterAndReplica(t)
	value := randomValue(rand.New(rand.NewPCG(14, 14)), 20_000)
	master.do("multi_set", "a block of its own", value[:8000], "k", value)
	replica.awaitSync(master)
	replica.damageWhileRunning(value[10_000:10_016])
	mustFail(t, "only if no other copy is left", "promote", "--addr", replica.addr)
	mustFail(t, "promote another replica", "promote", "--force", "--addr", replica.addr)
	master.do("set", "k", "still the master")
}
