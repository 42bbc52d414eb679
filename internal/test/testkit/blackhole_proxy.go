package testkit

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// BlackholeLink is a loopback relay that can go silent without closing anything, as a
// network that drops every packet does.
type BlackholeLink struct {
	// Addr is where to connect in place of the target.
	Addr string

	muted atomic.Bool
}

// StartBlackholeLink relays to target until the test ends.
func StartBlackholeLink(t testing.TB, target string) *BlackholeLink {
	t.Helper()
	ln, err := net.Listen("tcp", FreeAddr(t))
	if err != nil {
		t.Fatal(err)
	}
	l := &BlackholeLink{Addr: ln.Addr().String()}
	var all sync.WaitGroup
	all.Go(func() {
		for {
			near, err := ln.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			all.Go(func() { l.carry(near, far) })
			all.Go(func() { l.carry(far, near) })
			all.Go(func() {
				<-t.Context().Done()
				near.Close()
				far.Close()
			})
		}
	})
	t.Cleanup(func() {
		ln.Close()
		all.Wait()
	})
	return l
}

// Blackhole drops all that is sent from now on, on new connections too.
func (l *BlackholeLink) Blackhole() { l.muted.Store(true) }

func (l *BlackholeLink) carry(from, to net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if l.muted.Load() {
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
