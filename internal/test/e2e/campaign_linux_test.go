package e2e

import (
	"cmp"
	"context"
	"fmt"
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

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// faultCampaign is a set of processes that take writes and faults:
//
//	mirror <-> master -> relay -> leaf
//	                  -> replica
//	                  -> tail
//
// docs/faults.md says what it checks.
type faultCampaign struct {
	t   *testing.T
	rng *rand.Rand

	broker      *natsServer
	members     []*member
	networks    map[string]*testkit.NetworkLink
	feeds       []hostedFeed
	tail        process
	tailChecker *tailChecker

	writing    sync.RWMutex // held for writing to hold the scripts up
	active     map[string]*activeFault
	watermarks []watermark
	audits     int
}

type activeFault struct {
	kind string
	undo func()
}

// member is a node, with the script that it is given and the one that its link
// brings. Either may be nil.
type member struct {
	*node
	name         string
	redis        *redis.Client
	own, follows *scriptModel
}

// watermark says that whoever has a master's seq has at least so many of its writes.
type watermark struct {
	script *writeScript
	seq    uint64
	count  int64
}

func envNumber(t *testing.T, name string, fallback int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(fallback)))
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

func TestFaultCampaign(t *testing.T) {
	t.Parallel()
	faults := envNumber(t, "CAMPAIGN_FAULTS", map[bool]int{false: 12, true: 4}[testing.Short()])
	seed := envNumber(t, "CAMPAIGN_SEED", 1)
	for i, name := range []string{"mirrored", "plain"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newFaultCampaign(t, uint64(2*seed+i), name == "mirrored").run(faults)
		})
	}
}

