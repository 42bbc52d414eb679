package e2e

import (
	"strconv"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests check that keys expire on replicas and mirrors, and that an extended deadline reaches them.

func TestReplicaHidesAnExpiredKeyWithoutItsMaster(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)
	master.do("setx", "k", "v", "3")
	at := replica.awaitSync(master).Position
	master.kill()
	replica.awaitReply("0", "exists", "k")
	replica.want("", "scan", "", "", "10")
	if now := replica.status().Position; now != at {
		t.Errorf("the replica has moved from %v to %v by itself", at, now)
	}
}

func TestAReplicaExpiresKeysWithoutItsMaster(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)
	master.do("setx", "k", "v", "3")
	replica.awaitSync(master)
	master.kill()
	replica.awaitReply("0", "exists", "k")
}

// A key's deadline is extended while the replica is down. The key "witness" keeps the old deadline, so its
// expiry shows when that has passed.
func TestRenewedKeyLivesOnARestartedReplica(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	replica := startNode(t, "--replica-of", master.feed)
	replica.awaitSync(master)

	master.do("setx", "k", "v", "5")
	master.do("setx", "witness", "v", "5")
	replica.awaitSync(master)
	replica.kill()
	master.want("1", "expire", "k", "1000")

	replica.start()
	replica.awaitReply("0", "exists", "witness")
	replica.mustEqual(master)
	replica.want("v", "get", "k")
	if ttl, _ := strconv.Atoi(replica.do("ttl", "k")); ttl < 800 {
		t.Errorf("the key has %d s left on the replica", ttl)
	}
}

// A key's deadline is extended while its mirror and its replica are cut off, so the key expires on both.
// It must come back on them when they reconnect.
func TestARenewedKeyLivesOnMirrorAndReplica(t *testing.T) {
	t.Parallel()
	m := startMesh(t, 2)
	a := m.nodes[0]
	b := m.nodes[1]
	network := testkit.StartNetworkProxy(t, a.natsAddr, 0)
	replica := startNode(t, "--replica-of", "nats://"+network.Addr+"/main")
	replica.awaitSync(a)

	a.do("setx", "k", "v", "4")
	b.awaitReply("v", "get", "k")
	replica.awaitReply("v", "get", "k")
	m.cut(a, b)
	network.Cut()
	a.want("1", "expire", "k", "1000")

	for _, n := range []*node{b, replica} {
		n.stop()
		n.start()
		n.awaitReply("0", "exists", "k")
	}

	m.restore()
	network.Restore()
	mustConverge(a, b)
	replica.mustEqual(a)
	a.want("v", "get", "k")
}
