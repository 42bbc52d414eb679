package format

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
)

var longestName = strings.Repeat("n", MaxName)

// storedKeys has a stored key of each kind, with what ParseKey must make of it.
var storedKeys = []struct {
	raw  string
	key  binlog.Key
	kind Kind
}{
	{raw: "h\x01a=f=1", key: binlog.HashKey([]byte("a"), []byte("f=1")), kind: Row},
	{raw: "h\xff" + longestName + "=f", key: binlog.HashKey([]byte(longestName), []byte("f")), kind: Row},
	{raw: "k\xff", key: binlog.KVKey([]byte("\xff")), kind: Row},
	{raw: "q\x02zz\x3f\xff\xff\xff\xff\xff\xff\xff", key: ItemKey([]byte("zz"), FirstIndex), kind: Row},
	{raw: "s\x01z\x02mm", key: binlog.ZSetKey([]byte("z"), []byte("mm")), kind: Row},
	{raw: "s\x14" + ExpirySet + "\x01k", key: binlog.KVKey([]byte("k")), kind: Deadline},
	{raw: "q\x02zz\x00\x00\x00\x00\x00\x00\x00\x02", key: nil, kind: Derived},
	{raw: "Hname", key: nil, kind: Derived},
	{raw: string(AppendScoreKey(nil, []byte("z"), []byte("m"), -1)), key: nil, kind: Derived},
}

func TestParseKey(t *testing.T) {
	for _, c := range storedKeys {
		key, kind, err := ParseKey([]byte(c.raw))
		if err != nil || kind != c.kind || !bytes.Equal(key, c.key) {
			t.Errorf("%q: got %q, kind %d, %v", c.raw, key, kind, err)
		}
	}

	malformed := []string{"", "user:1", "h", "h\x05a=f", "h\x01af", "s\x01z\x05m", "s\x01z\x01mm", "q\x01q123"}
	for _, raw := range malformed {
		if _, _, err := ParseKey([]byte(raw)); err == nil {
			t.Errorf("%q was read as a key", raw)
		}
	}
}

func TestCheckStorable(t *testing.T) {
	long := make([]byte, MaxName+1)
	for _, k := range []binlog.Key{
		binlog.KVKey(long),
		binlog.KVKey(nil),
		binlog.HashKey([]byte("h"), nil),
		ItemKey(long, FirstIndex),
	} {
		if err := CheckStorable(k); !errors.Is(err, ErrNotStorable) {
			t.Errorf("%s: got %v", k, err)
		}
	}
}

func TestParseDeadline(t *testing.T) {
	for text, want := range map[string]int64{
		"1700000000":    1700000000000,
		"1700000000123": 1700000000123,
		"-5":            1000,
	} {
		if got := ParseDeadline([]byte(text)); got != want {
			t.Errorf("%s: got %d", text, got)
		}
	}
}

func TestCleanScore(t *testing.T) {
	for text, want := range map[string]string{
		"7": "7", "007": "007", "2.5": "2", "-2.5": "-2", "1e3": "1", " +7x": "7", "abc": "0", "": "0", "- 1": "0",
		"99999999999999999999": "9223372036854775807", "-99999999999999999999": "-9223372036854775808",
	} {
		if got, changed := CleanScore([]byte(text)); string(got) != want || changed != (text != want) {
			t.Errorf("%q: got %q, %v", text, got, changed)
		}
	}
}

// FuzzKey checks that AppendKey undoes ParseKey, and that two rows sort in the
// same order under our keys as under SSDB's.
func FuzzKey(f *testing.F) {
	for i := range storedKeys[1:] {
		f.Add([]byte(storedKeys[i].raw), []byte(storedKeys[i+1].raw))
	}
	f.Fuzz(func(t *testing.T, rawA, rawB []byte) {
		a, kindA, _ := ParseKey(rawA)
		b, kindB, _ := ParseKey(rawB)
		if kindA != Row {
			return
		}
		if !a.Valid() || !bytes.Equal(AppendKey(nil, a), rawA) {
			t.Fatalf("%q came back as %q", rawA, AppendKey(nil, a))
		}
		if kindB == Row && a.Compare(b) != bytes.Compare(rawA, rawB) {
			t.Fatalf("%q and %q changed order", rawA, rawB)
		}
	})
}

// FuzzRecord checks that every packet which ParseRecord accepts is encoded back to
// the same bytes.
func FuzzRecord(f *testing.F) {
	for _, r := range []Record{
		{Seq: 7, Type: Sync, Command: Set, Key: []byte("kk"), Value: []byte("v")},
		{Seq: 8, Type: Mirror, Command: QPopFront, Key: []byte("zz")},
		{Type: Copy, Command: Begin},
		{Seq: 9, Type: Control, Key: []byte(OutOfSync)},
		{Seq: 9, Type: Sync, Command: 9},
		{Seq: 9, Type: Sync, Command: 200},
	} {
		f.Add(r.AppendHead(nil), r.Value, r.Value != nil)
	}
	f.Add([]byte("noauth"), []byte(nil), false)
	f.Fuzz(func(t *testing.T, head, value []byte, withValue bool) {
		packet := [][]byte{head}
		if withValue {
			packet = append(packet, value)
		}
		r, err := ParseRecord(packet)
		if err != nil {
			return
		}
		wrongValue := r.Command.HasValue() && (!withValue || !bytes.Equal(r.Value, value))
		if !bytes.Equal(r.AppendHead(nil), head) || wrongValue {
			t.Fatalf("%q came back as %+v", packet, r)
		}
		if op := r.Command.Op(); op != 0 && CommandOf(op) != r.Command {
			t.Fatalf("%s is not command %d", op, r.Command)
		}
	})
}
