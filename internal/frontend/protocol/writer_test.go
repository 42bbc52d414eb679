// These tests check how the Writer encodes replies in each dialect, and that it bounds
// the bytes that it buffers.

package protocol

import (
	"bytes"
	"errors"
	"strings"
	"testing"
)

func TestWriterDialects(t *testing.T) {
	for dialect, want := range map[Dialect]string{
		Native:      "2\nok\n\n" + "2\nok\n2\n-7\n\n" + "9\nnot_found\n\n" + "2\nok\n1\na\n0\n\n\n" + "5\nerror\n4\nx\r\ny\n\n",
		Redis:       "+OK\r\n" + ":-7\r\n" + "$-1\r\n" + "*2\r\n$1\r\na\r\n$0\r\n\r\n" + "-ERR x  y\r\n",
		Passthrough: "*0\r\n" + "*1\r\n$2\r\n-7\r\n" + "$-1\r\n" + "*2\r\n$1\r\na\r\n$0\r\n\r\n" + "-ERR x  y\r\n",
	} {
		var out bytes.Buffer
		w := NewWriter(&out)
		w.Dialect = dialect
		w.OK()
		w.Int(-7)
		w.Null()
		w.Strings("a", "")
		w.Error(StatusError, "ERR", "x\r\ny")
		if err := w.Flush(); err != nil || out.String() != want {
			t.Errorf("dialect %d: got %q, %v; want %q", dialect, &out, err, want)
		}
	}
}

func TestLongListIsStreamed(t *testing.T) {
	item := strings.Repeat("v", 1000)
	var out bytes.Buffer
	w := NewWriter(&out)
	w.Dialect = Redis
	w.OK()
	savepoint := w.Savepoint()
	peakBuffered := 0
	err := w.List(func() error {
		for range 5000 {
			w.Item([]byte(item))
			peakBuffered = max(peakBuffered, len(w.buf))
		}
		return nil
	})
	err = errors.Join(err, w.Flush())
	if err != nil || peakBuffered > 17*flushThreshold {
		t.Fatalf("%v, with %d bytes buffered", err, peakBuffered)
	}
	if out.String() != "+OK\r\n*5000\r\n"+strings.Repeat("$1000\r\n"+item+"\r\n", 5000) {
		t.Fatalf("wrong bytes: %.40q", &out)
	}

	w.Rollback(savepoint)
	if w.Err() == nil {
		t.Fatal("a rollback of bytes that were already sent did not fail")
	}
}

func TestHeldReplyIsBounded(t *testing.T) {
	var out bytes.Buffer
	w := NewWriter(&out)
	w.Hold(2 * flushThreshold)
	w.OK()
	savepoint := w.Savepoint()
	for range 3 {
		w.Bulk(make([]byte, flushThreshold))
	}
	if !errors.Is(w.Err(), ErrReplyTooLarge) || out.Len() > 0 {
		t.Fatalf("got %v, with %d bytes sent", w.Err(), out.Len())
	}

	w.Rollback(savepoint)
	w.Release()
	if err := w.Flush(); err != nil || out.String() != "2\nok\n\n" {
		t.Fatalf("got %q, %v", &out, err)
	}
}
