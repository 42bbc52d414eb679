package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// forEachRelease runs a test once for each release, with the path of that release's binary. The binary is
// built from git's history.
func forEachRelease(t *testing.T, test func(t *testing.T, released string)) {
	t.Parallel()
	for _, release := range testkit.Releases {
		t.Run(release.Name, func(t *testing.T) {
			test(t, release.Binary(t))
		})
	}
}

// launchConsumerWith starts the tail or sink command of the given build, with its standard output going to
// events. Unlike with startConsumer, the output survives a restart by launch.
func launchConsumerWith(t *testing.T, program string, events *outputBuffer, name string, args ...string) *process {
	t.Helper()
	p := &process{path: program, args: append(slices.Clone(args), "--name", name), stdout: events}
	p.registerCleanup(t)
	p.launch()
	return p
}

// rollingUpgrade changes the builds of running nodes, while clients write to them.
type rollingUpgrade struct {
	t     *testing.T
	nodes []*node
	// copied holds the number of bytes in each node's first COPY. A restart removes the node's entry,
	// because its counter starts again at zero.
	copied map[*node]uint64
	// stages lists the prefixes that exercise has passed to writeEveryOp.
	stages []string

	scripts    []*writeScript
	writing    context.Context
	endWriting context.CancelFunc
	writers    sync.WaitGroup
	// A writer holds a read lock on attempts from when it chooses a node until it has the reply.
	attempts sync.RWMutex
}

func newRollingUpgrade(t *testing.T) *rollingUpgrade {
	u := &rollingUpgrade{t: t, copied: map[*node]uint64{}}
	u.writing, u.endWriting = context.WithCancel(t.Context())
	return u
}

// add waits until each node has finished its first COPY. From then on, another COPY fails the test.
func (u *rollingUpgrade) add(nodes ...*node) {
	u.t.Helper()
	for _, n := range nodes {
		u.nodes = append(u.nodes, n)
		if len(n.status().Following) > 0 {
			u.copied[n] = n.awaitFollowing(sink.Sync, "").Copy.Bytes
		}
	}
}

// keepWriting starts a client that writes to whichever of the nodes takes writes.
func (u *rollingUpgrade) keepWriting(prefix string, nodes ...*node) {
	s := &writeScript{prefix: prefix, seed: uint64(len(u.scripts))}
	u.scripts = append(u.scripts, s)
	clients := map[*node]*redis.Client{}
	for _, n := range nodes {
		clients[n] = redisClient(u.t, n.addr)
	}
	u.t.Cleanup(u.stopWriting)
	u.writers.Go(func() {
		pace := time.NewTicker(40 * time.Millisecond)
		defer pace.Stop()
		for ; u.writing.Err() == nil; <-pace.C {
			u.attempts.RLock()
			if i := slices.IndexFunc(nodes, (*node).isLeader); i >= 0 {
				s.sendNext(u.t, clients[nodes[i]])
			}
			u.attempts.RUnlock()
		}
	})
}

func (u *rollingUpgrade) stopWriting() {
	u.endWriting()
	u.writers.Wait()
}

// restart stops a node, and starts the given build on its folder.
func (u *rollingUpgrade) restart(n *node, program string) {
	u.t.Helper()
	n.stop()
	u.startAgain(n, program)
}

// startAgain starts the given build on the folder of a node that has stopped.
func (u *rollingUpgrade) startAgain(n *node, program string) {
	u.t.Helper()
	// Wait for the attempts in progress. A writer that saw the old process lead must not send its write to
	// the new one.
	u.attempts.Lock()
	n.path = program
	u.attempts.Unlock()
	delete(u.copied, n)
	n.start()
}

// restartConsumer stops a tail or a sink, and starts the given build of it.
func (u *rollingUpgrade) restartConsumer(p *process, program string) {
	u.t.Helper()
	p.stop()
	p.path = program
	p.launch()
}

// exercise tests the current mixture of builds. It fails the test unless each kind of write to master
// reaches every node, and no node has made another COPY.
func (u *rollingUpgrade) exercise(stage string, master *node) {
	u.t.Helper()
	u.t.Log("stage:", stage)
	for _, s := range u.scripts {
		goal := s.acknowledged.Load() + 5
		testkit.Eventually(u.t, func() string {
			return testkit.Unless(s.acknowledged.Load() >= goal, "the writes of %s have stopped", s.prefix)
		})
	}
	writeEveryOp(master, stage)
	u.stages = append(u.stages, stage)
	for _, n := range u.nodes {
		n.awaitReply("yes", "get", stage+"/done")
		mustHoldEveryOp(n, stage)
		u.mustNotHaveCopied(n)
	}
}

