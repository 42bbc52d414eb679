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
	// One server of a cluster whose peers never answer, and one that works.
	isolated := startNATS(t, clusterConfigs(t)[0])
	working := startNATS(t, "")
	link := testkit.StartNetworkLink(t, working.addr, 0)
	link.Cut()
	n := startNode(t, "--failover", "--nats", "nats://"+isolated.addr+","+link.Addr)
	n.awaitLog("cannot stand for the lease")
	link.Restore()
	// The source's connection is made after the lease's, to either server.
	awaitLeader(n).do("set", "k", "v")
}
