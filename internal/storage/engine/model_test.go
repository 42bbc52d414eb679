package engine

import (
	"bytes"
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
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

func mustOpen(t testing.TB, dir string, o Options) *Engine {
	t.Helper()
	e, err := Open(dir, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	return e
}

func mustLead(t testing.TB, o Options, how LeadOptions) *Engine {
	t.Helper()
	e := mustOpen(t, t.TempDir(), o)
	if _, err := e.Lead(how); err != nil {
		t.Fatal(err)
	}
	return e
}

func mustWrite(t testing.TB, e *Engine, fn func(*Tx)) {
	t.Helper()
	if _, err := e.Write(func(tx *Tx) error {
		fn(tx)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

func mustRead(t testing.TB, e *Engine, fn func(*View)) {
	t.Helper()
	if err := e.Read(func(v *View) error {
		fn(v)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

// model is what a store must show: one queue, hash and sorted set, and plain keys.
type model struct {
	keys, hash map[string]string
	deadlines  map[string]int64
	zset       map[string]int64
	queue      []string
}

func newModel() model {
	return model{map[string]string{}, map[string]string{}, map[string]int64{}, map[string]int64{}, nil}
}

func (m model) clone() model {
	return model{maps.Clone(m.keys), maps.Clone(m.hash), maps.Clone(m.deadlines), maps.Clone(m.zset), slices.Clone(m.queue)}
}

func (m *model) expire(now int64) {
	for key, deadline := range m.deadlines {
		if deadline <= now {
			delete(m.keys, key)
			delete(m.deadlines, key)
		}
	}
}

var containerName = []byte("box")

// applyRandomChange makes one random change to both, and returns how their answers differ.
func (m *model) applyRandomChange(rng *rand.Rand, tx *Tx) (fault string) {
	field := strconv.Itoa(rng.IntN(12))
	n := rng.Int64N(9) - 4
	value := strconv.FormatInt(n, 10)
	key := binlog.KVKey([]byte(field))
	expect := func(got, want bool) {
		if got != want {
			fault = fmt.Sprintf("a write to %s answered %v", field, got)
		}
	}
	_, hasKey := m.keys[field]
	_, hasField := m.hash[field]
	_, hasMember := m.zset[field]
	switch rng.IntN(14) {
	case 0:
		tx.Set(key, []byte(value))
		m.keys[field] = value
	case 1:
		m.keys[field], m.deadlines[field] = value, tx.Now()+1+rng.Int64N(20)
		tx.SetExpiring(key, []byte(value), m.deadlines[field])
	case 2:
		expect(tx.Delete(key), hasKey)
		delete(m.keys, field)
		delete(m.deadlines, field)
	case 3:
		old, _ := strconv.ParseInt(m.keys[field], 10, 64)
		sum, err := tx.Incr(key, n)
		expect(err == nil && sum == old+n, true)
		m.keys[field] = strconv.FormatInt(old+n, 10)
	case 4:
		expect(tx.Expire(key, 0), hasKey)
		delete(m.deadlines, field)
	case 5:
		expect(tx.Set(binlog.HashKey(containerName, []byte(field)), []byte(value)), !hasField)
		m.hash[field] = value
	case 6:
		expect(tx.Delete(binlog.HashKey(containerName, []byte(field))), hasField)
		delete(m.hash, field)
	case 7:
		expect(tx.Set(binlog.ZSetKey(containerName, []byte(field)), []byte(value)), !hasMember)
		m.zset[field] = n
	case 8:
		expect(tx.Delete(binlog.ZSetKey(containerName, []byte(field))), hasMember)
		delete(m.zset, field)
	case 9:
		m.zset[field] += n
		sum, err := tx.Incr(binlog.ZSetKey(containerName, []byte(field)), n)
		expect(err == nil && sum == m.zset[field], true)
	case 10, 11:
		at := len(m.queue)
		if n < 0 {
			at = 0
		}
		m.queue = slices.Insert(m.queue, at, field)
		expect(tx.Push(containerName, []byte(field), n < 0) == int64(len(m.queue)), true)
	default: // mostly at an end, and sometimes in the middle, as a mirror's pop may be
		if len(m.queue) > 0 {
			at := []int{0, len(m.queue) - 1, rng.IntN(len(m.queue))}[rng.IntN(21)/10]
			var item binlog.Key
			tx.ScanQueue(containerName, int64(at), false, func(row binlog.Row) bool {
				item = slices.Clone(row.Key)
				return false
			})
			expect(item != nil && tx.Remove(binlog.OpQPopFront, item), true)
			m.queue = slices.Delete(m.queue, at, at+1)
		}
	}
	return fault
}

// diff returns how a view is not the model, or "".
func (m model) diff(v *View, reverse bool, offset int) string {
	var got, want []string
	list := func(row binlog.Row) bool {
		got = append(got, fmt.Sprintf("%s=%s@%d", row.Key.Field(), row.Visible(), row.Deadline))
		return true
	}
	expect := func(lines []string) {
		if reverse {
			slices.Reverse(lines)
		}
		want = append(want, lines...)
	}
	pairs := func(rows map[string]string, deadlines map[string]int64) (lines []string) {
		for _, key := range slices.Sorted(maps.Keys(rows)) {
			lines = append(lines, fmt.Sprintf("%s=%s@%d", key, rows[key], deadlines[key]))
		}
		return lines
	}
	v.ScanKeys(Range{Reverse: reverse}, list)
	expect(pairs(m.keys, m.deadlines))
	v.ScanHash(containerName, Range{Reverse: reverse}, list)
	expect(pairs(m.hash, nil))

	v.ScanScores(containerName, Range{Reverse: reverse}, func(member []byte, score int64) bool {
		got = append(got, fmt.Sprint(string(member), ":", score))
		return true
	})
	members := slices.SortedFunc(maps.Keys(m.zset), func(a, b string) int { return cmp.Or(cmp.Compare(m.zset[a], m.zset[b]), cmp.Compare(a, b)) })
	for i, member := range members {
		members[i] = fmt.Sprint(member, ":", m.zset[member])
	}
	expect(members)

	v.ScanQueue(containerName, int64(offset), reverse, func(row binlog.Row) bool {
		got = append(got, string(row.Value))
		return true
	})
	if skip := min(offset, len(m.queue)); reverse {
		expect(slices.Clone(m.queue[:len(m.queue)-skip]))
	} else {
		expect(m.queue[skip:])
	}
	got = append(got, fmt.Sprint(v.Size(binlog.Hash, containerName), v.Size(binlog.ZSet, containerName), v.Size(binlog.Queue, containerName)))
	want = append(want, fmt.Sprint(len(m.hash), len(m.zset), len(m.queue)))
	if !slices.Equal(got, want) {
		return fmt.Sprintf("reverse %v, offset %d:\n got %q\nwant %q", reverse, offset, got, want)
	}
	return ""
}

// dumpStore returns every row, and all that is derived from rows.
func dumpStore(t testing.TB, e *Engine) (all []string) {
	mustRead(t, e, func(v *View) {
		v.walk(leveldb.Range{Start: []byte{0}, Limit: []byte{prefixOutbox}}, false, func(key, value []byte) bool {
			if key[0] == prefixTombstone {
				value = value[8:] // each node has its own time of arrival
			}
			if key[0] != prefixArrival {
				all = append(all, fmt.Sprintf("%q=%q", key, value))
			}
			return true
		})
		all = append(all, fmt.Sprint(v.State().Deadlines, v.State().Position, v.State().History))
	})
	return all
}

// copyInto replaces all of a replica's rows with the master's.
func copyInto(t testing.TB, replica, master *Engine) {
	t.Helper()
	b := binlog.Batch{Reset: true, Spans: []binlog.Span{{Through: binlog.EndKey()}}}
	mustRead(t, master, func(v *View) {
		b.Checkpoint, b.History = v.State().Checkpoint, v.State().History
		v.ScanRows(nil, binlog.EndKey(), true, func(row binlog.Row) bool {
			b.Spans[0].Rows = append(b.Spans[0].Rows, row.Clone())
			return true
		})
	})
	if err := replica.Apply(b); err != nil {
		t.Fatal(err)
	}
}

func readCommits(t testing.TB, e *Engine, after binlog.Position) (commits []binlog.Commit) {
	t.Helper()
	records, err := e.ReadLog(after, 1<<30)
	for _, record := range records {
		c, parseErr := binlog.ParseCommit(record)
		commits, err = append(commits, c), cmp.Or(err, parseErr)
	}
	if err != nil {
		t.Fatal(err)
	}
	return commits
}

// The overlay, a snapshot, a replica that follows the log and one that is copied
// over again and again must all agree with the model, down to derived keys.
func TestAgainstAModel(t *testing.T) {
	errUndo := errors.New("undo")
	for seed := range 6 {
		rng := rand.New(rand.NewPCG(uint64(seed), 0))
		var now atomic.Int64
		now.Store(1_700_000_000_000)
		o := Options{Now: func() time.Time { return time.UnixMilli(now.Load()) }}
		master := mustLead(t, o, LeadOptions{Mirrored: seed%2 == 1, KeepExpired: true})
		follower := mustOpen(t, t.TempDir(), o)
		copied := mustOpen(t, t.TempDir(), o)
		copyInto(t, follower, master)
		m := newModel()
		for round := range 250 {
			m.expire(now.Add(1))
			before := m.clone()
			undo := rng.IntN(6) == 0
			_, err := master.Write(func(tx *Tx) error {
				for range 1 + rng.IntN(12) {
					if fault := m.applyRandomChange(rng, tx); fault != "" {
						return errors.New(fault)
					}
				}
				if fault := m.diff(&tx.View, rng.IntN(2) == 0, rng.IntN(3)); fault != "" {
					return errors.New(fault)
				} else if undo {
					return errUndo
				}
				return nil
			})
			if errors.Is(err, errUndo) {
				m = before
			} else if err != nil {
				t.Fatalf("seed %d, round %d: %v", seed, round, err)
			}
			mustRead(t, master, func(v *View) {
				if fault := m.diff(v, rng.IntN(2) == 0, rng.IntN(3)); fault != "" {
					t.Fatalf("seed %d, round %d, in a snapshot: %s", seed, round, fault)
				}
			})
			if round%10 != 0 {
				continue
			}
			if err := follower.Apply(binlog.Batch{Commits: readCommits(t, master, follower.State().Position), Checkpoint: master.State().Checkpoint}); err != nil {
				t.Fatal(err)
			}
			copyInto(t, copied, master)
			for name, replica := range map[string]*Engine{"follower": follower, "copy": copied} {
				if got, want := dumpStore(t, replica), dumpStore(t, master); !slices.Equal(got, want) {
					t.Fatalf("seed %d, round %d: the %s stores\n%s\nand the master\n%s", seed, round, name, got, want)
				}
			}
		}
	}
}

func TestStampsIncreaseAcrossARestartWithAnEarlierClock(t *testing.T) {
	dir := t.TempDir()
	key := binlog.KVKey([]byte("k"))
	var last binlog.Stamp
	for _, year := range []int{2030, 2020} {
		e := mustOpen(t, dir, Options{Now: func() time.Time { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) }})
		if _, err := e.Lead(LeadOptions{}); err != nil {
			t.Fatal(err)
		}
		mustWrite(t, e, func(tx *Tx) { tx.Set(key, nil) })
		mustRead(t, e, func(v *View) {
			row, _ := v.Get(key)
			if !row.Stamp.After(last) {
				t.Errorf("stamp %v does not follow %v", row.Stamp, last)
			}
			last = row.Stamp
		})
		if err := e.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAFailedJobDoesNotFailItsGroup(t *testing.T) {
	e := mustLead(t, Options{}, LeadOptions{})
	results := make(chan error)
	for i := range 200 {
		go func() {
			_, err := e.Write(func(tx *Tx) error {
				if _, err := tx.Incr(binlog.KVKey([]byte("n")), 1); err != nil || i%2 == 0 {
					return err
				}
				tx.Set(binlog.ZSetKey(containerName, containerName), []byte("no score"))
				return nil
			})
			results <- err
		}()
	}
	failed := 0
	for range 200 {
		if errors.Is(<-results, ErrNotInteger) {
			failed++
		}
	}
	mustRead(t, e, func(v *View) {
		if n, _ := v.Value(binlog.KVKey([]byte("n"))); failed != 100 || !bytes.Equal(n, []byte("100")) || v.State().Position.Seq != 100 {
			t.Errorf("%d jobs failed, the counter is %s, the seq %d; want 100 each", failed, n, v.State().Position.Seq)
		}
	})
}
