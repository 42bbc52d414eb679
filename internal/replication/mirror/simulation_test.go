package mirror_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
)

var seeds = flag.Int("seeds", 12, "how many seeds the simulation runs")

// simulation runs a cluster through random writes and faults. It keeps a model of what the
// masters must hold once they have merged everything. simulation_model_test.go has the
// writes and the final check.
type simulation struct {
	*cluster
	rng          *rand.Rand
	edges        []edge
	disconnected map[edge]bool

	// sums has the expected value of each row that only gets increments, by key.
	sums map[string]int64
	// winners has the write with the highest stamp to each row that only gets sets and deletes.
	winners map[string]binlog.Row
	// items has the values that were pushed to a queue and not popped.
	items map[string]bool
	// serial counts the writes, and gives each one a value of its own.
	serial int

	// snapshotted is the master that will be restored to a snapshot before the period ends.
	snapshotted *master
	// compacted says that some tally has been compacted.
	compacted bool
}

// edge says that the master with the id follower mirrors the one with the id peer.
type edge struct{ follower, peer int }

func TestSimulatedMastersConverge(t *testing.T) {
	count := *seeds
	if testing.Short() {
		count = 4
	}
	var all sync.WaitGroup
	running := make(chan struct{}, 12) // A seed mostly waits for its engines' maintenance.
	for seed := range count {
		running <- struct{}{}
		all.Go(func() {
			defer func() { <-running }()
			t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { simulate(t, seed) })
		})
	}
	all.Wait()
}

// newSimulation builds a cluster. The seed also chooses its size and its topology.
func newSimulation(t *testing.T, seed int) *simulation {
	s := &simulation{
		cluster:      newCluster(t, 2+seed%4),
		rng:          rand.New(rand.NewPCG(uint64(seed), 5)),
		disconnected: map[edge]bool{},
		sums:         map[string]int64{},
		winners:      map[string]binlog.Row{},
		items:        map[string]bool{},
	}
	size := len(s.masters)
	for i := range size {
		for j := range size {
			chain := i-j == 1 || j-i == 1
			ring := j == (i+1)%size
			mesh := i != j
			if [...]bool{chain, ring, mesh}[seed/4%3] {
				s.edges = append(s.edges, edge{follower: i, peer: j})
				s.masters[i].peers = append(s.masters[i].peers, j)
			}
		}
	}
	if seed%5 == 4 {
		s.masters[1].peers = nil // This master keeps every tally, as release 1 does.
	}
	return s
}

func simulate(t *testing.T, seed int) {
	s := newSimulation(t, seed)

	// Fifteen periods are three graces, so tombstones are purged and tallies are compacted
	// while writes go on.
	purged := false
	for range 15 {
		s.runPeriod()
		s.syncRound()
		before := len(s.masters[0].rows(nil, true, math.MaxInt))
		s.advanceClock(grace / 5)
		purged = purged || len(s.masters[0].rows(nil, true, math.MaxInt)) < before
	}
	if !purged {
		t.Error("no tombstone was ever purged")
	}
	if !s.compacted {
		t.Error("no tally was ever compacted")
	}

	for rounds := 0; s.syncRound(); rounds++ {
		if rounds > 2*len(s.masters) {
			t.Fatal("the masters never stop sending merged changes to each other")
		}
	}
	for _, m := range s.masters {
		s.check(m)
	}
}

func (s *simulation) link(e edge) *linkDriver { return s.masters[e.follower].links[e.peer] }

func (s *simulation) randomEdge() edge { return s.edges[s.rng.IntN(len(s.edges))] }

// syncRound lets each link catch up once, in random order. That takes every write at least
// one link further.
func (s *simulation) syncRound() (moved bool) {
	for _, i := range s.rng.Perm(len(s.edges)) {
		l := s.link(s.edges[i])
		again, err := l.drain()
		l.to.must(err)
		moved = moved || again
	}
	return moved
}

// runPeriod takes many random steps. In the middle of them, one master is restored to a
// snapshot from a little earlier.
func (s *simulation) runPeriod() {
	l := s.link(s.randomEdge())
	for range 50 {
		s.randomStep()
	}
	s.snapshotted = l.from
	l.from.takeSnapshot()
	for range 40 {
		s.randomStep()
	}
	// Only this peer is sure to have the writes that the snapshot lacks.
	l.to.pull(l.from)
	l.from.restoreSnapshot()
	s.snapshotted = nil
	for range 30 {
		s.randomStep()
	}
}

// randomStep does one thing: mostly a write or one batch over a link, and now and then a fault.
func (s *simulation) randomStep() {
	m := s.masters[s.rng.IntN(len(s.masters))]
	e := s.randomEdge()
	switch n := s.rng.IntN(200); {
	case n < 110:
		s.randomWrite(m)
	case n < 185:
		if !s.disconnected[e] {
			l := s.link(e)
			_, err := l.step()
			l.to.must(err)
		}
	case n < 191:
		s.disconnected[e] = !s.disconnected[e]
	case n < 194:
		s.link(e).startCopy = true
	case n < 196:
		m.skew.Store(s.rng.Int64N(int64(maxSkew*9/10)) - int64(maxSkew*9/20))
	case s.snapshotted != nil:
		// The faults below restart a master, which must not happen while a snapshot is pending.
	case n < 199:
		m.restart(s.rng.IntN(2) == 0)
	default:
		// A power cut loses writes that a peer has merged already.
		l := s.link(e)
		l.from.disk.dropsWrites.Store(true)
		for range 3 {
			s.incrementCounter(l.from)
		}
		l.to.pull(l.from)
		l.from.restart(true)
	}
}
