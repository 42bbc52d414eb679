package e2e

import (
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/lease"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// The failover campaign injects one fault after another into a cluster under writes. It measures each
// outage, and checks that no acknowledged write is lost or applied twice.

// clusterFault is a fault that can be injected into a stable failover cluster. inject returns a function
// that ends the fault.
type clusterFault struct {
	name string
	// maxOutage is how soon writes must resume, on a machine that is otherwise idle.
	maxOutage time.Duration
	inject    func(c *cluster, leader *node) (undo func())
}

func injectKill(p *process) func() {
	p.kill()
	return p.start
}

func injectPause(p *process) func() {
	p.signal(syscall.SIGSTOP)
	return func() { p.signal(syscall.SIGCONT) }
}

func injectStop(p *process) func() {
	p.stop()
	return p.start
}

// These are the longest outages that the campaign accepts, after a failure and after a planned stop.
const (
	crashOutage    = 15 * time.Second
	handoverOutage = time.Second
)

var (
	killLeader = clusterFault{
		name:      "kill -9",
		maxOutage: crashOutage,
		inject: func(_ *cluster, n *node) func() {
			return injectKill(&n.process)
		},
	}
	pauseLeader = clusterFault{
		name:      "SIGSTOP",
		maxOutage: crashOutage,
		inject: func(_ *cluster, n *node) func() {
			return injectPause(&n.process)
		},
	}
	stopLeader = clusterFault{
		name:      "planned stop",
		maxOutage: handoverOutage,
		inject: func(_ *cluster, n *node) func() {
			return injectStop(&n.process)
		},
	}
	cutLeader = clusterFault{
		name:      "cut connection",
		maxOutage: crashOutage,
		inject: func(c *cluster, n *node) func() {
			c.cut(n)
			return func() { c.restore(n) }
		},
	}
	killNATS = clusterFault{
		name:      "kill -9 of the feed's NATS leader",
		maxOutage: crashOutage,
		inject: func(c *cluster, _ *node) func() {
			return injectKill(&c.brokers[c.natsLeader(transport.StreamName("main"))].process)
		},
	}
	killLeaseNATS = clusterFault{
		name:      "kill -9 of the lease's NATS leader",
		maxOutage: crashOutage,
		inject: func(c *cluster, _ *node) func() {
			return injectKill(&c.brokers[c.natsLeader(lease.StreamName("main"))].process)
		},
	}
	// A NATS leader that resumes after a pause answers for a while as if it were still the leader.
	pauseNATS = clusterFault{
		name:      "SIGSTOP of the feed's NATS leader",
		maxOutage: crashOutage,
		inject: func(c *cluster, _ *node) func() {
			return injectPause(&c.brokers[c.natsLeader(transport.StreamName("main"))].process)
		},
	}

	// These two are for a cluster of embedded brokers, where a NATS server is part of a node.
	stopFeedHost = clusterFault{
		name:      "planned stop of the feed's NATS leader",
		maxOutage: handoverOutage,
		inject: func(c *cluster, _ *node) func() {
			return injectStop(&c.nodes[c.natsLeader(transport.StreamName("main"))].process)
		},
	}
	killFeedHost = clusterFault{
		name:      "kill -9 of the feed's NATS leader",
		maxOutage: crashOutage,
		inject: func(c *cluster, _ *node) func() {
			return injectKill(&c.nodes[c.natsLeader(transport.StreamName("main"))].process)
		},
	}
)

func TestFailoverCampaign(t *testing.T) {
	t.Parallel()
	c := newCluster(t, startBrokers(t), "--ack", "stream").start()
	runFailoverCampaign(t, c, 4, killLeader, pauseLeader, cutLeader, killNATS, stopLeader, killLeaseNATS, pauseNATS)
}

func TestFailoverCampaignEmbedded(t *testing.T) {
	t.Parallel()
	c := newEmbeddedCluster(t, "--ack", "stream").start()
	runFailoverCampaign(t, c, 3, stopLeader, stopFeedHost, killLeader, pauseLeader, killFeedHost)
}

// runFailoverCampaign injects one fault in each round while clients write, and then checks that the
// clients' history is linearizable. FAILOVER_ROUNDS overrides the number of rounds, makes the clients
// busier, and also enforces each fault's maxOutage.
func runFailoverCampaign(t *testing.T, c *cluster, rounds int, faults ...clusterFault) {
	pause := 25 * time.Millisecond
	long := os.Getenv("FAILOVER_ROUNDS")
	if long != "" {
		var err error
		if rounds, err = strconv.Atoi(long); err != nil {
			t.Fatal("FAILOVER_ROUNDS: ", err)
		}
		pause = 10 * time.Millisecond
	} else if testing.Short() {
		rounds = 2
	}

	c.awaitStable()
	load := startWriters(t, c.nodes, pause)
	outages := map[string][]time.Duration{}
	for round := range rounds {
		f := faults[round%len(faults)]
		leader := c.awaitStable()
		load.awaitProgress()
		began := time.Now()
		undo := f.inject(c, leader)
		load.awaitProgress()
		if f.maxOutage == crashOutage {
			// The outage may not have begun yet, because a lease that cannot be renewed takes time to
			// expire.
			time.Sleep(5*time.Second - time.Since(began))
			load.awaitProgress()
		}

		outage := load.longestGap(began).Round(10 * time.Millisecond)
		t.Logf("round %d, %s: no write for %v", round+1, f.name, outage)
		undo()
		outages[f.name] = append(outages[f.name], outage)
		if long != "" && outage > f.maxOutage {
			t.Errorf("writes must resume within %v", f.maxOutage)
			break // Stop now, so that the end of each log shows this round.
		}
	}

	c.awaitStable()
	load.awaitProgress()
	load.stop()
	for _, f := range faults {
		if times := outages[f.name]; len(times) > 0 {
			slices.Sort(times)
			t.Logf("%s: %v", f.name, times)
		}
	}
	load.check(c.mustConverge())
}
