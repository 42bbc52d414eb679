package mirror_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

var seeds = flag.Int("seeds", 12, "how many seeds the simulation runs")

// simulation runs masters through random writes and faults, beside a model of
// what they must end with.
type simulation struct {
	*cluster
	rng          *rand.Rand
	edges        [][2]int // the first follows the second
	disconnected map[[2]int]bool

	sums    map[string]int64      // by key, of rows that only get increments
	winners map[string]binlog.Row // by key, of rows that only get sets and deletes
	items   map[string]bool       // the values pushed and not popped
	serial  int

	snapshotted *master // will be put back before the era ends
	compacted   bool
}

func TestSimulatedMastersConverge(t *testing.T) {
	count := *seeds
	if testing.Short() {
		count = 4
	}
	var all sync.WaitGroup
	running := make(chan struct{}, 12) // a seed mostly waits for its engines' chores
	for seed := range count {
		running <- struct{}{}
		all.Go(func() {
			defer func() { <-running }()
			t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { simulate(t, seed) })
		})
	}
	all.Wait()
}

func simulate(t *testing.T, seed int) {
	s := &simulation{
		cluster: newCluster(t, 2+seed%4), rng: rand.New(rand.NewPCG(uint64(seed), 5)), disconnected: map[[2]int]bool{},
		sums: map[string]int64{}, winners: map[string]binlog.Row{}, items: map[string]bool{},
	}
	for i, n := 0, len(s.masters); i < n; i++ {
		for j := range n {
			chain := i-j == 1 || j-i == 1
			ring := j == (i+1)%n
			mesh := i != j
			if [...]bool{chain, ring, mesh}[seed/4%3] {
				s.edges = append(s.edges, [2]int{i, j})
				s.masters[i].peers = append(s.masters[i].peers, j)
			}
		}
	}
	if seed%5 == 4 {
		s.masters[1].peers = nil // it keeps every tally, as release 1 does
	}
	// Fifteen eras are three graces, so deletes are purged and tallies folded while
	// writes go on.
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
		t.Error("no tally was ever folded")
	}
	for rounds := 0; s.syncRound(); rounds++ {
		if rounds > 2*len(s.masters) {
			t.Fatal("the echoes do not die out")
		}
	}
	for _, m := range s.masters {
		s.check(m)
	}
}

func (s *simulation) link(edge [2]int) *linkDriver { return s.masters[edge[0]].links[edge[1]] }

// syncRound lets each link catch up once, which takes a write one hop at least.
func (s *simulation) syncRound() (moved bool) {
	for _, i := range s.rng.Perm(len(s.edges)) {
		l := s.link(s.edges[i])
		again, err := l.drain()
		l.to.must(err)
		moved = moved || again
	}
	return moved
}

