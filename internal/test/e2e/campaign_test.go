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

// fault strikes a settled cluster, and returns how to mend it.
type fault struct {
	name string
	// resume is how soon writes must go on, on a machine that does nothing else.
	resume time.Duration
	strike func(c *cluster, leader *node) (mend func())
}

func killed(p *process) func() {
	p.kill()
	return p.start
}

func paused(p *process) func() {
	p.signal(syscall.SIGSTOP)
	return func() { p.signal(syscall.SIGCONT) }
}

func stopped(p *process) func() {
	p.stop()
	return p.start
}

const (
	afterDeath = 15 * time.Second
	afterStop  = time.Second
)

var (
	killLeader  = fault{"kill -9", afterDeath, func(_ *cluster, n *node) func() { return killed(&n.process) }}
	pauseLeader = fault{"SIGSTOP", afterDeath, func(_ *cluster, n *node) func() { return paused(&n.process) }}
	stopLeader  = fault{"planned stop", afterStop, func(_ *cluster, n *node) func() { return stopped(&n.process) }}
	cutLeader   = fault{"cut link", afterDeath, func(c *cluster, n *node) func() {
		c.cut(n)
		return func() { c.restore(n) }
	}}
	killNATS = fault{"kill -9 of the feed's NATS leader", afterDeath, func(c *cluster, _ *node) func() {
		return killed(&c.brokers[c.natsLeader(transport.StreamName("main"))].process)
	}}
	killLeaseNATS = fault{"kill -9 of the lease's NATS leader", afterDeath, func(c *cluster, _ *node) func() {
		return killed(&c.brokers[c.natsLeader(lease.Stream("main"))].process)
	}}
	// A NATS leader that wakes up answers for a while as if it still led.
	pauseNATS = fault{"SIGSTOP of the feed's NATS leader", afterDeath, func(c *cluster, _ *node) func() {
		return paused(&c.brokers[c.natsLeader(transport.StreamName("main"))].process)
	}}
	stopFeedHost = fault{"planned stop of the feed's NATS leader", afterStop, func(c *cluster, _ *node) func() {
		return stopped(&c.nodes[c.natsLeader(transport.StreamName("main"))].process)
	}}
	killFeedHost = fault{"kill -9 of the feed's NATS leader", afterDeath, func(c *cluster, _ *node) func() {
		return killed(&c.nodes[c.natsLeader(transport.StreamName("main"))].process)
	}}
)

func TestFailoverCampaign(t *testing.T) {
	t.Parallel()
	c := newCluster(t, startBrokers(t), "--ack", "stream").start()
	campaign(t, c, 4, killLeader, pauseLeader, cutLeader, killNATS, stopLeader, killLeaseNATS, pauseNATS)
}

func TestFailoverCampaignEmbedded(t *testing.T) {
	t.Parallel()
	c := newEmbeddedCluster(t, "--ack", "stream").start()
	campaign(t, c, 3, stopLeader, stopFeedHost, killLeader, pauseLeader, killFeedHost)
}

// campaign goes round the faults while clients write. With FAILOVER_ROUNDS it
// runs so many rounds, with busier clients, and also holds each to its time.
func campaign(t *testing.T, c *cluster, rounds int, faults ...fault) {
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
	c.settle()
	load := startWriters(t, c.nodes, pause)
	outages := map[string][]time.Duration{}
	for round := range rounds {
		f := faults[round%len(faults)]
		leader := c.settle()
		load.awaitProgress()
		began := time.Now()
		mend := f.strike(c, leader)
		load.awaitProgress()
		if f.resume == afterDeath {
			// A lease that cannot be renewed runs out only later.
			time.Sleep(5*time.Second - time.Since(began))
			load.awaitProgress()
		}
		outage := load.longestGap(began).Round(10 * time.Millisecond)
		t.Logf("round %d, %s: no write for %v", round+1, f.name, outage)
		mend()
		outages[f.name] = append(outages[f.name], outage)
		if long != "" && outage > f.resume {
			t.Errorf("writes must resume within %v", f.resume)
			break // while the logs still end with this round
		}
	}
	c.settle()
	load.awaitProgress()
	load.stop()
	for _, f := range faults {
		if times := outages[f.name]; len(times) > 0 {
			slices.Sort(times)
			t.Logf("%s: %v", f.name, times)
		}
	}
	load.check(c.mustAgree())
}
