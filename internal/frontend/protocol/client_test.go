package protocol

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
)

// answering returns a client whose peer answers the first request with reply.
func answering(t *testing.T, reply []byte) *Client {
	near, far := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if _, err := NewReader(far, testLimits).Read(); err == nil {
			_, _ = far.Write(reply)
			_, _ = io.Copy(io.Discard, far)
		}
	}()
	t.Cleanup(func() {
		near.Close()
		<-done
	})
	return NewClient(near)
}

func TestClientPassesOnProgress(t *testing.T) {
	c := answering(t, AppendPacket(AppendPacket(nil, "more", "half"), "error", "it broke"))
	var seen []string
	reply, err := c.DoProgress(t.Context(), func(s string) error {
		seen = append(seen, s)
		return nil
	}, "jet", "verify")
	if err != nil || !slices.Equal(seen, []string{"half"}) || reply.Err().Error() != "it broke" {
		t.Fatalf("got %v, %v after %v", reply, err, seen)
	}
}

func TestClientNamesAnotherProtocol(t *testing.T) {
	_, err := answering(t, []byte("-ERR unknown command\r\n")).Do(t.Context(), "ping")
	if !errors.Is(err, ErrProtocol) {
		t.Fatalf("got %v", err)
	}
}

func TestClientStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c := answering(t, AppendPacket(nil, "more", "half"))
	_, err := c.DoProgress(ctx, func(string) error {
		cancel()
		return nil
	}, "jet", "verify")
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}
