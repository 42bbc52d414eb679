package jsonlsink

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/test/eventtest"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/sink/sinktest"
)

func TestConformance(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Store {
		var out bytes.Buffer
		var events []eventtest.Event
		config := Config{Feed: "main", Output: &out, CheckpointFile: filepath.Join(t.TempDir(), "place")}
		return sinktest.Store{
			Open: func() sink.Target { return New(config) },
			Rows: func() []sinktest.Row {
				events = append(events, eventtest.ParseEvents(t, out.Next(out.Len()))...)
				return eventtest.Fold(events)
			},
		}
	})
}

func kv(key, value string) binlog.Row { return eventtest.Row(binlog.KV, key, "", value) }

func opened(t *testing.T, c Config) *Target {
	t.Helper()
	target := New(c)
	if _, err := target.Checkpoint(t.Context()); err != nil {
		t.Fatal(err)
	}
	return target
}

// cut passes on so many bytes, and then fails.
type cut struct {
	io.Writer
	left int
}

func (c *cut) Write(p []byte) (int, error) {
	n, _ := c.Writer.Write(p[:min(len(p), c.left)])
	c.left -= n
	if n < len(p) {
		return n, io.ErrShortWrite
	}
	return n, nil
}

func TestBatchCutAnywhereIsWrittenAgain(t *testing.T) {
	first := eventtest.CopyBatch(kv("a", "1"), kv("b", "2"))
	first.Synced, first.Checkpoint.Cursor = false, kv("b", "").Key
	for n := 0; n < 370; n += 9 {
		dir := t.TempDir()
		file, err := os.OpenFile(filepath.Join(dir, "out"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		config := Config{Output: &cut{file, n}, CheckpointFile: filepath.Join(dir, "place")}
		if opened(t, config).Apply(t.Context(), first) == nil {
			t.Fatalf("%d bytes took the whole batch", n)
		}
		config.Output = file
		// Were the cursor still before a, its delete would be dropped as not yet copied.
		target := New(config)
		if at, err := target.Checkpoint(t.Context()); err != nil || at.Cursor.Compare(first.Checkpoint.Cursor) != 0 {
			t.Fatalf("after a cut at %d the cursor is %v: %v", n, at.Cursor, err)
		}
		if err := target.Apply(t.Context(), eventtest.CommitBatch(first, kv("a", ""))); err != nil {
			t.Fatal(err)
		}
		opened(t, config)
		out, _ := os.ReadFile(file.Name())
		if got := fmt.Sprint(eventtest.ParseEvents(t, out)); !strings.HasSuffix(got, "reset set a=1 set b=2 del a]") {
			t.Fatalf("after a cut at %d the output is %s", n, got)
		}
	}
}

type writes []string

func (w *writes) Write(p []byte) (int, error) {
	*w = append(*w, string(p))
	return len(p), nil
}

func TestPipeGetsWholeLines(t *testing.T) {
	var rows []binlog.Row
	for i := range 300 {
		rows = append(rows, kv(fmt.Sprintf("%03d", i), strings.Repeat("v", 1+i*i/15)))
	}
	var out writes
	if err := opened(t, Config{Output: &out}).Apply(t.Context(), eventtest.CopyBatch(rows...)); err != nil {
		t.Fatal(err)
	}
	lines := 0
	for _, text := range out {
		n := strings.Count(text, "\n")
		lines += n
		if !strings.HasSuffix(text, "\n") || len(text) > atomicPipeWrite && n > 1 {
			t.Fatalf("a write of %d bytes and %d lines ends in %q", len(text), n, text[len(text)-1:])
		}
	}
	if lines != len(rows)+2 {
		t.Errorf("%d lines for %d rows", lines, len(rows))
	}
}

func TestUnusableCheckpointFileIsLeftAlone(t *testing.T) {
	config := Config{Output: io.Discard, CheckpointFile: filepath.Join(t.TempDir(), "place"), Types: []binlog.Type{binlog.KV, binlog.Hash}}
	if err := opened(t, config).Apply(t.Context(), eventtest.CopyBatch()); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(config.CheckpointFile)
	good := string(data)
	config.Types = []binlog.Type{binlog.Hash, binlog.KV, binlog.KV}
	for text, want := range map[string]string{
		good: "", "": "", strings.TrimSpace(good): "", strings.TrimSpace(good) + "\r\n": "",
		"my notes\n":                                         "no checkpoint file",
		`{"feed":"main","op":"reset"}`:                       "no checkpoint file",
		strings.Replace(good, ":1,", ":2,", 1):               "version 2",
		strings.Replace(good, "hash,", "", 1):                `made with types "kv"`,
		strings.Replace(good, `point":"`, `point":"AAAA`, 1): "damaged",
		good + `{"feed`:                                      "damaged",
	} {
		if err := os.WriteFile(config.CheckpointFile, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := New(config).Checkpoint(t.Context())
		if after, _ := os.ReadFile(config.CheckpointFile); string(after) != text || (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v and became %q; want %q", text, err, after, want)
		}
	}
}
