package syncserver

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// A slave does with records what SSDB's does: it numbers queue items by itself,
// and applies a qset by the number in the record.
type modelSlave struct {
	testkit.Contents
	fronts            map[string]uint64
	seq               uint64
	cursor            string
	synced, outOfSync bool
	records           int
	conn              *protocol.Client
}

func newModelSlave() *modelSlave {
	return &modelSlave{fronts: map[string]uint64{}, Contents: testkit.Contents{
		Keys: map[string]string{}, Deadlines: map[string]int64{}, Queues: map[string][]string{},
		Hashes: map[string]map[string]string{}, ZSets: map[string]map[string]string{},
	}}
}

func (s *modelSlave) attach(n *node) {
	if s.conn != nil {
		s.conn.Close()
	}
	s.conn = n.dial()
	s.synced = false
	s.conn.Send("sync140", strconv.FormatUint(s.seq, 10), s.cursor, "sync")
	check(n.t, s.conn.Flush())
}

// read applies up to limit records, or all that there are.
func (s *modelSlave) read(n *node, limit int) {
	for end := n.store.State().Position.Seq; limit != 0 && !s.outOfSync && (!s.synced || s.seq != end); limit-- {
		packet, err := s.conn.Receive()
		check(n.t, err)
		r, err := format.ParseRecord(packet)
		check(n.t, err)
		switch s.records++; {
		case r.Type == format.Control:
			s.outOfSync = true
		case r.Command == format.End:
			s.synced = true
			s.cursor = ""
		case r.Command != format.Begin:
			s.seq = r.Seq
			if r.Type == format.Copy {
				s.cursor = string(r.Key)
			}
			s.apply(r)
		}
	}
}

func (s *modelSlave) apply(r format.Record) {
	if name, q := string(r.Key), s.Queues[string(r.Key)]; r.Command == format.QPopFront && len(q) > 0 {
		s.Queues[name] = q[1:]
		s.fronts[name] = s.fronts[name] + 1
	} else if r.Command == format.QPopBack && len(q) > 0 {
		s.Queues[name] = q[:len(q)-1]
	}
	if r.Command.IsPop() || r.Type == format.Noop {
		return
	}
	key, kind, _ := format.ParseKey(r.Key)
	name := string(key.Name())
	field := string(key.Field())
	value := string(r.Value)
	rows := s.Keys
	switch q := s.Queues[name]; {
	case kind == format.Deadline:
		s.Deadlines[field], _ = strconv.ParseInt(value, 10, 64)
		if r.Command == format.ZDel {
			delete(s.Deadlines, field)
		}
	case r.Command == format.QSet:
		if i := key.Index() - s.fronts[name]; i < uint64(len(q)) {
			q[i] = value
		}
	case key.Type() == binlog.Queue && len(q) == 0:
		s.Queues[name] = []string{value}
		s.fronts[name] = format.FirstIndex
	case r.Command == format.QPushBack:
		s.Queues[name] = append(q, value)
	case r.Command == format.QPushFront:
		s.Queues[name] = slices.Insert(q, 0, value)
		s.fronts[name] = s.fronts[name] - 1
	default:
		if all := map[binlog.Type]map[string]map[string]string{binlog.Hash: s.Hashes, binlog.ZSet: s.ZSets}[key.Type()]; all != nil {
			if all[name] == nil {
				all[name] = map[string]string{}
			}
			rows = all[name]
		}
		rows[field] = value
		if !r.Command.HasValue() {
			delete(rows, field)
		}
	}
}

func (n *node) writeRandomly(rng *rand.Rand, size, writes int) {
	for range writes {
		n.do(testkit.RandomWrite(rng, size)...)
		if rng.IntN(10) == 0 {
			n.do("expire", fmt.Sprintf("key%07d", rng.IntN(size)), "1000")
		}
	}
}

// A slave leaves at random places, in COPY and after, while writes go on.
func TestSlaveResumesAnywhere(t *testing.T) {
	const size = 24
	for seed := range map[bool]uint64{false: 16, true: 4}[testing.Short()] {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			n := startNode(t, engine.LeadOptions{Mirrored: seed%4 == 3})
			rng := rand.New(rand.NewPCG(seed, 0))
			s := newModelSlave()
			n.fill(size)
			s.attach(n)
			for range 20 {
				n.writeRandomly(rng, size, rng.IntN(8))
				s.read(n, rng.IntN(size))
				// Only a slave that left in the middle of a rebuild may be lost.
				if rebuilding := s.seq == 1<<62; rng.IntN(2) == 0 && (!rebuilding || seed%2 == 0) {
					s.attach(n)
					if rebuilding {
						s.read(n, 1)
						if !s.outOfSync {
							t.Fatal("resumed with half a queue")
						}
						s = newModelSlave()
						s.attach(n)
					}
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
	f, err := sidecar.New(store, sidecar.Upstream{Addr: n.addr}, slog.New(slog.NewTextHandler(t.Output(), nil)))
	check(t, err)
	runInBackground(t, f.Run)
	for range 2 {
		n.writeRandomly(rng, 2000, 1000)
		eventually(t, "SYNC", func() bool {
			s := f.Status()
			return s.State == sidecar.Sync && s.Seq == n.store.State().Position.Seq
		})
		n.wantContents(testkit.EngineContents(t, store))
		check(t, f.Resync(false))
	}
	check(t, f.Catchup(t.Context()))
	if report, err := f.Verify(t.Context(), sidecar.Observer{}); err != nil || report.Different != 0 || f.Status().OutOfSync != 0 {
		t.Fatalf("%+v, %v, %+v", report, err, f.Status())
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
		eventually(t, "the slave", func() bool { return strings.Contains(strings.Join(testkit.MustDo(t, c, "info"), ""), want) })
		n.wantContents(testkit.ServedContents(t, c))
		ssdb.Kill()
		n.writeRandomly(rng, size, 200)
		ssdb.Start()
	}
}
