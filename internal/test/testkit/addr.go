package testkit

import (
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"syscall"
	"testing"
)

// This file chooses loopback ports for the servers that tests start.

// FreeAddr takes its ports from blockCount blocks of blockSize ports, which begin
// at lowestPort.
const (
	lowestPort = 10000
	blockSize  = 100
	blockCount = 200
	portCount  = blockSize * blockCount
)

// ports is the state of FreeAddr.
//
// The tests of several packages run at once, each in its own process. A port looks
// free until its server has started, and whenever that server restarts. So a process
// claims a whole block, by listening on the block's first port until it exits.
var ports = struct {
	sync.Mutex
	// next is the offset from lowestPort of the next port to try.
	next int
	// claims has the listener of each claimed block, by the block's number.
	claims map[int]net.Listener
}{next: rand.IntN(blockCount) * blockSize, claims: map[int]net.Listener{}}

// FreeAddr returns a loopback address that nothing listens on, and that no other
// test process will choose. Its port lies below the operating system's ephemeral
// ports, so no other socket is given that port while a server restarts.
func FreeAddr(t testing.TB) string {
	t.Helper()
	ports.Lock()
	defer ports.Unlock()
	for range portCount {
		offset := ports.next
		ports.next = (offset + 1) % portCount
		addr := fmt.Sprintf("127.0.0.1:%d", lowestPort+offset)
		block := offset / blockSize

		switch {
		case ports.claims[block] != nil:
			if isFree(addr) {
				return addr
			}
		case offset%blockSize == 0:
			if claim, err := net.Listen("tcp", addr); err == nil {
				ports.claims[block] = claim
			}
		}
	}
	t.Fatal("found no free port")
	return ""
}

// isFree reports whether a server could listen on addr.
func isFree(addr string) bool {
	// A process that a parallel test starts meanwhile would hold a copy of the listener
	// until its exec, and so keep the port busy. The lock delays that start. On some
	// other systems net.Listen takes this lock itself, and must not find it held.
	if runtime.GOOS == "linux" {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return false
	}
	listener.Close()
	return true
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
