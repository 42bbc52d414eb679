package transport

import (
	"log/slog"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/broker"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// In a cluster, one server may report where the stream ends, and another that is behind
// may then answer that the last message does not exist. The test gets the same answers by
// deleting that message after it has opened the stream.
func TestTailDoesNotStepBackOverAStaleAnswer(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	log := slog.New(slog.DiscardHandler)
	server, err := broker.Start(broker.Options{Dir: t.TempDir(), Listen: "127.0.0.1:0", Logger: log})
	check(err)
	defer server.Close()
	address, err := ParseAddress(server.URL() + "/main")
	check(err)
	conn, err := Dial(address, "test", nil)
	check(err)
	defer conn.Close()

	stream, err := conn.EnsureStream(t.Context(), StreamOptions{Retention: 1 << 20})
	check(err)
	for epoch := range binlog.Epoch(2) {
		commit := binlog.Commit{Prev: binlog.Position{Epoch: epoch}, End: binlog.Position{Epoch: epoch + 1}}
		_, msgs, err := wire.Pack(wire.Header{Dataset: 1, Writer: 1}, [][]byte{commit.Append(nil)})
		check(err)
		check(stream.Append(t.Context(), msgs[0]))
	}

	stream, err = conn.OpenStream(t.Context())
	check(err)
	check(stream.js.DeleteMsg(t.Context(), stream.Last))
	if tail, _, err := stream.Tail(t.Context()); err == nil {
		t.Errorf("the tail is given as %v", tail.Position)
	}

	stream, err = conn.OpenStream(t.Context())
	check(err)
	if tail, _, err := stream.Tail(t.Context()); err != nil || tail.Position.Epoch != 1 {
		t.Errorf("with the deletion known the tail is %v, %v", tail.Position, err)
	}
}
