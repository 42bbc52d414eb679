package testkit

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// BlackholeProxy is a TCP proxy on loopback that can start to discard all traffic
// without closing any connection. It simulates a network that drops every packet.
type BlackholeProxy struct {
	// Addr is where to connect in place of the target.
	Addr string

	dropping atomic.Bool
}

// StartBlackholeProxy forwards connections to target until the test ends.
func StartBlackholeProxy(t testing.TB, target string) *BlackholeProxy {
	t.Helper()
	listener, err := net.Listen("tcp", FreeAddr(t))
	if err != nil {
		t.Fatal(err)
	}
	p := &BlackholeProxy{Addr: listener.Addr().String()}

	var goroutines sync.WaitGroup
	goroutines.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				client.Close()
				continue
			}
			goroutines.Go(func() { p.forward(client, server) })
			goroutines.Go(func() { p.forward(server, client) })
			goroutines.Go(func() {
				<-t.Context().Done()
				client.Close()
				server.Close()
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		goroutines.Wait()
	})
	return p
}

// Blackhole discards everything that is sent from now on, on new connections too.
func (p *BlackholeProxy) Blackhole() { p.dropping.Store(true) }

// forward copies one direction of a connection. After Blackhole it passes nothing
// on, not even that the sender has closed its end.
func (p *BlackholeProxy) forward(from, to net.Conn) {
	buffer := make([]byte, proxyBufferSize)
	for {
		n, err := from.Read(buffer)
		if p.dropping.Load() {
			if err != nil {
				return
			}
			continue
		}
		_, writeErr := to.Write(buffer[:n])
		if err != nil || writeErr != nil {
			to.Close()
			return
		}
	}
}
