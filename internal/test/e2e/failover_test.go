package e2e

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check automatic failover: which node gets the lease, and how clients find it.

// The leader is stopped, killed and cut off in turn. Each time, clients must find the new one by /healthz,
// by a standby's refusal, and by the Sentinel protocol.
func TestClientsFindTheLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t, brokers{startNATS(t, "")}, "--ack", "stream", "--auth", "secret")
	web := map[*node]string{}
	var sentinels []string
	for _, n := range c.nodes {
		web[n] = testkit.FreeAddr(t)
		sentinels = append(sentinels, n.addr)
		n.args = append(n.args, "--http", web[n])
	}

	c.start()
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName:       "main",
		SentinelAddrs:    sentinels,
		Password:         "secret",
		SentinelPassword: "secret",
	})
	defer client.Close()

	var old *node
	for i, end := range []func(*node){(*node).stop, (*node).kill, c.cut, func(*node) {}} {
		leader := c.awaitStable()
		if leader == old {
			t.Fatalf("%s still leads", old.addr)
		}

		for _, n := range c.nodes {
			response, err := http.Get("http://" + web[n] + "/healthz?role=master")
			if err != nil {
				t.Fatal(err)
			}
			response.Body.Close()
			if (response.StatusCode == http.StatusOK) != (n == leader) {
				t.Errorf("/healthz?role=master on %s gave %s, and %s leads", n.addr, response.Status, leader.addr)
			}
			if n != leader {
				n.mustRefuse("send writes to "+leader.addr, "set", "k", "v")
			}
		}

		testkit.Eventually(t, func() string {
			err := client.HSet(t.Context(), "leaders", i, leader.addr).Err()
			return testkit.Unless(err == nil, "go-redis does not find the leader: %v", err)
		})

		old = leader
		if i < 3 {
			end(old)
			awaitLeader(c.except(old)...)
			c.restore(old)
			if !old.running() {
				old.start()
			}
		}
	}
	c.mustConverge().want("4", "hsize", "leaders")
}

func TestRefusalNamesTheAdvertisedAddress(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	leader := awaitLeader(startNode(t, "--failover", "--nats", broker.url, "--advertise", "db1.example:8888"))
	standby := startNode(t, "--failover", "--nats", broker.url)
	outsider := startNode(t, "--replica-of", "main", "--nats", broker.url)
	standby.awaitSync(leader)
	outsider.awaitSync(leader)
	standby.mustRefuse("send writes to db1.example:8888", "set", "k", "v")
	mustFail(t, "the lease picks the leader", "promote", "--addr", standby.addr)
	mustFail(t, "does not hand over", "promote", "--force", "--addr", outsider.addr)
	mustFail(t, "needs a broker that outlives this node", "serve", "--failover")
	leader.do("set", "k", "v")
}

// The lease lasts far longer than the test waits, so only a handover can explain a new leader.
func TestPlannedStopHandsOver(t *testing.T) {
	t.Parallel()
	c := newCluster(t, brokers{startNATS(t, "")}, "--lease", "1h")

	// An empty node waits a quarter of the lease before it competes, to let nodes with data go first. So
	// the first node gets some data before the cluster starts.
	first := c.nodes[0]
	args := first.args
	first.args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--failover" })
	first.start()
	first.want("1", "incr", "n")

	first.stop()
	first.args = args
	c.start()
	for _, want := range []string{"2", "3", "4"} {
		leader := c.awaitStable()
		leader.want(want, "incr", "n")
		leader.stop()
		awaitLeader(c.except(leader)...).want(want, "get", "n")
		leader.start()
	}

	for _, n := range c.except(c.mustConverge()) {
		if l := n.status().Following[0]; l.OutOfSyncCount != 0 {
			t.Errorf("%s copied again: %+v", n.addr, l)
		}
	}
}

// A leader that is cut off from NATS stops accepting writes before another node starts to. When it
// returns, it saves its unpublished write to a file and follows the new leader.
func TestCutLeaderStopsBeforeAnotherStarts(t *testing.T) {
	t.Parallel()
	c := newCluster(t, brokers{startNATS(t, "")}).start()
	old := c.awaitStable()
	old.do("set", "kept", "1")
	c.mustConverge()

	c.cut(old)
	old.do("set", "lost", "2")
	var successor *node
	testkit.Eventually(t, func() string {
		i := slices.IndexFunc(c.except(old), (*node).isLeader)
		if _, err := old.try("del", "absent"); i >= 0 && err == nil {
			t.Fatal("two nodes take writes")
		}
		successor = c.except(old)[max(i, 0)]
		return testkit.Unless(i >= 0, "no other node leads")
	})

	old.mustRefuse("not caught up", "catchup", "100")
	successor.do("set", "new", "3")
	c.restore(old)
	c.mustConverge().want("kept,1,new,3", "scan", "", "", "10")
	if saved := old.savedChanges(); len(saved) == 0 || saved[0] != "set lost 2" {
		t.Errorf("the old leader saved %q", saved)
	}
}

