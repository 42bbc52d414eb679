package mirror_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file has the simulation's random writes, each of which also updates its model, and the
// check of a master against that model.

// randomKey returns a plain key, a hash's field or a sorted set's member. Its name is prefix
// and one of count numbers.
func (s *simulation) randomKey(prefix string, count int) binlog.Key {
	field := []byte(fmt.Sprint(prefix, s.rng.IntN(count)))
	keys := []binlog.Key{binlog.KVKey(field), binlog.HashKey([]byte("h"), field), binlog.ZSetKey([]byte("z"), field)}
	return keys[s.rng.IntN(len(keys))]
}

func (s *simulation) incrementCounter(m *master) {
	key := s.randomKey("counter", 2)
	by := s.rng.Int64N(20) - 5
	m.incr(key, by)
	s.sums[string(key)] += by
	// Only tally compaction gives these rows a base value.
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
		s.setOrDelete(m, s.randomKey("plain", 12), value, coin)
	case 2:
		m.write(func(tx *engine.Tx) { tx.Push(queue, value, coin) })
		s.items[string(value)] = true
	case 3:
		s.popOrRewrite(m, queue, coin)
	default:
		s.writeUnmodelled(m, s.randomKey("mixed", 3), value)
	}
}

// setOrDelete writes to a row, and records the result if it has the highest stamp so far.
func (s *simulation) setOrDelete(m *master, key binlog.Key, value []byte, set bool) {
	m.write(func(tx *engine.Tx) {
		if set {
			tx.Set(key, value)
		} else if !tx.Delete(key) {
			return
		}
		// Only a scan returns a tombstone, with its stamp.
		tx.ScanRows(nil, key, true, func(row binlog.Row) bool {
			if row.Key.Compare(key) == 0 && row.Stamp.After(s.winners[string(key)].Stamp) {
				s.winners[string(key)] = row.Clone()
			}
			return true
		})
	})
}

// popOrRewrite pops the item at one end of a queue. One time in four it sets the item to its
// own value instead, which must not bring it back after a concurrent pop.
func (s *simulation) popOrRewrite(m *master, queue []byte, fromBack bool) {
	m.write(func(tx *engine.Tx) {
		var item binlog.Row
		tx.ScanQueue(queue, 0, fromBack, func(row binlog.Row) bool {
			item = row.Clone()
			return false
		})
		switch {
		case item.Key == nil:
		case s.serial%4 == 0:
			tx.Set(item.Key, item.Value)
		default:
			tx.Remove(binlog.OpQPopFront, item.Key)
			delete(s.items, string(item.Value))
		}
	})
}

// writeUnmodelled makes any kind of write to a row. The model does not predict such a row,
// and only requires that all masters agree on it.
func (s *simulation) writeUnmodelled(m *master, key binlog.Key, value []byte) {
	deadline := m.now().UnixMilli() + s.rng.Int64N(1<<s.rng.IntN(24))
	switch n := s.rng.IntN(7); {
	case n == 0:
		m.write(func(tx *engine.Tx) { tx.Set(key, value) })
	case n < 3:
		m.write(func(tx *engine.Tx) { tx.Delete(key) })
	case n < 5 || !rowtype.Of(key.Type()).CanExpire:
		m.incr(key, 1)
	case n == 5:
		m.write(func(tx *engine.Tx) { tx.SetExpiring(key, value, deadline) })
	default:
		m.write(func(tx *engine.Tx) { tx.Expire(key, deadline*int64(s.serial%2)) })
	}
}

// check compares a master with the first master, and with the model.
func (s *simulation) check(m *master) {
	rows := m.rows(nil, false, math.MaxInt)
	first := s.masters[0].rows(nil, false, math.MaxInt)
	for i := range max(len(rows), len(first)) {
		if i >= min(len(rows), len(first)) || !rows[i].Equal(first[i]) {
			got := rows[i:min(i+1, len(rows))]
			want := first[i:min(i+1, len(first))]
			s.t.Fatalf("master %d differs from the first:\n%+v\n%+v", m.id, got, want)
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
		if t := row.Key.Type(); rowtype.Of(t).IsContainer() {
			prefix := string(binlog.Prefix(t, row.Key.Name()))
			containers[prefix] = append(containers[prefix], row)
		}
		if rowtype.Of(row.Key.Type()).Order == rowtype.ByIndex {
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

// checkDerived checks what the engine derives from one container's rows: its size, and what
// a scan in the container's own order returns.
func (s *simulation) checkDerived(v *engine.View, rows []binlog.Row) {
	kind := rows[0].Key.Type()
	name := rows[0].Key.Name()
	order := rowtype.Of(kind).Order
	var got, want []string
	for _, row := range rows {
		want = append(want, fmt.Sprintf("%q %s", row.Key.Field(), row.Visible()))
	}
	visit := func(row binlog.Row) bool {
		got = append(got, fmt.Sprintf("%q %s", row.Key.Field(), row.Visible()))
		return order == rowtype.ByKey // A queue is read one item at a time, by offset.
	}
	switch order {
	case rowtype.ByKey:
		v.ScanHash(name, engine.Range{}, visit)
	case rowtype.ByIndex:
		for offset := range len(rows) + 1 {
			v.ScanQueue(name, int64(offset), false, visit)
		}
	case rowtype.ByScore:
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
