package syncserver

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// These tests follow a node over sync140 with three kinds of slave: modelSlave, a sidecar,
// and a real SSDB.

func (n *node) writeRandomly(rng *rand.Rand, size, writes int) {
	for range writes {
		n.do(testkit.RandomWrite(rng, size)...)
		if rng.IntN(10) == 0 {
			n.do("expire", fmt.Sprintf("key%07d", rng.IntN(size)), "1000")
		}
	}
}

// The slave disconnects at random points, in COPY and in SYNC, while writes go on.
func TestSlaveResumesAnywhere(t *testing.T) {
	const size = 24
	seeds := uint64(16)
	if testing.Short() {
		seeds = 4
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			n := startNode(t, engine.LeadOptions{Mirrored: seed%4 == 3})
			rng := rand.New(rand.NewPCG(seed, 0))
			s := newModelSlave()
			n.fill(size)
			s.attach(n)
			for range 20 {
				n.writeRandomly(rng, size, rng.IntN(8))
				s.read(n, rng.IntN(size))

				// Half of the time the slave reconnects. With an odd seed it never does so
				// while a queue is being resent.
				resendingQueue := s.seq == 1<<62
				if rng.IntN(2) != 0 || resendingQueue && seed%2 != 0 {
					continue
				}
				s.attach(n)
				if resendingQueue {
					// This is the only case in which a slave may, and must, be out of sync.
					s.read(n, 1)
					if !s.outOfSync {
						t.Fatal("resumed with half a queue")
					}
					s = newModelSlave()
					s.attach(n)
				}
			}
			s.read(n, -1)
			n.wantContents(s.Contents)
		})
	}
}

func TestQsetCostsOneRecord(t *testing.T) {
	n := startNode(t, engine.LeadOptions{})
	s := newModelSlave()
	n.fill(400)
	s.attach(n)
	s.read(n, -1)
	n.do("qpop_front", "zz")
	n.do("qset", "zz", "0", "X")
	s.records = 0
	s.read(n, -1)
	n.wantContents(s.Contents)
	if s.records > 4 {
		t.Fatalf("%d records", s.records)
	}
}

func TestSlaveOfAnotherLogOrMirror(t *testing.T) {
	n := startNode(t, engine.LeadOptions{})
	s := newModelSlave()
	s.seq = 5
	s.attach(n)
	s.read(n, 1)
	if !s.outOfSync {
		t.Error("a slave ahead of the log was not told OUT_OF_SYNC")
	}
	reply, err := n.dial().Do(t.Context(), "sync140", "0", "", "mirror")
	if err != nil || reply.Err() == nil || !strings.Contains(reply.Values[0], "--mirror") {
		t.Errorf("mirror: got %v, %v", reply, err)
	}
}

func TestSidecarFollowsUs(t *testing.T) {
	n := startNode(t, engine.LeadOptions{})
	store := openLeadingStore(t, engine.LeadOptions{KeepExpired: true})
	rng := rand.New(rand.NewPCG(1, 0))
	n.fill(2000)
	follower, err := sidecar.New(store, sidecar.Upstream{Addr: n.addr}, slog.New(slog.NewTextHandler(t.Output(), nil)))
	check(t, err)
	runInBackground(t, follower.Run)
	for range 2 {
		n.writeRandomly(rng, 2000, 1000)
		eventually(t, "SYNC", func() bool {
			s := follower.Status()
			return s.State == sidecar.Sync && s.Seq == n.store.State().Position.Seq
		})
		n.wantContents(testkit.EngineContents(t, store))
		check(t, follower.Resync(false))
	}
	check(t, follower.Catchup(t.Context()))
	report, err := follower.Verify(t.Context(), sidecar.Observer{})
	if err != nil || report.Different != 0 || follower.Status().OutOfSyncCount != 0 {
		t.Fatalf("%+v, %v, %+v", report, err, follower.Status())
	}
}

func TestRealSSDBIsOurSlave(t *testing.T) {
	const size = 5000
	testkit.SSDBServer(t)
	n := startNode(t, engine.LeadOptions{})
	rng := rand.New(rand.NewPCG(1, 0))
	n.fill(size)
	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{SlaveOf: n.addr})
	for range 2 {
		n.writeRandomly(rng, size, 2000)
		c := ssdb.Client()
		want := fmt.Sprintf("status     : SYNC\n    last_seq   : %d\n", n.store.State().Position.Seq)
		eventually(t, "the slave", func() bool {
			info := strings.Join(testkit.MustDo(t, c, "info"), "")
			return strings.Contains(info, want)
		})
		n.wantContents(testkit.ServedContents(t, c))
		ssdb.Kill()
		n.writeRandomly(rng, size, 200)
		ssdb.Start()
	}
}
