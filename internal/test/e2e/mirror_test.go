package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
	"github.com/ssdbjet/ssdbjet/sink"
)

// These tests check that masters which mirror each other converge after partitions, gaps and wiped
// folders.

func TestThreeMirrorsConvergeThroughAPartition(t *testing.T) {
	t.Parallel()
	m := startMesh(t, 3)
	replica := startNode(t, "--replica-of", m.nodes[2].feed)
	rng := rand.New(rand.NewPCG(3, 3))
	write := func(phase string) {
		t.Helper()
		var waits []func()
		for who, n := range m.nodes {
			c := n.client()
			for i := range 200 {
				row := fmt.Sprint("row", rng.IntN(20))
				score := fmt.Sprint(rng.IntN(100))
				c.Send("incr", "counter", "1")
				c.Send("qpush", "queue", fmt.Sprint(phase, who, "-", i))
				others := [][]string{
					{"set", row, score}, {"setx", row, score, "1000"}, {"incr", row, score}, {"del", row},
					{"hset", "hash", row, score}, {"hincr", "hash", row, score}, {"hdel", "hash", row},
					{"zset", "zset", row, score}, {"zincr", "zset", row, score}, {"zdel", "zset", row},
					{"qpush_front", "work", score}, {"qpush_back", "work", score}, {"qpop", "work"},
				}
				c.Send(others[rng.IntN(len(others))]...)
			}

			if err := c.Flush(); err != nil {
				t.Fatal(err)
			}
			waits = append(waits, func() {
				for range 3 * 200 {
					if reply, err := c.ReceiveReply(); err != nil || reply.Err() != nil {
						t.Fatal(reply, err)
					}
				}
			})
		}

		for _, wait := range waits {
			wait()
		}
	}

	write("before")
	m.cut(m.nodes...)
	write("during")
	m.restore()
	write("after")

	// Three masters have each made 200 increments and pushes in each of three phases.
	quiet := mustConverge(m.nodes...)
	for _, n := range m.nodes {
		n.want("1800", "get", "counter")
		n.want("1800", "qsize", "queue")
	}
	replica.mustEqual(m.nodes[2])

	items := strings.Split(replica.do("qrange", "queue", "0", "9999"), ",")
	slices.Sort(items)
	if len(slices.Compact(items)) != 1800 {
		t.Error("the queue's 1800 items are not all different")
	}

	// Each master logs a write exactly once. When the write comes back from a peer, it is not logged
	// again.
	m.nodes[0].do("set", "last", "v")
	for i, s := range mustConverge(m.nodes...) {
		if s.Position.Seq != quiet[i].Position.Seq+1 {
			t.Errorf("one write took master %d from %v to %v", i, quiet[i].Position, s.Position)
		}
	}
}

func TestMirrorsMergeWhatWasWrittenDuringAPartition(t *testing.T) {
	t.Parallel()
	m := startMesh(t, 2)
	a := m.nodes[0]
	b := m.nodes[1]
	m.cut(a, b)
	a.do("set", "k", "first")
	b.do("set", "k", "second")
	a.want("5", "incr", "n", "5")
	b.want("3", "incr", "n", "3")

	m.restore()
	for i, s := range mustConverge(a, b) {
		m.nodes[i].want("second", "get", "k")
		m.nodes[i].want("8", "get", "n")
		if l := s.Following[0]; l.Conflicts != 1 || l.OutOfSyncCount != 0 {
			t.Errorf("want one conflict and no gap: %+v", l)
		}
	}
}

func TestAnEmptyOrWipedMirrorJoins(t *testing.T) {
	t.Parallel()
	m := newMesh(t, 2)
	a := m.nodes[0]
	b := m.nodes[1]
	a.start()
	a.do("qpush", "q", "1", "2", "3")
	a.do("incr", "n", "5")
	b.start()
	mustConverge(a, b)
	a.want("1,2,3", "qrange", "q", "0", "9")

	a.kill()
	removeAll(t, a.dir)
	a.start()
	a.do("incr", "n", "1")
	b.do("qpush", "q", "4")
	mustConverge(a, b)
	a.want("1,2,3,4", "qrange", "q", "0", "9")
	b.want("6", "get", "n")
}

func TestWriteOfAStoppedMirrorArrivesThroughAThirdMirror(t *testing.T) {
	t.Parallel()
	m := startMesh(t, 3)
	a := m.nodes[0]
	b := m.nodes[1]
	c := m.nodes[2]
	m.cut(a, c)
	m.cut(b, c)
	a.do("set", "k", "v")
	b.awaitReply("v", "get", "k")
	a.stop()
	m.networks[[2]*node{c, b}].Restore()
	c.awaitReply("v", "get", "k")
}

func TestMirrorsRepairAGapInBothDirections(t *testing.T) {
	t.Parallel()
	m := startMesh(t, 2, "--retention", "1MiB")
	a := m.nodes[0]
	b := m.nodes[1]
	const rows = 5000
	setRandomValues(t, a.client(), rand.New(rand.NewPCG(1, 2)), rows, 20, numberedKeys("shared"))
	a.do("set", "deleted", "v")
	mustConverge(a, b)

	m.cut(a, b)
	b.stop()
	a.do("del", "deleted")
	b.start()
	for _, n := range m.nodes {
		n.do("hset", "written", n.addr, "v")
		n.do("incr", "n", "1")
		overflowRetention(n)
	}

	m.restore()
	for i, s := range mustConverge(a, b) {
		m.nodes[i].want("0", "exists", "deleted")
		m.nodes[i].want("2", "hsize", "written")
		m.nodes[i].want("2", "get", "n")
		if l := s.Following[0]; l.OutOfSyncCount == 0 || l.Copy.Rows > rows/20 {
			t.Errorf("want a gap, repaired by few rows: %+v", l)
		}
	}
}

func TestMastersThatBothHoldDataJoin(t *testing.T) {
	t.Parallel()
	a := startNode(t)
	b := startNode(t)
	for _, n := range []*node{a, b} {
		n.do("set", "k", n.addr)
		n.do("hset", "h", n.addr, "v")
		n.do("qpush", "q", n.addr)
	}

	mirror := func(n, peer *node) {
		n.stop()
		n.args = append(n.args, "--mirror", peer.feed)
		n.start()
	}

	mirror(a, b)
	a.awaitFollowing(sink.OutOfSync, "start its master with --mirror too")
	mirror(b, a)
	mustConverge(a, b)
	a.want(b.addr, "get", "k")
	a.want("2", "hsize", "h")
	b.want(a.addr+","+b.addr, "qrange", "q", "0", "9")
}

func TestAMirrorRefusesItsOwnFeed(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.args = append(n.args, "--mirror", "nats://"+testkit.StartNetworkProxy(t, n.natsAddr, 0).Addr+"/main")
	n.start()
	n.awaitFollowing(sink.OutOfSync, "correct the --mirror URL")
}
