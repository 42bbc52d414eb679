package binlog

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// drawVersion draws one version of a row. Its fields come from few values, so
// that ties, where a merge goes wrong, are common.
func drawVersion(t *rapid.T, key Key) Row {
	small := func(name string) int64 { return rapid.Int64Range(0, 2).Draw(t, name) }
	stamp := func() Stamp { return Stamp{small("time"), NodeID(small("node"))} }
	row := Row{Key: key, Stamp: stamp(), Deleted: rapid.Bool().Draw(t, "deleted")}
	if !row.Deleted {
		row.Value = []byte(rapid.SampledFrom([]string{"", "1", "7", "text"}).Draw(t, "value"))
	}
	if rowtype.Of(key.Type()).CanExpire {
		row.Deadline = small("deadline")
		row.DeadlineStamp = stamp()
	}
	for node := NodeID(1); node <= 3 && rowtype.Of(key.Type()).CanIncrement; node++ {
		if rapid.Bool().Draw(t, "tallied") {
			row.Tallies = append(row.Tallies, Tally{
				Since:     Stamp{small("since"), node},
				Time:      small("at"),
				Sum:       small("sum") - 1,
				FloorTime: small("floor at"),
				FloorSum:  small("floor") - 1,
			})
		}
	}
	return row
}

func TestMergeIsCommutativeAssociativeAndIdempotent(t *testing.T) {
	name := []byte("n")
	for _, key := range []Key{KVKey(name), HashKey(name, name), ZSetKey(name, name), QueueKey(name, 1, Stamp{1, 1})} {
		t.Run(key.Type().String(), rapid.MakeCheck(func(t *rapid.T) {
			for range 10 {
				a := drawVersion(t, key)
				b := drawVersion(t, key)
				c := drawVersion(t, key)
				wasA := a.Clone()
				wasB := b.Clone()
				same := func(law string, x, y Row) {
					// Digests compare bytes, so equal rows must also encode alike.
					if !x.Equal(y) || !bytes.Equal(x.Append(nil), y.Append(nil)) {
						t.Fatalf("the merge is not %s:\n%+v\n%+v", law, x, y)
					}
				}
				both := Merge(a, b)
				same("commutative", both, Merge(b, a))
				same("associative", Merge(both, c), Merge(a, Merge(b, c)))
				same("idempotent", Merge(a, a), a)
				same("unchanged by a repeat", Merge(both, a), both)
				same("neutral to an absent row", Merge(Row{Key: key, Deleted: true}, a), a)
				same("pure", a, wasA)
				same("pure", b, wasB)
			}
		}))
	}
}

func TestMergeRules(t *testing.T) {
	kv := KVKey([]byte("k"))
	item := QueueKey([]byte("q"), 1, Stamp{1, 1})
	value := func(key Key, text string, time int64, node NodeID, tallies ...Tally) Row {
		return Row{Key: key, Value: []byte(text), Stamp: Stamp{time, node}, Tallies: tallies}
	}
	deleted := func(key Key, time int64, node NodeID, tallies ...Tally) Row {
		return Row{Key: key, Deleted: true, Stamp: Stamp{time, node}, Tallies: tallies}
	}
	five := Tally{Since: Stamp{2, 1}, Time: 2, Sum: 5}
	three := Tally{Since: Stamp{2, 2}, Time: 2, Sum: 3}
	fiveSeen := Tally{Since: Stamp{2, 1}, Time: 2, Sum: 5, FloorTime: 2, FloorSum: 5}
	sixth := Tally{Since: Stamp{2, 1}, Time: 3, Sum: 6}
	const absent = "(absent)"
	for name, c := range map[string]struct {
		a, b Row
		want string
	}{
		"the later write wins":              {value(kv, "old", 1, 2), value(kv, "new", 2, 1), "new"},
		"the higher node breaks a tie":      {value(kv, "b", 1, 1), value(kv, "a", 1, 2), "a"},
		"of two imports the higher wins":    {value(kv, "a", 0, 0), value(kv, "b", 0, 0), "b"},
		"a later delete wins":               {value(kv, "v", 1, 1), deleted(kv, 2, 2), absent},
		"increments add up":                 {deleted(kv, 0, 0, five), deleted(kv, 0, 0, three), "8"},
		"increments add to an import":       {deleted(kv, 0, 0, five), value(kv, "10", 0, 0), "15"},
		"a set removes only what it saw":    {value(kv, "100", 4, 2, fiveSeen), deleted(kv, 0, 0, sixth), "101"},
		"a delete removes only what it saw": {deleted(kv, 4, 2, fiveSeen), deleted(kv, 0, 0, sixth), "1"},
		"text hides increments":             {value(kv, "text", 1, 2), deleted(kv, 0, 0, five), "text"},
		"a new tally replaces a purged one": {
			deleted(kv, 4, 2, fiveSeen), deleted(kv, 0, 0, Tally{Since: Stamp{9, 1}, Time: 9, Sum: 2}), "2",
		},
		"a push beats an absent item": {deleted(item, 0, 0), value(item, "v", 1, 1), "v"},
		"a pop beats a later qset":    {deleted(item, 2, 1), value(item, "v", 3, 2), absent},
	} {
		got := absent
		if row := Merge(c.a, c.b); row.Exists() {
			got = string(row.Visible())
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
