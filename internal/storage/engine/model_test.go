package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// model is what a store must show, kept in plain maps and slices. It has plain keys, and one
// hash, one sorted set and one queue.
type model struct {
	keys      map[string]string
	deadlines map[string]int64
	hash      map[string]string
	zset      map[string]int64
	queue     []string
}

func newModel() model {
	return model{
		keys:      map[string]string{},
		deadlines: map[string]int64{},
		hash:      map[string]string{},
		zset:      map[string]int64{},
	}
}

func (m *model) clone() model {
	return model{
		keys:      maps.Clone(m.keys),
		deadlines: maps.Clone(m.deadlines),
		hash:      maps.Clone(m.hash),
		zset:      maps.Clone(m.zset),
		queue:     slices.Clone(m.queue),
	}
}

// expire removes the keys whose deadline is at or before now.
func (m *model) expire(now int64) {
	for key, deadline := range m.deadlines {
		if deadline <= now {
			delete(m.keys, key)
			delete(m.deadlines, key)
		}
	}
}

// applyRandomChange makes one random change to both the model and the store. It describes
// the mismatch if the store's answer is not the expected one, and otherwise returns "".
func (m *model) applyRandomChange(rng *rand.Rand, tx *Tx) (mismatch string) {
	field := strconv.Itoa(rng.IntN(12))
	number := rng.Int64N(9) - 4
	value := strconv.FormatInt(number, 10)

	key := binlog.KVKey([]byte(field))
	hashKey := binlog.HashKey(containerName, []byte(field))
	memberKey := binlog.ZSetKey(containerName, []byte(field))
	_, hasKey := m.keys[field]
	_, hasField := m.hash[field]
	_, hasMember := m.zset[field]
	expect := func(got, want bool) {
		if got != want {
			mismatch = fmt.Sprintf("a write to %s answered %v", field, got)
		}
	}

	switch rng.IntN(14) {
	case 0: // set
		tx.Set(key, []byte(value))
		m.keys[field] = value
	case 1: // setx
		m.keys[field] = value
		m.deadlines[field] = tx.Now() + 1 + rng.Int64N(20)
		tx.SetExpiring(key, []byte(value), m.deadlines[field])
	case 2: // del
		expect(tx.Delete(key), hasKey)
		delete(m.keys, field)
		delete(m.deadlines, field)
	case 3: // incr
		old, _ := strconv.ParseInt(m.keys[field], 10, 64)
		sum, err := tx.Incr(key, number)
		expect(err == nil && sum == old+number, true)
		m.keys[field] = strconv.FormatInt(old+number, 10)
	case 4: // persist
		expect(tx.Expire(key, 0), hasKey)
		delete(m.deadlines, field)
	case 5: // hset
		expect(tx.Set(hashKey, []byte(value)), !hasField)
		m.hash[field] = value
	case 6: // hdel
		expect(tx.Delete(hashKey), hasField)
		delete(m.hash, field)
	case 7: // zset
		expect(tx.Set(memberKey, []byte(value)), !hasMember)
		m.zset[field] = number
	case 8: // zdel
		expect(tx.Delete(memberKey), hasMember)
		delete(m.zset, field)
	case 9: // zincr
		m.zset[field] += number
		sum, err := tx.Incr(memberKey, number)
		expect(err == nil && sum == m.zset[field], true)
	case 10, 11:
		expect(m.push(tx, field, number < 0), true)
	default:
		expect(m.popRandomItem(rng, tx), true)
	}
	return mismatch
}

// push adds an item to the queue, and reports whether the store gave the right size.
func (m *model) push(tx *Tx, item string, front bool) bool {
	offset := len(m.queue)
	if front {
		offset = 0
	}
	m.queue = slices.Insert(m.queue, offset, item)
	return tx.Push(containerName, []byte(item), front) == int64(len(m.queue))
}

// popRandomItem removes an item from the queue, and reports whether the store had it. The
// item is mostly at an end, and sometimes in the middle, as it may be for a peer's pop.
func (m *model) popRandomItem(rng *rand.Rand, tx *Tx) bool {
	if len(m.queue) == 0 {
		return true
	}
	choices := []int{0, len(m.queue) - 1, rng.IntN(len(m.queue))}
	offset := choices[rng.IntN(21)/10] // The third choice is taken once in 21 times.
	m.queue = slices.Delete(m.queue, offset, offset+1)

	var item binlog.Key
	tx.ScanQueue(containerName, int64(offset), false, func(row binlog.Row) bool {
		item = slices.Clone(row.Key)
		return false
	})
	return item != nil && tx.Remove(binlog.OpQPopFront, item)
}

// diff scans everything in a View, and describes how that differs from the model. It returns
// "" if they agree. The scan of the queue skips its first queueOffset items.
func (m *model) diff(v *View, reverse bool, queueOffset int) string {
	got := scanView(v, reverse, queueOffset)
	want := m.expectedScan(reverse, queueOffset)
	if !slices.Equal(got, want) {
		return fmt.Sprintf("reverse %v, offset %d:\n got %q\nwant %q", reverse, queueOffset, got, want)
	}
	return ""
}

