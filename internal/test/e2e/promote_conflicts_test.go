package e2e

import (
	"strings"
	"sync"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests check which node wins when a promotion competes with another one, or with the old master.

// promoteAtOnce promotes both nodes together, and fails the test unless exactly one succeeds.
func promoteAtOnce(t *testing.T, nodes [2]*node, flags ...string) (winner, loser *node) {
	t.Helper()
	var output [2]string
	var status [2]int
	var both sync.WaitGroup

	for i, n := range nodes {
		both.Go(func() {
			stdout, stderr, code := run(t, append([]string{"promote", "--addr", n.addr}, flags...)...)
			output[i] = stdout + stderr
			status[i] = code
		})
	}

	both.Wait()
	if (status[0] == 0) == (status[1] == 0) {
		t.Fatalf("the two promotions ended with %v, and said %q", status, output)
	}

	if status[0] == 0 {
		return nodes[0], nodes[1]
	}
	return nodes[1], nodes[0]
}

func TestOneOfTwoPromotionsSucceeds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags      string
		alive, gap bool
	}{
		"dead master":         {},
		"dead master, forced": {flags: "--force"},
		"live master, forced": {flags: "--force", alive: true},
		"gap, forced":         {flags: "--force", gap: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker, master, first := startMasterAndReplica(t, "--retention", "1MiB")
			replicas := [2]*node{first, startNode(t, "--nats", broker.url, "--replica-of", "main")}
			master.do("set", "k", "v")
			for _, n := range replicas {
				n.awaitSync(master)
			}

			if c.gap {
				replicas[0].stop()
				replicas[1].stop()
				overflowRetention(master)
			}

			if !c.alive {
				master.stop()
			}
			if c.gap {
				replicas[0].start()
				replicas[1].start()
			}

			winner, loser := promoteAtOnce(t, replicas, strings.Fields(c.flags)...)
			winner.do("set", "k", "won")
			loser.awaitReply("won", "get", "k")
			loser.mustRefuse("replica", "set", "k", "lost")
		})
	}
}

// A replica is promoted with --force while it is cut off, and another is later promoted through the
// broker. The forced node must yield to that one, whether or not it restarts in between.
func TestForceWithoutABrokerGivesWayToALaterMaster(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{true, false} {
		name := "running"
		if restart {
			name = "stored"
		}

		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker, master, later := startMasterAndReplica(t)
			network := testkit.StartNetworkProxy(t, broker.addr, 0)
			forced := startNode(t, "--nats", "nats://"+network.Addr, "--replica-of", "main")
			forced.awaitSync(master)
			later.awaitSync(master)

			master.stop()
			network.Cut()
			forced.promote("is lost here", "--force")
			forced.do("set", "k", "forced")
			if restart {
				forced.kill()
			}

			later.promote("this node is the master")
			later.do("set", "k", "later")
			later.stop()

			network.Restore()
			if restart {
				forced.start()
			}
			forced.awaitLog("fenced")

			later.start()
			forced.awaitReply("later", "get", "k")
			later.want("later", "get", "k")
			forced.mustHaveSaved("set k forced")
		})
	}
}

// The master's restart opens an epoch that the forced node has never seen. That epoch is older than the
// promotion, so the forced node wins.
func TestForceWithoutABrokerOverrulesAnEarlierMaster(t *testing.T) {
	t.Parallel()
	broker, master, forced := startMasterAndReplica(t)
	forced.awaitSync(master)
	forced.stop()
	master.stop()
	master.start()
	master.do("set", "k", "earlier")
	master.stop()
	broker.stop()
	forced.start()
	forced.promote("is lost here", "--force")
	forced.do("set", "k", "forced")
	forced.kill()

	broker.start()
	forced.start()
	forced.await("its feed", func(s daemon.Status) bool {
		return len(s.Publishing) == 1 && s.Publishing[0].Published == s.Position
	})
	master.start()
	master.awaitReply("forced", "get", "k")
}

// The old master's embedded broker comes back with it, so it publishes a new epoch before the forced node
// can reach the feed. The forced node must still win.
func TestForceWithoutABrokerOverrulesItsMasterAfterARestart(t *testing.T) {
	t.Parallel()
	master := startNode(t)
	network := testkit.StartNetworkProxy(t, master.natsAddr, 0)
	forced := startNode(t, "--replica-of", "nats://"+network.Addr+"/main")
	forced.awaitSync(master)

	master.kill()
	network.Cut()
	forced.stop()
	forced.start()
	forced.promote("is lost here", "--force")
	forced.do("set", "k", "forced")

	master.start()
	master.await("its new epoch in the feed", func(s daemon.Status) bool {
		return s.Publishing[0].Published == s.Position
	})

	network.Restore()
	master.awaitReply("forced", "get", "k")
	forced.want("forced", "get", "k")
}
