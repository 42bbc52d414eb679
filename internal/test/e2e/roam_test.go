package e2e

import (
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func TestLeaderLeavesAnIsolatedBroker(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out two connections' patience")
	}
	t.Parallel()
	// The first server belongs to a cluster whose peers never answer. The second server works.
	isolated := startNATS(t, clusterConfigs(t)[0])
	working := startNATS(t, "")
	link := testkit.StartNetworkLink(t, working.addr, 0)
	link.Cut()
	n := startNode(t, "--failover", "--nats", "nats://"+isolated.addr+","+link.Addr)
	n.awaitLog("cannot stand for the lease")
	link.Restore()
	// The source connects after the lease does, and may get either server.
	awaitLeader(n).do("set", "k", "v")
}
