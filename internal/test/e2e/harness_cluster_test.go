package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/feed/lease"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This file sets up failover clusters, and finds their leaders.

// cluster is three nodes with --failover.
type cluster struct {
	t        testing.TB
	nodes    []*node
	brokers  brokers // This is nil if the brokers are embedded in the nodes.
	networks map[*node][]*testkit.NetworkProxy
	// natsAddrs are the NATS servers' own addresses, which cut does not affect.
	natsAddrs []string
}

// newCluster returns three nodes that have not started. Each reaches the brokers through network proxies of
// its own, so that a test can cut one node off.
func newCluster(t testing.TB, b brokers, args ...string) *cluster {
	c := &cluster{t: t, brokers: b, networks: map[*node][]*testkit.NetworkProxy{}, natsAddrs: b.addrs()}
	for range 3 {
		var networks []*testkit.NetworkProxy
		var addrs []string
		for _, s := range b {
			network := testkit.StartNetworkProxy(t, s.addr, 0)
			networks = append(networks, network)
			addrs = append(addrs, network.Addr)
		}

		url := "nats://" + strings.Join(addrs, ",")
		flags := []string{"--failover", "--nats", url, "--stream-replicas", fmt.Sprint(len(b))}
		n := newNode(t, append(flags, args...)...)
		c.nodes = append(c.nodes, n)
		c.networks[n] = networks
	}
	return c
}

// newEmbeddedCluster returns three nodes that have not started, whose embedded brokers form a NATS
// cluster.
func newEmbeddedCluster(t testing.TB, args ...string) *cluster {
	c := &cluster{t: t}
	for _, config := range clusterConfigs(t) {
		flags := []string{"--failover", "--nats-config", writeFile(t, "nats.conf", config), "--stream-replicas", "3"}
		n := newNode(t, append(flags, args...)...)
		c.nodes = append(c.nodes, n)
		c.natsAddrs = append(c.natsAddrs, n.natsAddr)
	}
	return c
}

func (c *cluster) start() *cluster {
	c.t.Helper()
	for _, n := range c.nodes {
		n.start()
	}
	return c
}

// except returns all nodes other than n.
func (c *cluster) except(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(other *node) bool { return other == n })
}

// cut disconnects a node from all brokers, until restore is called.
func (c *cluster) cut(n *node) {
	for _, network := range c.networks[n] {
		network.Cut()
	}
}

func (c *cluster) restore(n *node) {
	for _, network := range c.networks[n] {
		network.Restore()
	}
}

// isLeader reports whether the node says that it is a healthy master. A node that is dead or paused gives
// false after a short timeout.
func (n *node) isLeader() bool {
	ctx, cancel := context.WithTimeout(n.t.Context(), 300*time.Millisecond)
	defer cancel()
	client, err := n.dial(ctx)
	if err != nil {
		return false
	}
	defer client.Close()

	var s daemon.Status
	reply, err := client.Do(ctx, "jet", "status")
	if err != nil || len(reply.Values) != 1 || json.Unmarshal([]byte(reply.Values[0]), &s) != nil {
		return false
	}
	return s.Role == daemon.RoleMaster && s.Healthy
}

// awaitLeader waits until one of the nodes accepts writes, and returns it.
func awaitLeader(nodes ...*node) (leader *node) {
	nodes[0].t.Helper()
	testkit.Eventually(nodes[0].t, func() string {
		i := slices.IndexFunc(nodes, (*node).isLeader)
		leader = nodes[max(i, 0)]
		return testkit.Unless(i >= 0, "no node leads")
	})
	return leader
}

// awaitStable waits until one node leads, the others are in SYNC with it, and every NATS server has caught
// up. It returns the leader.
func (c *cluster) awaitStable() (leader *node) {
	c.t.Helper()
	if len(c.natsAddrs) > 1 {
		c.natsLeader(transport.StreamName("main"))
		c.natsLeader(lease.StreamName("main"))
	}

	testkit.Eventually(c.t, func() string {
		leader = awaitLeader(c.nodes...)
		for _, n := range c.except(leader) {
			if s := n.status(); !s.Healthy || s.Leader != leader.addr {
				return fmt.Sprintf("%s does not follow %s: %+v", n.addr, leader.addr, s)
			}
		}
		return ""
	})
	return leader
}

// natsLeader waits until a stream has three current copies, and returns the index of the NATS server that
// leads it.
func (c *cluster) natsLeader(stream string) (server int) {
	c.t.Helper()
	address, err := transport.ParseAddress("nats://" + strings.Join(c.natsAddrs, ",") + "/main")
	if err != nil {
		c.t.Fatal(err)
	}

	conn, err := transport.Dial(address, "test", nil)
	if err != nil {
		c.t.Fatal(err)
	}
	defer conn.Close()

	testkit.Eventually(c.t, func() string {
		ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
		defer cancel()
		s, err := conn.JS.Stream(ctx, stream)
		if err != nil {
			return stream + ": " + err.Error()
		}

		group := s.CachedInfo().Cluster
		_, err = fmt.Sscan(group.Leader, &server)
		behind := slices.ContainsFunc(group.Replicas, func(p *jetstream.PeerInfo) bool {
			return !p.Current || p.Offline || p.Active > 2*time.Second
		})
		return testkit.Unless(err == nil && len(group.Replicas) == 2 && !behind,
			"%s does not have three current copies: %+v", stream, group)
	})
	return server
}

// mustConverge fails the test unless all nodes come to hold the same data, and returns the leader. Nothing
// may write to the cluster meanwhile.
func (c *cluster) mustConverge() (leader *node) {
	c.t.Helper()
	leader = c.awaitStable()
	for _, n := range c.except(leader) {
		n.mustEqual(leader)
	}
	return leader
}

// startInTurn starts the nodes so that the first leads, and the others follow it.
func startInTurn(nodes ...*node) {
	nodes[0].start()
	awaitLeader(nodes[0])
	for _, n := range nodes[1:] {
		n.start()
		n.awaitSync(nodes[0])
	}
}