func TestLeaderKeepsItsWritesThroughABrokerOutage(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, "")
	c := newCluster(t, brokers{broker}).start()
	leader := c.awaitStable()
	broker.kill()
	leader.do("set", "unpublished", "1")
	leader.awaitRole(daemon.RoleReplica)
	broker.start()
	c.mustConverge().want("1", "get", "unpublished")
}

// The only node with all the data is stopped. The cluster must stay without a leader until it returns.
func TestWipedOrHalfCopiedNodeNeverLeads(t *testing.T) {
	t.Parallel()
	c := newCluster(t, brokers{startNATS(t, "")}, "--ack", "stream")
	full := c.nodes[0]
	half := c.nodes[1]
	wiped := c.nodes[2]
	wiped.start()
	awaitLeader(wiped).fillForSlowCopy()
	full.args = append(full.args, "--sync-speed", "8KiB")
	full.start()
	full.awaitSync(wiped)

	wiped.stop()
	awaitLeader(full)
	half.start()
	half.awaitHalfCopied()
	full.stop()
	if err := os.RemoveAll(wiped.dir); err != nil {
		t.Fatal(err)
	}

	wiped.start()

	half.awaitLog("unfinished COPY")
	wiped.awaitLog("needs a COPY from a leader first")

	// By this time an empty node that was eligible would have competed for the lease.
	wiped.await("its uptime", func(s daemon.Status) bool { return s.UptimeSeconds > 2 })
	if strings.Contains(half.log.String(), "msg=leading") || strings.Count(wiped.log.String(), "msg=leading") != 1 {
		t.Fatal("a node without the data has led")
	}
	wiped.mustRefuse("replica", "set", "k", "v")
	wiped.mustRefuse("no complete copy", "get", "bulk1")

	full.args = full.args[:len(full.args)-2]
	full.start()
	half.awaitFollowing(sink.Sync, "")
	if keys := strings.Count(c.mustConverge().do("keys", "", "", "1000"), "bulk"); keys != 128 {
		t.Errorf("%d keys are left of 128", keys)
	}
}

// The old leader holds an unpublished write, and the node that succeeded it is gone. The old leader is not
// eligible for the lease until an operator promotes it with --force.
func TestDivergedNodeLeadsOnlyByForce(t *testing.T) {
	t.Parallel()
	c := newCluster(t, brokers{startNATS(t, "")})
	old := c.nodes[0]
	gone := c.nodes[1]
	fresh := c.nodes[2]
	old.start()
	awaitLeader(old)
	gone.start()
	gone.awaitSync(old)

	c.cut(old)
	old.do("set", "unpublished", "1")
	awaitLeader(gone).kill()
	old.stop()
	c.restore(old)
	old.start()
	fresh.start()
	old.awaitLog("needs a COPY from a leader first")

	old.stop()
	args := old.args
	old.args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--failover" })
	old.args = append(old.args, "--replica-of", "main")
	old.start()
	old.promote("is lost here", "--force")
	awaitLeader(fresh).want("1", "get", "unpublished")

	old.stop()
	old.args = args
	old.start()
	old.mustEqual(fresh)
}

func TestStreamReplicasCanBeRaised(t *testing.T) {
	t.Parallel()
	b := startBrokers(t)
	n := awaitLeader(startNode(t, "--failover", "--nats", b.url()))
	n.awaitLog("give --stream-replicas 3")
	n.stop()
	n.args = append(n.args, "--stream-replicas", "3")
	n.start()
	c := cluster{t: t, nodes: []*node{n}, natsAddrs: b.addrs()}
	c.awaitStable().do("set", "k", "v") // awaitStable waits for three copies of the stream and the lease.
}

func TestLeaderLeavesAnIsolatedBroker(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for two connections to time out")
	}
	t.Parallel()

	// The first server belongs to a cluster whose peers never answer. The second server works.
	isolated := startNATS(t, clusterConfigs(t)[0])
	working := startNATS(t, "")
	network := testkit.StartNetworkProxy(t, working.addr, 0)
	network.Cut()
	n := startNode(t, "--failover", "--nats", "nats://"+isolated.addr+","+network.Addr)
	n.awaitLog("not eligible for the lease")

	network.Restore()
	// The source connects after the lease does, and may get either server.
	awaitLeader(n).do("set", "k", "v")
}
