package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check that a node whose data may be stale or wrong never claims that it is current.

// mustNotClaimCurrent fails the test if the node claims that its data is current, by /healthz, by
// `catchup` or by naming a leader to a Sentinel client. web is its --http address.
func (n *node) mustNotClaimCurrent(web string) {
	n.t.Helper()
	response, err := http.Get("http://" + web + "/healthz")
	if err != nil {
		n.t.Fatal(err)
	}

	response.Body.Close()
	if response.StatusCode != http.StatusServiceUnavailable {
		n.t.Fatalf("/healthz on the deposed node gave %s", response.Status)
	}
	if _, err := n.try("catchup", "20"); err == nil {
		n.t.Fatal("catchup succeeded on the deposed node")
	}

	sentinel := redis.NewSentinelClient(&redis.Options{Addr: n.addr, MaxRetries: -1})
	defer sentinel.Close()
	if leader, err := sentinel.GetMasterAddrByName(n.t.Context(), "main").Result(); err == nil {
		n.t.Fatalf("the deposed node names %q as the leader", leader)
	}
}

// The leader's connection to NATS silently drops all traffic, and a standby takes the lease.
func TestDeposedLeaderDoesNotClaimToBeCurrent(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	network := testkit.StartBlackholeProxy(t, broker.addr)
	web := testkit.FreeAddr(t)
	old := startNode(t, "--failover", "--ack", "stream", "--nats", "nats://"+network.Addr, "--http", web)
	awaitLeader(old).do("set", "k", "1")
	successor := startNode(t, "--failover", "--ack", "stream", "--nats", broker.url)
	successor.awaitSync(old)

	network.Blackhole()
	old.mustRefuse("", "set", "k", "x")
	awaitLeader(successor).do("set", "k", "y")
	testkit.Eventually(t, func() string {
		old.mustNotClaimCurrent(web)
		return testkit.Unless(old.hasRole(daemon.RoleReplica), "the old leader follows nothing yet")
	})
}

// The master's connection to NATS silently drops all traffic, and an operator promotes a replica.
func TestDeposedMasterDoesNotClaimToBeCurrent(t *testing.T) {
	t.Parallel()
	for _, ack := range []string{"stream", "local"} {
		t.Run(ack, func(t *testing.T) {
			t.Parallel()
			broker := startNATS(t, "")
			network := testkit.StartBlackholeProxy(t, broker.addr)
			web := testkit.FreeAddr(t)
			old := startNode(t, "--ack", ack, "--nats", "nats://"+network.Addr, "--http", web)
			successor := startNode(t, "--replica-of", "main", "--nats", broker.url)
			old.awaitReply("1", "set", "k", "x")

			old.do("catchup", "60000")
			successor.awaitSync(old)

			network.Blackhole()
			successor.promote("this node is the master")
			successor.do("set", "k", "y")
			old.mustRefuse("not caught up", "catchup", "100")

			// With --ack local a master accepts writes without NATS, so it rightly stays healthy.
			if ack == "stream" {
				old.mustNotClaimCurrent(web)
			}
		})
	}
}

func TestCatchupFailsOverDataThatIsKnownToBeWrong(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	replica := startNode(t, "--replica-of", master.feed)
	master.do("set", "k", "v")
	replica.awaitSync(master)

	replica.tamperString("k", "rot")
	replica.mustVerify("", 1, `different: kv "k"`)
	replica.awaitFollowing(sink.OutOfSync, "verify")
	replica.mustRefuse("verify has found", "catchup", "60000")

	replica.mustVerify("--repair", 0, `different: kv "k"`)
	replica.awaitHealthy()
	replica.do("catchup", "60000")
}

// A damaged replica shows OUT_OF_SYNC. That state must not hide that its master has gone.
func TestDamagedReplicaNamesNoUnreachableLeader(t *testing.T) {
	t.Parallel()
	_, master, replica := startMasterAndReplica(t)
	value := randomValue(rand.New(rand.NewPCG(13, 13)), 20_000)
	master.do("multi_set", "a block of its own", value[:8000], "k", value)
	replica.awaitSync(master)
	replica.damageWhileRunning(value[10_000:10_016])
	replica.awaitFollowing(sink.OutOfSync, "damaged")
	replica.await("its master", func(s daemon.Status) bool { return s.Leader == master.addr })

	master.stop()
	replica.await("that it knows no leader", func(s daemon.Status) bool { return s.Leader == "" })
}

// A relay restarts while its connection to the master drops all traffic, so it hangs in its first dial and
// has no replication state yet. Its own replica must not become healthy meanwhile.
func TestSinkOfAStartingRelayIsNotInSync(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	network := testkit.StartBlackholeProxy(t, master.natsAddr)
	relay := startNode(t, "--replica-of", "nats://"+network.Addr+"/main", "--feed", "main")
	leaf := startNode(t, "--replica-of", relay.feed)
	leaf.awaitSync(master)

	relay.stop()
	leaf.awaitFollowing(sink.Disconnected, "")
	network.Blackhole()
	master.do("set", "k", "unseen")

	before := len(leaf.log.String())
	client := leaf.client()
	ctx, cancel := context.WithCancel(t.Context())
	wasHealthy := make(chan bool, 1)
	go func() {
		healthy := false
		for !healthy && transport.Sleep(ctx, 20*time.Millisecond) {
			reply, err := client.Do(t.Context(), "jet", "status")
			healthy = err == nil && strings.Contains(fmt.Sprint(reply.Values), `"healthy":true`)
		}
		wasHealthy <- healthy
	}()
	defer cancel()

	relay.start()
	leaf.awaitFollowing(sink.Disconnected, "relay "+relay.addr)
	cancel()
	if <-wasHealthy {
		t.Errorf("the relay's sink was healthy without the master's last write:\n%s", leaf.log.String()[before:])
	}
}

func TestWaitCountsNoReplicaWithWrongData(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	replica := startNode(t, "--replica-of", master.feed)
	master.do("set", "k", "v")
	replica.awaitSync(master)

	replica.tamperString("k", "rot")
	replica.mustVerify("", 1, `different: kv "k"`)

	client := master.client()
	testkit.MustDo(t, client, "set", "waited", "1")
	master.await("the replica with its finding, and the write", func(s daemon.Status) bool {
		return len(s.Sinks) == 1 && s.Sinks[0].State == string(sink.OutOfSync) && s.Sinks[0].Position == s.Position
	})
	if got := testkit.MustDo(t, client, "wait", "1", "100")[0]; got != "0" {
		t.Errorf("wait counts %s replicas, although the only one cannot take over", got)
	}
}
