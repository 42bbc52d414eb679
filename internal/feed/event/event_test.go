package event

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/ssdbjet/ssdbjet/binlog"
)

func TestBatchAsLines(t *testing.T) {
	at := func(seq uint64) binlog.Position { return binlog.Position{Epoch: 0xab, Seq: seq} }
	counter := binlog.Row{Key: binlog.ZSetKey([]byte("z"), []byte("m")), Value: []byte("5"), Tallies: []binlog.Tally{{Time: 4e6, Sum: 3}}}
	b := binlog.Batch{
		Reset: true, Synced: true, Node: 2, Checkpoint: binlog.Checkpoint{Position: at(12)},
		Commits: []binlog.Commit{{Prev: at(9), End: at(12), Time: 7e6, Node: 1, Changes: []binlog.Change{
			{Seq: 10, Op: binlog.OpExpire, Row: binlog.Row{Key: binlog.KVKey([]byte("k")), Deadline: 99}},
			{Seq: 11, Op: binlog.OpQPopBack, Origin: 3, Row: binlog.Row{Key: binlog.QueueKey([]byte("q"), 255, binlog.Stamp{Time: 1, Node: 3}), Deleted: true}},
			{Seq: 12, Op: binlog.OpHSet, Row: binlog.Row{Key: binlog.HashKey([]byte("\xff"), []byte("\xfe")), Value: []byte("\xfd")}},
		}}},
		Spans: []binlog.Span{{Rows: []binlog.Row{{Key: binlog.KVKey([]byte("tombstone")), Deleted: true}, counter}}},
	}
	var got []byte
	for e := range All(b, time.UnixMilli(8)) {
		got = append(e.Append(got, "main"), '\n')
	}
	want := strings.ReplaceAll(`@9,"time":8,"origin":"00000002","phase":"copy","op":"reset"}
@10,"time":7,"origin":"00000001","phase":"sync","op":"expire","type":"kv","key":"k","value":"","expires_at":99}
@11,"time":7,"origin":"00000003","phase":"sync","op":"qpop_back","type":"queue","name":"q","key":"00000000000000ff000000000000000100000003"}
@12,"time":7,"origin":"00000001","phase":"sync","op":"hset","type":"hash","name_b64":"/w==","key_b64":"/g==","value_b64":"/Q=="}
@12,"time":4,"origin":"00000002","phase":"copy","op":"zset","type":"zset","name":"z","key":"m","value":"8"}
@12,"time":8,"origin":"00000002","phase":"copy","op":"synced"}
`, "@", `{"feed":"main","epoch":"00000000000000ab","seq":`)
	if string(got) != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if line := AppendChange(nil, "main", b.Commits[0], b.Commits[0].Changes[0]); string(line) != strings.SplitAfter(want, "\n")[1] {
		t.Errorf("AppendChange gave %s", line)
	}
}

func TestCopyOfAMirrorLacksItsExpiredKeys(t *testing.T) {
	b := binlog.Batch{Checkpoint: binlog.Checkpoint{Mirrored: true}, Spans: []binlog.Span{{Rows: []binlog.Row{
		{Key: binlog.KVKey([]byte("a")), Deadline: 8}, {Key: binlog.KVKey([]byte("b")), Deadline: 9}, {Key: binlog.KVKey([]byte("c"))},
	}}}}
	got := ""
	for e := range All(b, time.UnixMilli(8)) {
		got += string(e.Row.Key.Field())
	}
	if got != "bc" {
		t.Errorf("the keys are %q, want b and c", got)
	}
}

func TestAnyBytesSurvive(t *testing.T) {
	text := rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) })
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(text, rapid.SliceOf(rapid.Byte()), rapid.SliceOf(rapid.ByteMax(127))).Draw(t, "value")
		e := Event{Op: binlog.OpSet, Row: binlog.Row{Key: binlog.KVKey(nil), Value: value}}
		line := e.Append(nil, "main")
		var got struct {
			Value string
			B64   []byte `json:"value_b64"`
		}
		if err := json.Unmarshal(line, &got); err != nil || strings.ContainsAny(string(line), "\r\n") || !utf8.Valid(line) {
			t.Fatalf("%q is no line of JSON: %v", line, err)
		}
		if got.Value+string(got.B64) != string(value) || (got.B64 == nil) != utf8.Valid(value) {
			t.Fatalf("%q came out as %s", value, line)
		}
	})
}

func BenchmarkAppend(b *testing.B) {
	e := Event{Op: binlog.OpHSet, Row: binlog.Row{Key: binlog.HashKey([]byte("user:1234"), []byte("name")), Value: []byte(strings.Repeat("v", 100))}}
	var line []byte
	b.ReportAllocs()
	for b.Loop() {
		line = e.Append(line[:0], "main")
	}
}
