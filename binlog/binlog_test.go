package binlog

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"testing"
)

func TestKeysSortByTypeAndThenInSSDBsOrder(t *testing.T) {
	b := func(s string) []byte { return []byte(s) }
	ordered := []Key{
		nil,
		HashKey(b("z"), b("z")), HashKey(b("aa"), nil), HashKey(b("aa"), b("a")),
		KVKey(nil), KVKey(b("a")), KVKey(b("\xff\xff")),
		QueueKey(b("q"), 1, Stamp{9, 1}), QueueKey(b("q"), 256, Stamp{1, 1}), QueueKey(b("q"), 256, Stamp{1, 2}),
		ZSetKey(b("z"), b("z")), ZSetKey(b("z"), b("aa")),
		EndKey(),
	}
	if !slices.IsSortedFunc(ordered, Key.Compare) {
		t.Errorf("out of order: %v", ordered)
	}
	for i, key := range ordered {
		if want := i > 0 && i < len(ordered)-1; key.Valid() != want {
			t.Errorf("%v: Valid is %v", key, !want)
		}
	}
	key := ZSetKey(b("name"), b("member"))
	if string(key.Name()) != "name" || string(key.Field()) != "member" || key.Type() != ZSet {
		t.Errorf("%q is not parsed into its parts", []byte(key))
	}
}

var sampleCommit = Commit{
	Prev: Position{1, 10}, End: Position{1, 13}, Time: 99, Node: 5, Mirrored: true,
	Changes: []Change{
		{Seq: 11, Op: OpSet, Row: Row{
			Key: KVKey([]byte("k")), Value: []byte("v"), Stamp: Stamp{7, 5}, Deadline: 1234, DeadlineStamp: Stamp{7, 5},
		}},
		{Seq: 12, Op: OpExpire, Origin: 6, Row: Row{
			Key: KVKey([]byte("k")), Value: []byte("v"), Stamp: Stamp{7, 5}, Deadline: 9, DeadlineStamp: Stamp{8, 6},
		}},
		{Seq: 13, Op: OpHSet, Added: true, Replaced: Stamp{1, 2}, Row: Row{
			Key: HashKey([]byte("h"), []byte("f")), Value: []byte{}, Deleted: true,
			Tallies: []Tally{
				{Since: Stamp{1, 2}, Time: 3, Sum: -4},
				{Since: Stamp{1, 3}, Time: 5, Sum: 10, FloorTime: 4, FloorSum: 3},
			},
		}},
	},
}

func TestCommitRoundTrip(t *testing.T) {
	record := sampleCommit.Append(nil)
	got, err := ParseCommit(record)
	if err != nil || !reflect.DeepEqual(got, sampleCommit) {
		t.Fatalf("got %+v, %v", got, err)
	}
	if row := got.Changes[2].Row; !row.Exists() || string(row.Visible()) != "3" {
		t.Errorf("a row of tallies shows %q", row.Visible())
	}
	for cut := range record {
		if _, err := ParseCommit(record[:cut]); err == nil {
			t.Fatalf("a commit cut to %d bytes was read", cut)
		}
	}
}

func FuzzCommit(f *testing.F) {
	f.Add(sampleCommit.Append(nil))
	f.Add(Commit{}.Append(nil))
	f.Fuzz(func(t *testing.T, record []byte) {
		c, err := ParseCommit(record)
		if err != nil {
			return
		}
		for _, change := range c.Changes {
			// Neither of these may panic.
			_ = change.Row.Key.String()
			_ = change.Row.Visible()
		}
		if again, err := ParseCommit(c.Append(nil)); err != nil || !bytes.Equal(again.Append(nil), c.Append(nil)) {
			t.Errorf("%+v does not survive being written again: %v", c, err)
		}
	})
}

func FuzzCheckpoint(f *testing.F) {
	seed, _ := Checkpoint{
		Dataset: 1, Edition: 6, Position: Position{2, 3}, Cursor: KVKey([]byte("k")),
		Mirrored: true, Level: Level2, StreamSeq: 4, Gaps: 5,
	}.MarshalBinary()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var c, again Checkpoint
		if c.UnmarshalBinary(data) != nil {
			return
		}
		written, err := c.MarshalBinary()
		if err := cmp.Or(err, again.UnmarshalBinary(written)); err != nil || !reflect.DeepEqual(c, again) {
			t.Errorf("%+v came back as %+v, %v", c, again, err)
		}
	})
}

func TestHistory(t *testing.T) {
	mine := History{{1, 0}, {2, 10}, {3, 10}}
	head := Position{3, 15}
	for p, want := range map[Position]bool{
		{1, 0}: true, {1, 10}: true, {1, 11}: false,
		{2, 10}: true, {2, 11}: false,
		{3, 9}: false, {3, 15}: true, {3, 16}: false,
		{4, 12}: false,
	} {
		if mine.Contains(p, head) != want {
			t.Errorf("Contains(%v) is %v", p, !want)
		}
	}
	for _, c := range []struct {
		other      History
		head, want Position
	}{
		{History{{1, 0}, {2, 10}, {3, 10}, {9, 12}}, Position{9, 40}, Position{3, 12}},
		{History{{1, 0}, {9, 20}}, Position{9, 40}, Position{1, 10}},
		{mine, Position{3, 40}, head},
		{History{{8, 0}}, Position{8, 40}, Position{}},
	} {
		if got, ok := mine.Fork(head, c.other, c.head); got != c.want || ok != (c.want != Position{}) {
			t.Errorf("the fork with %v is %v, want %v", c.other, got, c.want)
		}
	}
	var long History
	for i := range uint64(2 * maxHistory) {
		long = long.Extend(Position{Epoch(i), i})
	}
	if len(long) != maxHistory || long[maxHistory-1].Seq != 2*maxHistory-1 {
		t.Errorf("a long history has %d epochs", len(long))
	}
}