func newFaultCampaign(t *testing.T, seed uint64, mirrored bool) *faultCampaign {
	c := &faultCampaign{t: t, rng: rand.New(rand.NewPCG(seed, 0)), broker: startNATS(t, ""), networks: map[string]*testkit.NetworkLink{}, active: map[string]*activeFault{}}
	via := func(name, addr string) string {
		c.networks[name] = testkit.StartNetworkLink(t, addr, 0)
		return "nats://" + c.networks[name].Addr
	}
	join := func(name string, own, follows *writeScript, args ...string) *member {
		// So little is kept, and COPY is so slow, that faults meet gaps and COPYs.
		m := &member{name: name, node: startNode(t, append(args, "--retention", "1MiB", "--sync-speed", "2MiB", "--write-buffer-size", "1MiB")...)}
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
	c.feeds = []hostedFeed{{"a", "broker", hub}, {"relay", "broker", hub}}
	if mirrored {
		b := &writeScript{prefix: "b:", seed: seed<<8 + 1}
		mirror := join("mirror", b, a, "--mirror", via("mirror", hub)+"/a")
		join("master", a, b, "--nats", via("master", hub), "--feed", "a", "--mirror", via("master's mirror", mirror.natsAddr)+"/main")
		c.feeds = append(c.feeds, hostedFeed{"main", "mirror", mirror.natsAddr})
	} else {
		join("master", a, nil, "--nats", via("master", hub), "--feed", "a")
	}
	join("replica", nil, a, "--nats", via("replica", hub), "--replica-of", "a")
	join("relay", nil, a, "--nats", via("relay", hub), "--replica-of", "a", "--feed", "relay")
	join("leaf", nil, a, "--nats", via("leaf", hub), "--replica-of", "relay")
	c.tailChecker = &tailChecker{scriptModel: scriptModel{writeScript: a}, t: t}
	c.tail.args = []string{"tail", via("tail", hub) + "/a", "--checkpoint", filepath.Join(t.TempDir(), "place")}
	c.tail.registerCleanup(t)
	c.startTail()
	return c
}

func (c *faultCampaign) startTail() {
	c.tailChecker.partial = nil // a kill may have cut a line short
	cmd := exec.Command(binary, c.tail.args...)
	done := make(chan struct{})
	cmd.Stdout = c.tailChecker
	cmd.Stderr = &c.tail.log
	c.must(cmd.Start())
	c.tail.cmd = cmd
	c.tail.done = done
	go func() {
		_ = cmd.Wait() // audit notices an end that no fault has caused
		close(done)
	}()
}

func (c *faultCampaign) run(faults int) {
	ctx, cancel := context.WithCancel(context.Background())
	var writers sync.WaitGroup
	defer func() {
		cancel()
		for _, m := range c.members {
			m.kill() // it may be paused, with a write waiting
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
	all := c.faults()
	injected := map[string]int{}
	began := time.Now()
	slices.SortFunc(all, func(a, b campaignFault) int {
		return cmp.Or(cmp.Compare(a.victim, b.victim), cmp.Compare(a.kind, b.kind))
	})
	c.watch(time.Second)
	for n := 1; n <= faults; {
		f := all[c.rng.IntN(len(all))]
		if c.active[f.victim] != nil {
			continue
		}
		heal := f.inject()
		if heal == nil {
			continue
		}
		c.t.Logf("%s fault %d: %s, %s", time.Now().Format("15:04:05.000"), n, f.victim, f.kind)
		c.active[f.victim] = &activeFault{f.kind, heal}
		injected[f.kind]++
		c.watch(time.Duration(100+c.rng.IntN(1400)) * time.Millisecond)
		for _, victim := range slices.Sorted(maps.Keys(c.active)) {
			if c.rng.IntN(2) == 0 {
				c.endFault(victim)
			}
		}
		if n%10 == 0 && n+5 < faults || n == faults {
			c.converge()
		}
		n++
	}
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
	c.t.Logf("%d writes acknowledged, OUT_OF_SYNC logged %d times, %d snapshots in SYNC and %d states of tail checked", writes, copies, c.audits, c.tailChecker.checks)
	if c.audits == 0 || c.tailChecker.checks == 0 {
		c.t.Error("nothing was checked under writes")
	}
}

func (c *faultCampaign) endFault(victim string) {
	c.t.Logf("%s   over: %s", time.Now().Format("15:04:05.000"), victim)
	c.active[victim].undo()
	delete(c.active, victim)
}

// watch audits every node for a time.
func (c *faultCampaign) watch(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(min(250*time.Millisecond, time.Until(end))) {
		for _, m := range c.members {
			if f := c.active[m.name]; f == nil || f.kind == "failing disk" || f.kind == "resync" {
				c.audit(m)
			}
		}
		if c.active["tail"] == nil && !c.tail.running() {
			c.t.Error("tail has ended by itself")
		}
		if c.t.Failed() {
			c.t.FailNow()
		}
	}
}

func inSync(s daemon.Status) bool { return len(s.Following) > 0 && s.Following[0].State == sink.Sync }

// audit fails if a node says SYNC, and holds anything but what its master held
// after some write at or beyond the node's position.
func (c *faultCampaign) audit(m *member) {
	if m.own != nil {
		count := m.own.acknowledged.Load()
		c.watermarks = append(c.watermarks, watermark{m.own.writeScript, m.status().Position.Seq, count})
	}
	before := m.status()
	if !inSync(before) {
		return
	}
	rows, err := m.follows.snapshot(m.redis)
	if after := m.status(); err != nil || !inSync(after) || after.Following[0].OutOfSyncCount != before.Following[0].OutOfSyncCount {
		return
	}
	count := m.follows.count(rows)
	link := before.Following[0]
	if diff := m.follows.diff(rows); diff != "" {
		c.t.Fatalf("%s says SYNC after write %d, but %s\n%+v", m.name, count, diff, link)
	}
	for _, k := range c.watermarks {
		if k.script == m.follows.writeScript && k.seq <= link.Position.Seq && count < k.count {
			c.t.Fatalf("%s says SYNC at %v with %d writes, but its master had %d by seq %d", m.name, link.Position, count, k.count, k.seq)
		}
	}
	c.audits++
}

// converge ends all faults and holds the writes up. Without any help, each node
// must then come to hold exactly the acknowledged writes.
func (c *faultCampaign) converge() {
	for _, victim := range slices.Sorted(maps.Keys(c.active)) {
		c.endFault(victim)
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	want := emptyContents()
	total := int64(0)
	for _, m := range c.members {
		if m.own == nil {
			continue
		}
		// One more write settles the fate of the last that had no reply.
		known := m.own.acknowledged.Load()
		testkit.Eventually(c.t, func() string {
			m.own.sendNext(c.t, m.redis)
			return testkit.Unless(m.own.acknowledged.Load() > known+1, "%s takes no writes: %+v", m.name, m.status())
		})
		total += m.own.acknowledged.Load()
		rows := m.own.at(m.own.acknowledged.Load())
		maps.Copy(want.Keys, rows.Keys)
		maps.Copy(want.Hashes, rows.Hashes)
		maps.Copy(want.ZSets, rows.ZSets)
		maps.Copy(want.Queues, rows.Queues)
	}
	want.Keys[sharedCounter] = fmt.Sprint(total)
	began := time.Now()
	for _, m := range c.members {
		client := m.client()
		testkit.Eventually(c.t, func() string {
			if s := m.status(); !s.Healthy || m.follows != nil && !inSync(s) {
				return fmt.Sprintf("%s does not heal: %+v", m.name, s)
			}
			diff := testkit.ServedContents(c.t, client).Diff(want)
			return testkit.Unless(diff == "", "%s says SYNC, but %s", m.name, diff)
		})
		client.Close()
		m.contents() // for its check of the sizes
	}
	testkit.Eventually(c.t, c.tailChecker.diffAcknowledged)
	c.t.Logf("all equal the model after %v", time.Since(began).Round(time.Millisecond))
}
