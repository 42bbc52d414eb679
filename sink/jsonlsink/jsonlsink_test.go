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
		config := Config{Feed: "main", Output: &out, CheckpointFile: filepath.Join(t.TempDir(), "checkpoint")}
		return sinktest.Store{
			Open: func() sink.Target { return New(config) },
			Rows: func() []sinktest.Row {
				events = append(events, eventtest.ParseEvents(t, out.Next(out.Len()))...)
				return eventtest.Replay(events)
			},
		}
	})
}

func kv(key, value string) binlog.Row { return eventtest.Row(binlog.KV, key, "", value) }

// openTarget returns a target that has loaded its checkpoint, and is ready for Apply.
func openTarget(t *testing.T, config Config) *Target {
	t.Helper()
	target := New(config)
	if _, err := target.Checkpoint(t.Context()); err != nil {
		t.Fatal(err)
	}
	return target
}

// failingWriter passes on a limited number of bytes, and then fails.
type failingWriter struct {
	io.Writer
	remaining int
}

func (w *failingWriter) Write(p []byte) (int, error) {
	n, _ := w.Writer.Write(p[:min(len(p), w.remaining)])
	w.remaining -= n
	if n < len(p) {
		return n, io.ErrShortWrite
	}
	return n, nil
}

func TestBatchInterruptedAnywhereIsWrittenAgain(t *testing.T) {
	first := eventtest.CopyBatch(kv("a", "1"), kv("b", "2"))
	first.Synced = false
	first.Checkpoint.Cursor = kv("b", "").Key

	// The first batch takes at least 370 bytes of output.
	for n := 0; n < 370; n += 9 {
		dir := t.TempDir()
		file, err := os.OpenFile(filepath.Join(dir, "out"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		failing := &failingWriter{Writer: file, remaining: n}
		config := Config{Output: failing, CheckpointFile: filepath.Join(dir, "checkpoint")}
		if openTarget(t, config).Apply(t.Context(), first) == nil {
			t.Fatalf("%d bytes took the whole batch", n)
		}

		// After a restart the cursor must be past a. Otherwise the sink would drop the
		// delete of a, as a change to a row that has not been copied yet.
		config.Output = file
		target := New(config)
		checkpoint, err := target.Checkpoint(t.Context())
		if err != nil || checkpoint.Cursor.Compare(first.Checkpoint.Cursor) != 0 {
			t.Fatalf("after a failure at byte %d the cursor is %v: %v", n, checkpoint.Cursor, err)
		}
		if err := target.Apply(t.Context(), eventtest.CommitBatch(first, kv("a", ""))); err != nil {
			t.Fatal(err)
		}
		openTarget(t, config)
		out, _ := os.ReadFile(file.Name())
		got := fmt.Sprint(eventtest.ParseEvents(t, out))
		if !strings.HasSuffix(got, "reset set a=1 set b=2 del a]") {
			t.Fatalf("after a failure at byte %d the output is %s", n, got)
		}
	}
}

// writeRecorder keeps the text of each Write.
type writeRecorder []string

func (w *writeRecorder) Write(p []byte) (int, error) {
	*w = append(*w, string(p))
	return len(p), nil
}

func TestPipeGetsCompleteLines(t *testing.T) {
	var rows []binlog.Row
	for i := range 300 {
		rows = append(rows, kv(fmt.Sprintf("%03d", i), strings.Repeat("v", 1+i*i/15)))
	}
	var out writeRecorder
	if err := openTarget(t, Config{Output: &out}).Apply(t.Context(), eventtest.CopyBatch(rows...)); err != nil {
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
	config := Config{
		Output:         io.Discard,
		CheckpointFile: filepath.Join(t.TempDir(), "checkpoint"),
		Types:          []binlog.Type{binlog.KV, binlog.Hash},
	}
	if err := openTarget(t, config).Apply(t.Context(), eventtest.CopyBatch()); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(config.CheckpointFile)
	good := string(data)

	// This is the same filter in another order. Each file's text maps to a part of the
	// expected error, or to "" if the file is usable.
	config.Types = []binlog.Type{binlog.Hash, binlog.KV, binlog.KV}
	for text, want := range map[string]string{
		good:                             "",
		"":                               "",
		strings.TrimSpace(good):          "",
		strings.TrimSpace(good) + "\r\n": "",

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
		after, _ := os.ReadFile(config.CheckpointFile)
		errorAsWanted := (err == nil) == (want == "") && strings.Contains(fmt.Sprint(err), want)
		if string(after) != text || !errorAsWanted {
			t.Errorf("%q gave %v and became %q; want %q", text, err, after, want)
		}
	}
}
