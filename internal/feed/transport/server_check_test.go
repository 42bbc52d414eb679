package transport

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// startFakeServer starts a server that sends NATS's INFO greeting with the given JSON
// fields, answers pings, and does nothing else. It returns the server's address.
func startFakeServer(t *testing.T, info string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	t.Cleanup(func() { listener.Close() })
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			fmt.Fprintf(conn, "INFO {%s}\r\n", info)
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				if lines.Text() == "PING" {
					fmt.Fprint(conn, "PONG\r\n")
				}
			}
			conn.Close()
		}
	})
	return listener.Addr().String()
}

func TestAServerThatCannotCarryAFeedIsRefused(t *testing.T) {
	for info, want := range map[string]string{
		`"version": "2.8.4", "max_payload": 1048576`: "upgrade it to 2.9",
		// That is enough to publish a message, but not to read it back as base64.
		`"version": "2.12.0", "max_payload": 600000`: "max_payload",
	} {
		address, err := ParseAddress("nats://" + startFakeServer(t, info) + "/main")
		if err != nil {
			t.Fatal(err)
		}
		conn, err := Dial(address, "test", nil)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(conn.Close)
		testkit.Eventually(t, func() string { return testkit.Unless(conn.NATS.IsConnected(), "not connected") })
		if _, err := conn.OpenStream(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", info, err, want)
		}
	}
}
