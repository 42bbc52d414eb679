package e2e

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// The fault campaign injects random, overlapping faults into a full topology under writes. This file sets
// the processes up and runs the campaign.

// faultCampaign is a set of processes that takes writes while faults are injected:
//
//	mirror <-> master -> relay -> leaf
//	                  -> replica
//	                  -> tail
//
// docs/reference/faults.md lists the properties that it checks.
type faultCampaign struct {
	t   *testing.T
	rng *rand.Rand

	broker      *natsServer
	members     []*member
	networks    map[string]*testkit.NetworkProxy
	feeds       []hostedFeed
	tail        process
	tailChecker *tailChecker

	writing    sync.RWMutex // Each write holds a read lock, so the write lock pauses all writers.
	active     map[string]*activeFault
	watermarks []watermark
	audits     int
}

// activeFault is a fault that has been injected and has not ended yet.
type activeFault struct {
	kind string
	undo func()
}

// member is a node of the campaign. own models the writes that clients send to this node, and follows
// models those that it receives by replication. Either may be nil.
type member struct {
	*node
	name         string
	redis        *redis.Client
	own, follows *scriptModel
}

// envNumber returns the integer in an environment variable, or a default if it is not set.
func envNumber(t *testing.T, name string, fallback int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(fallback)))
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

// The campaign runs once with a mirror and once without. CAMPAIGN_FAULTS sets the number of faults, and
// CAMPAIGN_SEED selects the writes and the faults.
func TestFaultCampaign(t *testing.T) {
	t.Parallel()
	defaultFaults := 12
	if testing.Short() {
		defaultFaults = 4
	}

	faults := envNumber(t, "CAMPAIGN_FAULTS", defaultFaults)
	seed := envNumber(t, "CAMPAIGN_SEED", 1)
	for i, name := range []string{"mirrored", "plain"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newFaultCampaign(t, uint64(2*seed+i), name == "mirrored").run(faults)
		})
	}
}

// newFaultCampaign starts all processes. Each reaches NATS through a network proxy that can be cut.
func newFaultCampaign(t *testing.T, seed uint64, mirrored bool) *faultCampaign {
	c := &faultCampaign{
		t:        t,
		rng:      rand.New(rand.NewPCG(seed, 0)),
		broker:   startNATS(t, ""),
		networks: map[string]*testkit.NetworkProxy{},
		active:   map[string]*activeFault{},
	}

	via := func(name, addr string) string {
		c.networks[name] = testkit.StartNetworkProxy(t, addr, 0)
		return "nats://" + c.networks[name].Addr
	}

	join := func(name string, own, follows *writeScript, args ...string) *member {
		// The retention is small and COPY is slow, so that faults often cause gaps and interrupt COPYs.
		args = append(args, "--retention", "1MiB", "--sync-speed", "2MiB", "--write-buffer-size", "1MiB")
		m := &member{name: name, node: startNode(t, args...)}
		m.redis = redisClient(t, m.addr)
		if own != nil {
			m.own = &scriptModel{writeScript: own}
		}
		if follows != nil {
			m.follows = &scriptModel{writeScript: follows}
		}
		c.members = append(c.members, m)
		return m
	}

	a := &writeScript{prefix: "a:", seed: seed << 8}
	hub := c.broker.addr
	c.feeds = []hostedFeed{{name: "a", host: "broker", addr: hub}, {name: "relay", host: "broker", addr: hub}}
	if mirrored {
		b := &writeScript{prefix: "b:", seed: seed<<8 + 1}
		mirror := join("mirror", b, a, "--mirror", via("mirror", hub)+"/a")
		join("master", a, b, "--nats", via("master", hub), "--feed", "a",
			"--mirror", via("master's mirror", mirror.natsAddr)+"/main")
		c.feeds = append(c.feeds, hostedFeed{name: "main", host: "mirror", addr: mirror.natsAddr})
	} else {
		join("master", a, nil, "--nats", via("master", hub), "--feed", "a")
	}

	join("replica", nil, a, "--nats", via("replica", hub), "--replica-of", "a")
	join("relay", nil, a, "--nats", via("relay", hub), "--replica-of", "a", "--feed", "relay")
	join("leaf", nil, a, "--nats", via("leaf", hub), "--replica-of", "relay")
	c.tailChecker = &tailChecker{scriptModel: scriptModel{writeScript: a}, t: t}
	c.tail.args = []string{"tail", via("tail", hub) + "/a", "--checkpoint", filepath.Join(t.TempDir(), "checkpoint")}
	c.tail.registerCleanup(t)
	c.startTail()
	return c
}

