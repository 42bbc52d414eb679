package testkit

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
)

// This file chooses loopback ports for the servers that tests start.

// FreeAddr takes its ports from the portCount ports that begin at lowestPort.
const (
	lowestPort      = 10000
	portCount       = 20000
	maxPortAttempts = 1000
)

var (
	// portOffset is random, so that test processes that run at the same time
	// seldom try the same ports.
	portOffset = rand.Uint32N(portCount)
	portsTried atomic.Uint32
)

// FreeAddr returns a loopback address that nothing listens on. Its port lies below
// the operating system's ephemeral ports, so no other socket is given that port
// while a server restarts.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range maxPortAttempts {
		port := lowestPort + (portOffset+portsTried.Add(1))%portCount
		addr := fmt.Sprintf("127.0.0.1:%d", port)
		listener, err := net.Listen("tcp", addr)
		if err == nil {
			listener.Close()
			return addr
		}
	}
	t.Fatal("found no free port")
	return ""
}

// ephemeralAddr returns a free loopback address whose port the operating system chose.
func ephemeralAddr(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}
