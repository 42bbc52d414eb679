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
	expiring := binlog.Row{Key: binlog.KVKey([]byte("k")), Deadline: 99}
	popped := binlog.Row{Key: binlog.QueueKey([]byte("q"), 255, binlog.Stamp{Time: 1, Node: 3}), Deleted: true}
	notUTF8 := binlog.Row{Key: binlog.HashKey([]byte("\xff"), []byte("\xfe")), Value: []byte("\xfd")}
	tombstone := binlog.Row{Key: binlog.KVKey([]byte("tombstone")), Deleted: true}
	counter := binlog.Row{
		Key:     binlog.ZSetKey([]byte("z"), []byte("m")),
		Value:   []byte("5"),
		Tallies: []binlog.Tally{{Time: 4e6, Sum: 3}},
	}
	commit := binlog.Commit{Prev: at(9), End: at(12), Time: 7e6, Node: 1, Changes: []binlog.Change{
		{Seq: 10, Op: binlog.OpExpire, Row: expiring},
		{Seq: 11, Op: binlog.OpQPopBack, Origin: 3, Row: popped},
		{Seq: 12, Op: binlog.OpHSet, Row: notUTF8},
	}}
	batch := binlog.Batch{
		Reset:      true,
		Commits:    []binlog.Commit{commit},
		Spans:      []binlog.Span{{Rows: []binlog.Row{tombstone, counter}}},
		Node:       2,
		Synced:     true,
		Checkpoint: binlog.Checkpoint{Position: at(12)},
	}

	var got []byte
	for e := range All(batch, time.UnixMilli(8)) {
		got = append(e.Append(got, "main"), '\n')
	}
	// In these lines, @ stands for the beginning that they all share.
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

	line := AppendChange(nil, "main", commit, commit.Changes[0])
	if string(line) != strings.SplitAfter(want, "\n")[1] {
		t.Errorf("AppendChange gave %s", line)
	}
}

func TestCopyOfAMirrorLacksItsExpiredKeys(t *testing.T) {
	batch := binlog.Batch{Checkpoint: binlog.Checkpoint{Mirrored: true}, Spans: []binlog.Span{{Rows: []binlog.Row{
		{Key: binlog.KVKey([]byte("a")), Deadline: 8},
		{Key: binlog.KVKey([]byte("b")), Deadline: 9},
		{Key: binlog.KVKey([]byte("c"))},
	}}}}
	got := ""
	for e := range All(batch, time.UnixMilli(8)) {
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
		err := json.Unmarshal(line, &got)
		if err != nil || strings.ContainsAny(string(line), "\r\n") || !utf8.Valid(line) {
			t.Fatalf("%q is not one line of JSON: %v", line, err)
		}
		if got.Value+string(got.B64) != string(value) || (got.B64 == nil) != utf8.Valid(value) {
			t.Fatalf("%q came out as %s", value, line)
		}
	})
}

func BenchmarkAppend(b *testing.B) {
	key := binlog.HashKey([]byte("user:1234"), []byte("name"))
	e := Event{Op: binlog.OpHSet, Row: binlog.Row{Key: key, Value: []byte(strings.Repeat("v", 100))}}
	var line []byte
	b.ReportAllocs()
	for b.Loop() {
		line = e.Append(line[:0], "main")
	}
}