// startTail starts the tail command, with its events going to the tailChecker.
func (c *faultCampaign) startTail() {
	c.tailChecker.partial = nil // A kill may have cut the last line short.
	cmd := exec.Command(binary, c.tail.args...)
	done := make(chan struct{})
	cmd.Stdout = c.tailChecker
	cmd.Stderr = &c.tail.log
	c.must(cmd.Start())
	c.tail.cmd = cmd
	c.tail.done = done
	go func() {
		_ = cmd.Wait() // watch notices an exit that no fault has caused.
		close(done)
	}()
}

// run injects the given number of faults while the masters take writes. Faults overlap, because each has
// only an even chance of ending before the next begins.
func (c *faultCampaign) run(faults int) {
	ctx, cancel := context.WithCancel(context.Background())
	var writers sync.WaitGroup
	defer func() {
		cancel()
		for _, m := range c.members {
			m.kill() // The node may be paused, with a writer waiting for its reply.
		}
		writers.Wait()
	}()

	for _, m := range c.members {
		if m.own != nil {
			writers.Go(func() {
				for transport.Sleep(ctx, 4*time.Millisecond) {
					c.writing.RLock()
					m.own.sendNext(c.t, m.redis)
					c.writing.RUnlock()
				}
			})
		}
	}

	began := time.Now()
	injected := c.injectFaults(faults)
	c.report(faults, injected, began)
}

// injectFaults injects randomly chosen faults, and returns how many there were of each kind.
func (c *faultCampaign) injectFaults(faults int) map[string]int {
	all := c.faults()
	injected := map[string]int{}

	// Some faults come from iterating over a map. Sorting them makes the choice depend only on the seed.
	slices.SortFunc(all, func(a, b campaignFault) int {
		return cmp.Or(cmp.Compare(a.victim, b.victim), cmp.Compare(a.kind, b.kind))
	})

	c.watch(time.Second)
	for n := 1; n <= faults; {
		f := all[c.rng.IntN(len(all))]
		if c.active[f.victim] != nil {
			continue
		}

		undo := f.inject()
		if undo == nil {
			continue
		}

		c.t.Logf("%s fault %d: %s, %s", time.Now().Format("15:04:05.000"), n, f.victim, f.kind)
		c.active[f.victim] = &activeFault{f.kind, undo}
		injected[f.kind]++
		c.watch(time.Duration(100+c.rng.IntN(1400)) * time.Millisecond)
		for _, victim := range slices.Sorted(maps.Keys(c.active)) {
			if c.rng.IntN(2) == 0 {
				c.endFault(victim)
			}
		}

		// Converge after the last fault, and after every tenth unless the last is near.
		periodic := n%10 == 0 && n+5 < faults
		if periodic || n == faults {
			c.converge()
		}
		n++
	}
	return injected
}

// report logs the campaign's totals. It fails the test if no check ran while there were writes.
func (c *faultCampaign) report(faults int, injected map[string]int, began time.Time) {
	var writes int64
	copies := strings.Count(c.tail.log.String(), "msg=OUT_OF_SYNC")
	for _, m := range c.members {
		copies += strings.Count(m.log.String(), "msg=OUT_OF_SYNC")
		if m.own != nil {
			writes += m.own.acknowledged.Load()
		}
	}

	c.t.Logf("%d faults in %v: %v", faults, time.Since(began).Round(time.Second), injected)
	c.tail.kill()
	c.t.Logf("%d writes acknowledged, OUT_OF_SYNC logged %d times, %d snapshots in SYNC and %d states of tail checked",
		writes, copies, c.audits, c.tailChecker.checks)
	if c.audits == 0 || c.tailChecker.checks == 0 {
		c.t.Error("nothing was checked under writes")
	}
}

func (c *faultCampaign) endFault(victim string) {
	c.t.Logf("%s   over: %s", time.Now().Format("15:04:05.000"), victim)
	c.active[victim].undo()
	delete(c.active, victim)
}