// scanView lists the keys, the hash, the sorted set, the queue and the containers' sizes.
func scanView(v *View, reverse bool, queueOffset int) (lines []string) {
	addRow := func(row binlog.Row) bool {
		lines = append(lines, fmt.Sprintf("%s=%s@%d", row.Key.Field(), row.Visible(), row.Deadline))
		return true
	}
	v.ScanKeys(Range{Reverse: reverse}, addRow)
	v.ScanHash(containerName, Range{Reverse: reverse}, addRow)
	v.ScanScores(containerName, Range{Reverse: reverse}, func(member []byte, score int64) bool {
		lines = append(lines, fmt.Sprint(string(member), ":", score))
		return true
	})
	v.ScanQueue(containerName, int64(queueOffset), reverse, func(row binlog.Row) bool {
		lines = append(lines, string(row.Value))
		return true
	})

	size := func(rowType binlog.Type) int64 { return v.Size(rowType, containerName) }
	return append(lines, fmt.Sprint(size(binlog.Hash), size(binlog.ZSet), size(binlog.Queue)))
}

// expectedScan returns what scanView must return for a store that agrees with the model.
func (m *model) expectedScan(reverse bool, queueOffset int) []string {
	describeRows := func(values map[string]string, deadlines map[string]int64) (lines []string) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			lines = append(lines, fmt.Sprintf("%s=%s@%d", key, values[key], deadlines[key]))
		}
		return lines
	}
	keys := describeRows(m.keys, m.deadlines)
	fields := describeRows(m.hash, nil)

	members := slices.SortedFunc(maps.Keys(m.zset), func(a, b string) int {
		return cmp.Or(cmp.Compare(m.zset[a], m.zset[b]), cmp.Compare(a, b))
	})
	for i, member := range members {
		members[i] = fmt.Sprint(member, ":", m.zset[member])
	}

	items := slices.Clone(m.queue)
	if reverse {
		for _, lines := range [][]string{keys, fields, members, items} {
			slices.Reverse(lines)
		}
	}
	items = items[min(queueOffset, len(items)):]

	sizes := fmt.Sprint(len(m.hash), len(m.zset), len(m.queue))
	return slices.Concat(keys, fields, members, items, []string{sizes})
}

// A master's overlay and its snapshots must agree with the model. Two replicas must store
// exactly what the master stores, including the derived data. One of them follows the master's
// commits, and the other is overwritten by a COPY again and again.
func TestAgainstAModel(t *testing.T) {
	for seed := range 6 {
		runAgainstModel(t, seed)
	}
}

func runAgainstModel(t *testing.T, seed int) {
	rng := rand.New(rand.NewPCG(uint64(seed), 0))
	var now atomic.Int64
	now.Store(1_700_000_000_000)
	options := Options{Now: func() time.Time { return time.UnixMilli(now.Load()) }}

	master := mustLead(t, options, LeadOptions{Mirrored: seed%2 == 1, KeepExpired: true})
	follower := mustOpen(t, t.TempDir(), options)
	copied := mustOpen(t, t.TempDir(), options)
	copyInto(t, follower, master)

	m := newModel()
	for round := range 250 {
		m.expire(now.Add(1))
		if err := m.writeRandomChanges(rng, master); err != nil {
			t.Fatalf("seed %d, round %d: %v", seed, round, err)
		}
		mustRead(t, master, func(v *View) {
			if mismatch := m.diff(v, rng.IntN(2) == 0, rng.IntN(3)); mismatch != "" {
				t.Fatalf("seed %d, round %d, in a snapshot: %s", seed, round, mismatch)
			}
		})
		if round%10 != 0 {
			continue
		}

		commits := readCommits(t, master, follower.State().Position)
		if err := follower.Apply(binlog.Batch{Commits: commits, Checkpoint: master.State().Checkpoint}); err != nil {
			t.Fatal(err)
		}
		copyInto(t, copied, master)
		want := dumpStore(t, master)
		for name, replica := range map[string]*Engine{"follower": follower, "copy": copied} {
			if got := dumpStore(t, replica); !slices.Equal(got, want) {
				t.Fatalf("seed %d, round %d: the %s stores\n%s\nand the master\n%s", seed, round, name, got, want)
			}
		}
	}
}

// writeRandomChanges makes a few random changes in one Write, and compares the overlay with the
// model. One Write in six then fails on purpose, and must leave no trace.
func (m *model) writeRandomChanges(rng *rand.Rand, e *Engine) error {
	errRollback := errors.New("roll back")
	before := m.clone()
	rollBack := rng.IntN(6) == 0

	_, err := e.Write(func(tx *Tx) error {
		for range 1 + rng.IntN(12) {
			if mismatch := m.applyRandomChange(rng, tx); mismatch != "" {
				return errors.New(mismatch)
			}
		}
		if mismatch := m.diff(&tx.View, rng.IntN(2) == 0, rng.IntN(3)); mismatch != "" {
			return errors.New(mismatch)
		}
		if rollBack {
			return errRollback
		}
		return nil
	})
	if errors.Is(err, errRollback) {
		*m = before
		return nil
	}
	return err
}
