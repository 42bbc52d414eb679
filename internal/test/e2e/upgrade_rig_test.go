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

// forEachRelease runs a test once for each release, with the path of its binary.
func forEachRelease(t *testing.T, test func(t *testing.T, released string)) {
	t.Parallel()
	for _, release := range testkit.Releases {
		t.Run(release.Name, func(t *testing.T) {
			test(t, release.Binary(t))
		})
	}
}

// launchConsumerWith starts a tail or a sink, with its standard output in events.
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
	// copied is how many bytes each node's first COPY took, until it restarts.
	copied map[*node]uint64
	// stages names the calls of writeEveryOp so far.
	stages []string

	scripts    []*writeScript
	writing    context.Context
	endWriting context.CancelFunc
	writers    sync.WaitGroup
	// attempts is held for reading from a writer's choice of a node to the reply.
	attempts sync.RWMutex
}

func newRollingUpgrade(t *testing.T) *rollingUpgrade {
	u := &rollingUpgrade{t: t, copied: map[*node]uint64{}}
	u.writing, u.endWriting = context.WithCancel(t.Context())
	return u
}

// add waits for the end of the nodes' first COPY. They must not make another.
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
	// No writer may take the new process for the leader that the old one was.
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

// exercise runs the present mixture of builds. It fails unless each kind of
// write to master reaches every node, and none of them has copied again.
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
	// A failover member that changes its role begins to count again.
	copiedMore := link.Copy.Bytes != 0 && link.Copy.Bytes != u.copied[n]
	if copiedMore || link.OutOfSyncCount != 0 {
		u.t.Fatalf("%s has copied again: %+v", n.addr, link)
	}
}

// mustHaveLostNothing ends the writes, and fails unless every node holds exactly
// those that were acknowledged.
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

// writeEveryOp makes each of the binlog's operations, on names that begin with
// prefix. Its last write is to the key PREFIX/done.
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