// runPeriod acts many times. For a part of that time one master runs ahead of a
// snapshot, which is then put back.
func (s *simulation) runPeriod() {
	edge := s.edges[s.rng.IntN(len(s.edges))]
	l := s.link(edge)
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

func (s *simulation) randomStep() {
	m := s.masters[s.rng.IntN(len(s.masters))]
	edge := s.edges[s.rng.IntN(len(s.edges))]
	switch n := s.rng.IntN(200); {
	case n < 110:
		s.randomWrite(m)
	case n < 185:
		if l := s.link(edge); !s.disconnected[edge] {
			_, err := l.step()
			l.to.must(err)
		}
	case n < 191:
		s.disconnected[edge] = !s.disconnected[edge]
	case n < 194:
		s.link(edge).startCopy = true
	case n < 196:
		m.skew.Store(s.rng.Int64N(int64(maxSkew*9/10)) - int64(maxSkew*9/20))
	case s.snapshotted != nil:
	case n < 199:
		m.restart(s.rng.IntN(2) == 0)
	default:
		// A power cut takes writes that a peer has merged already.
		l := s.link(edge)
		l.from.disk.dropsWrites.Store(true)
		for range 3 {
			s.incrementCounter(l.from)
		}
		l.to.pull(l.from)
		l.from.restart(true)
	}
}

// randomKey returns one of a few rows of any type but a queue's.
func (s *simulation) randomKey(kind string, few int) binlog.Key {
	field := []byte(fmt.Sprint(kind, s.rng.IntN(few)))
	return [...]binlog.Key{binlog.KVKey(field), binlog.HashKey([]byte("h"), field), binlog.ZSetKey([]byte("z"), field)}[s.rng.IntN(3)]
}

func (s *simulation) incrementCounter(m *master) {
	key := s.randomKey("counter", 2)
	by := s.rng.Int64N(20) - 5
	m.incr(key, by)
	s.sums[string(key)] += by
	// Only a fold gives these rows a base value.
	s.compacted = s.compacted || !m.row(key).Deleted
}

func (s *simulation) randomWrite(m *master) {
	s.serial++
	value := []byte(strconv.Itoa(s.serial))
	queue := []byte{'q', byte('0' + s.rng.IntN(2))}
	coin := s.rng.IntN(2) == 0
	switch s.rng.IntN(6) {
	case 0:
		s.incrementCounter(m)
	case 1:
		key := s.randomKey("plain", 12)
		wrote := true
		m.write(func(tx *engine.Tx) {
			if coin {
				tx.Set(key, value)
			} else {
				wrote = tx.Delete(key)
			}
			tx.ScanRows(nil, key, true, func(row binlog.Row) bool {
				if wrote && row.Key.Compare(key) == 0 && row.Stamp.After(s.winners[string(key)].Stamp) {
					s.winners[string(key)] = row.Clone()
				}
				return true
			})
		})
	case 2:
		m.write(func(tx *engine.Tx) { tx.Push(queue, value, coin) })
		s.items[string(value)] = true
	case 3:
		m.write(func(tx *engine.Tx) {
			var item binlog.Row
			tx.ScanQueue(queue, 0, coin, func(row binlog.Row) bool {
				item = row.Clone()
				return false
			})
			if item.Key != nil && s.serial%4 == 0 {
				tx.Set(item.Key, item.Value)
			} else if item.Key != nil {
				tx.Remove(binlog.OpQPopFront, item.Key)
				delete(s.items, string(item.Value))
			}
		})
	default:
		s.writeUnmodelled(m, s.randomKey("mixed", 3), value)
	}
}

// writeUnmodelled writes to a row for which the model asks only that all agree.
func (s *simulation) writeUnmodelled(m *master, key binlog.Key, value []byte) {
	deadline := m.now().UnixMilli() + s.rng.Int64N(1<<s.rng.IntN(24))
	switch n := s.rng.IntN(7); {
	case n == 0:
		m.write(func(tx *engine.Tx) { tx.Set(key, value) })
	case n < 3:
		m.write(func(tx *engine.Tx) { tx.Delete(key) })
	case n < 5 || key.Type() != binlog.KV:
		m.incr(key, 1)
	case n == 5:
		m.write(func(tx *engine.Tx) { tx.SetExpiring(key, value, deadline) })
	default:
		m.write(func(tx *engine.Tx) { tx.Expire(key, deadline*int64(s.serial%2)) })
	}
}

func (s *simulation) check(m *master) {
	rows, first := m.rows(nil, false, math.MaxInt), s.masters[0].rows(nil, false, math.MaxInt)
	for i := range max(len(rows), len(first)) {
		if i >= min(len(rows), len(first)) || !rows[i].Equal(first[i]) {
			s.t.Fatalf("master %d differs from the first:\n%+v\n%+v", m.id, rows[i:min(i+1, len(rows))], first[i:min(i+1, len(first))])
		}
	}
	for key, sum := range s.sums {
		m.wantValue(binlog.Key(key), fmt.Sprint(sum))
	}
	for key, winner := range s.winners {
		m.wantValue(binlog.Key(key), string(winner.Value))
	}
	containers := map[string][]binlog.Row{}
	queued := 0
	for _, row := range rows {
		if t := row.Key.Type(); t != binlog.KV {
			prefix := string(binlog.Prefix(t, row.Key.Name()))
			containers[prefix] = append(containers[prefix], row)
		}
		if row.Key.Type() == binlog.Queue {
			queued++
			if !s.items[string(row.Value)] {
				s.t.Fatalf("master %d holds item %s, which was popped", m.id, row.Value)
			}
		}
	}
	if queued != len(s.items) {
		s.t.Fatalf("master %d holds %d items, want %d", m.id, queued, len(s.items))
	}
	for _, rows := range containers {
		m.read(func(v *engine.View) { s.checkDerived(v, rows) })
	}
}

// checkDerived compares a container's size, and its own order, with its rows.
func (s *simulation) checkDerived(v *engine.View, rows []binlog.Row) {
	kind := rows[0].Key.Type()
	name := rows[0].Key.Name()
	var got, want []string
	for _, row := range rows {
		want = append(want, fmt.Sprintf("%q %s", row.Key.Field(), row.Visible()))
	}
	visit := func(row binlog.Row) bool {
		got = append(got, fmt.Sprintf("%q %s", row.Key.Field(), row.Visible()))
		return kind == binlog.Hash
	}
	switch kind {
	case binlog.Hash:
		v.ScanHash(name, engine.Range{}, visit)
	case binlog.Queue:
		for offset := range len(rows) + 1 {
			v.ScanQueue(name, int64(offset), false, visit)
		}
	default:
		v.ScanScores(name, engine.Range{}, func(member []byte, score int64) bool {
			got = append(got, fmt.Sprintf("%q %d", member, score))
			return true
		})
		slices.Sort(got)
		slices.Sort(want)
	}
	if size := v.Size(kind, name); size != int64(len(rows)) || !slices.Equal(got, want) {
		s.t.Fatalf("%v %s has size %d and serves %q, but its rows are %q", kind, name, size, got, want)
	}
}
