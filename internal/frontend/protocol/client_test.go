// These tests check how the Client handles progress messages, a server that speaks
// another protocol, and a canceled context.

package protocol

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
)

// clientWithCannedReply returns a client whose server answers the first request with
// the given bytes, and ignores any further requests.
func clientWithCannedReply(t *testing.T, reply []byte) *Client {
	clientEnd, serverEnd := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if _, err := NewReader(serverEnd, testLimits).Read(); err == nil {
			_, _ = serverEnd.Write(reply)
			_, _ = io.Copy(io.Discard, serverEnd)
		}
	}()
	t.Cleanup(func() {
		clientEnd.Close()
		<-done
	})
	return NewClient(clientEnd)
}

func TestClientPassesOnProgress(t *testing.T) {
	packets := AppendPacket(nil, "more", "half")
	packets = AppendPacket(packets, "error", "it broke")
	client := clientWithCannedReply(t, packets)

	var progress []string
	reply, err := client.DoProgress(t.Context(), func(message string) error {
		progress = append(progress, message)
		return nil
	}, "jet", "verify")
	if err != nil || !slices.Equal(progress, []string{"half"}) || reply.Err().Error() != "it broke" {
		t.Fatalf("got %v, %v after %v", reply, err, progress)
	}
}

func TestClientReportsAReplyInAnotherProtocol(t *testing.T) {
	_, err := clientWithCannedReply(t, []byte("-ERR unknown command\r\n")).Do(t.Context(), "ping")
	if !errors.Is(err, ErrProtocol) {
		t.Fatalf("got %v", err)
	}
}

func TestClientStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	client := clientWithCannedReply(t, AppendPacket(nil, "more", "half"))
	_, err := client.DoProgress(ctx, func(string) error {
		cancel()
		return nil
	}, "jet", "verify")
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}