func (u *rollingUpgrade) mustNotHaveCopied(n *node) {
	u.t.Helper()
	if len(n.status().Following) == 0 {
		return
	}
	link := n.awaitFollowing(sink.Sync, "")
	// A failover member's counter starts again at zero when it changes its role.
	copiedMore := link.Copy.Bytes != 0 && link.Copy.Bytes != u.copied[n]
	if copiedMore || link.OutOfSyncCount != 0 {
		u.t.Fatalf("%s has copied again: %+v", n.addr, link)
	}
}

// mustHaveLostNothing stops the writers, and fails the test unless every node holds exactly the
// acknowledged writes.
func (u *rollingUpgrade) mustHaveLostNothing() {
	u.t.Helper()
	u.stopWriting()
	for _, n := range u.nodes {
		var total int64
		for _, s := range u.scripts {
			count := s.acknowledged.Load()
			total += count
			n.awaitReply(fmt.Sprint(count), "get", s.prefix+"count")
			rows, err := s.snapshot(redisClient(u.t, n.addr))
			if err != nil {
				u.t.Fatal(err)
			}
			if diff := (&scriptModel{writeScript: s}).diff(rows); diff != "" {
				u.t.Fatalf("on %s, %s", n.addr, diff)
			}
		}
		n.want(fmt.Sprint(total), "get", sharedCounter)
		for _, stage := range u.stages {
			mustHoldEveryOp(n, stage)
		}
		u.mustNotHaveCopied(n)
	}
}

// multiMessageValue is a value that does not fit in one message of a feed.
var multiMessageValue = randomValue(rand.New(rand.NewPCG(1, 1)), 520<<10)

// writeEveryOp makes a write for each of the binlog's operations, on names that begin with prefix. Its
// last write is to the key PREFIX/done. The frozen samples contain these names and values, so they must
// not change.
func writeEveryOp(n *node, prefix string) {
	n.t.Helper()
	p := prefix + "/"
	n.do("multi_set", p+"plain", "value", p+"gone", "1", p+"counter", "10", p+"\x00\xff", "\xfe\n")
	n.do("del", p+"gone")
	n.do("incr", p+"counter", "2")
	n.do("setx", p+"mortal", "1", "2000000000")
	n.do("setx", p+"spared", "1", "2000000000")
	if err := redisClient(n.t, n.addr).Persist(n.t.Context(), p+"spared").Err(); err != nil {
		n.t.Fatal(err)
	}
	n.do("set", p+"doomed", "1")
	n.do("expire", p+"doomed", "2000000000")
	n.do("multi_hset", p+"hash", "a", "1", "b", "2", "c", "3")
	n.do("hdel", p+"hash", "b")
	n.do("hincr", p+"hash", "c", "4")
	n.do("multi_zset", p+"zset", "low", "-5", "high", "7", "gone", "0")
	n.do("zdel", p+"zset", "gone")
	n.do("zincr", p+"zset", "high", "3")
	n.do("qpush_back", p+"queue", "a", "b", "c", "d")
	n.do("qpop_front", p+"queue")
	n.do("qpop_back", p+"queue")
	n.do("qpush_front", p+"queue", "front")
	n.do("qset", p+"queue", "1", "B")
	n.do("set", p+"done", "yes")
}

// mustHoldEveryOp fails unless a node holds what writeEveryOp leaves.
func mustHoldEveryOp(n *node, prefix string) {
	n.t.Helper()
	p := prefix + "/"
	n.want("value", "get", p+"plain")
	n.want("0", "exists", p+"gone")
	n.want("12", "get", p+"counter")
	n.want("\xfe\n", "get", p+"\x00\xff")
	n.want("1", "get", p+"spared")
	n.want("-1", "ttl", p+"spared")
	n.want("a,1,c,7", "hgetall", p+"hash")
	n.want("low,-5,high,10", "zrange", p+"zset", "0", "10")
	n.want("front,B,c", "qslice", p+"queue", "0", "-1")
	for _, key := range []string{p + "mortal", p + "doomed"} {
		left, err := strconv.Atoi(n.do("ttl", key))
		if err != nil || left < 1e9 {
			n.t.Fatalf("%s on %s has %d s left: %v", key, n.addr, left, err)
		}
	}
}
