package format

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
)

var keys = []struct {
	raw  string
	key  binlog.Key
	kind Kind
}{
	{"h\x01a=f=1", binlog.HashKey([]byte("a"), []byte("f=1")), Row},
	{"h\xff" + strings.Repeat("n", 255) + "=f", binlog.HashKey(bytes.Repeat([]byte("n"), 255), []byte("f")), Row},
	{"k\xff", binlog.KVKey([]byte("\xff")), Row},
	{"q\x02zz\x3f\xff\xff\xff\xff\xff\xff\xff", ItemKey([]byte("zz"), FirstIndex), Row},
	{"s\x01z\x02mm", binlog.ZSetKey([]byte("z"), []byte("mm")), Row},
	{"s\x14" + ExpirySet + "\x01k", binlog.KVKey([]byte("k")), Deadline},
	{"q\x02zz\x00\x00\x00\x00\x00\x00\x00\x02", nil, Derived},
	{"Hname", nil, Derived},
	{string(AppendScoreKey(nil, []byte("z"), []byte("m"), -1)), nil, Derived},
}

func TestParseKey(t *testing.T) {
	for _, c := range keys {
		if key, kind, err := ParseKey([]byte(c.raw)); err != nil || kind != c.kind || !bytes.Equal(key, c.key) {
			t.Errorf("%q: got %q, kind %d, %v", c.raw, key, kind, err)
		}
	}
	for _, raw := range []string{"", "user:1", "h", "h\x05a=f", "h\x01af", "s\x01z\x05m", "s\x01z\x01mm", "q\x01q123"} {
		if _, _, err := ParseKey([]byte(raw)); err == nil {
			t.Errorf("%q was read as a key", raw)
		}
	}
}

func TestFits(t *testing.T) {
	long := make([]byte, 256)
	for _, k := range []binlog.Key{binlog.KVKey(long), binlog.KVKey(nil), binlog.HashKey([]byte("h"), nil), ItemKey(long, FirstIndex)} {
		if err := CheckStorable(k); !errors.Is(err, ErrNotStorable) {
			t.Errorf("%s: got %v", k, err)
		}
	}
}

func TestParseDeadline(t *testing.T) {
	for text, want := range map[string]int64{"1700000000": 1700000000000, "1700000000123": 1700000000123, "-5": 1000} {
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

// FuzzKey checks that rows survive the way there and back, in the same order.
func FuzzKey(f *testing.F) {
	for i := range keys[1:] {
		f.Add([]byte(keys[i].raw), []byte(keys[i+1].raw))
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

func FuzzRecord(f *testing.F) {
	for _, r := range []Record{
		{7, Sync, Set, []byte("kk"), []byte("v")}, {8, Mirror, QPopFront, []byte("zz"), nil},
		{0, Copy, Begin, nil, nil}, {9, Control, None, []byte(OutOfSync), nil}, {9, Sync, 9, nil, nil}, {9, Sync, 200, nil, nil},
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
		if !bytes.Equal(r.AppendHead(nil), head) || r.Command.HasValue() && (!withValue || !bytes.Equal(r.Value, value)) {
			t.Fatalf("%q came back as %+v", packet, r)
		}
		if op := r.Command.Op(); op != 0 && CommandOf(op) != r.Command {
			t.Fatalf("%s is not command %d", op, r.Command)
		}
	})
}
