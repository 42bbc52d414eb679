package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// This file has the helpers of the upgrade tests, which mix a release's binary with the current build.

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

// mustAddUpWithOneCopy fails the test unless the JSON lines contain exactly one COPY, and applying them
// gives want.
func mustAddUpWithOneCopy(t *testing.T, lines string, want testkit.Contents) {
	t.Helper()
	events := eventtest.ParseEvents(t, []byte(lines))
	if resets := strings.Count(lines, `"op":"reset"`); resets != 1 {
		t.Errorf("the events hold %d COPYs, want only the first", resets)
	}
	if diff := eventtest.RowContents(eventtest.Replay(events)).Diff(want); diff != "" {
		t.Errorf("the events add up wrongly: %s", diff)
	}
}

// storedEvents returns the events in the stream of a NATS target, as JSON lines.
func storedEvents(t *testing.T, natsURL, prefix string) string {
	t.Helper()
	stream, err := openJetStream(t, natsURL).Stream(t.Context(), "EVENTS_"+prefix)
	if err != nil {
		t.Fatal(err)
	}

	var lines strings.Builder
	state := stream.CachedInfo().State
	for seq := state.FirstSeq; seq <= state.LastSeq; seq++ {
		msg, err := stream.GetMsg(t.Context(), seq)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&lines, "%s\n", msg.Data)
	}
	return lines.String()
}

// typedRedisContents reads the rows that a Redis target with the option typed=true has written.
func typedRedisContents(t *testing.T, addr string) testkit.Contents {
	t.Helper()
	rows := eventtest.RedisRows(t, redisClient(t, addr), func(key string) (string, bool) {
		kind, name, typed := strings.Cut(key, ":")
		return name, typed && kind != "ssdbjet"
	})
	return eventtest.RowContents(rows)
}

// redisCopies returns how many COPYs a Redis target has counted.
func redisCopies(t *testing.T, addr string) string {
	t.Helper()
	client := redisClient(t, addr)
	keys, err := client.Keys(t.Context(), "ssdbjet:*state").Result()
	if err != nil || len(keys) != 1 {
		t.Fatalf("the target's state is in %q: %v", keys, err)
	}
	return client.HGet(t.Context(), keys[0], "copy").Val()
}
