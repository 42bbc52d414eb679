package testkit

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// NetworkLink is a loopback relay that stands for a network between two processes. It
// can be cut, delays what it carries, and counts it.
type NetworkLink struct {
	// Addr is where to connect in place of the target.
	Addr string

	target   string
	delay    time.Duration
	up, down atomic.Int64
	speed    atomic.Int64

	mu    sync.Mutex
	cut   bool
	conns map[net.Conn]struct{}
	all   sync.WaitGroup
}

// StartNetworkLink relays to target, with the given round-trip time, until the test ends.
func StartNetworkLink(t testing.TB, target string, roundTrip time.Duration) *NetworkLink {
	t.Helper()
	ln, err := net.Listen("tcp", FreeAddr(t))
	if err != nil {
		t.Fatal(err)
	}
	l := &NetworkLink{Addr: ln.Addr().String(), target: target, delay: roundTrip / 2, conns: map[net.Conn]struct{}{}}
	l.all.Go(func() {
		for {
			near, err := ln.Accept()
			if err != nil {
				return
			}
			l.all.Go(func() { l.join(near) })
		}
	})
	t.Cleanup(func() {
		ln.Close()
		l.Cut()
		l.all.Wait()
	})
	return l
}

// Cut breaks every connection, and refuses new ones until Restore.
func (l *NetworkLink) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = true
	for conn := range l.conns {
		conn.Close()
	}
	clear(l.conns)
}

// Restore ends a Cut.
func (l *NetworkLink) Restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = false
}

// Limit lets only so many bytes a second pass in each direction.
func (l *NetworkLink) Limit(bytesPerSecond int64) { l.speed.Store(bytesPerSecond) }

// Bytes returns what has passed so far, in both directions together.
func (l *NetworkLink) Bytes() int64 { return l.up.Load() + l.down.Load() }

func (l *NetworkLink) join(near net.Conn) {
	defer near.Close()
	far, err := net.Dial("tcp", l.target)
	if err != nil {
		return
	}
	defer far.Close()
	l.mu.Lock()
	cut := l.cut
	if !cut {
		l.conns[near], l.conns[far] = struct{}{}, struct{}{}
	}
	l.mu.Unlock()
	if !cut {
		l.all.Go(func() { l.carry(far, near, &l.down) })
		l.carry(near, far, &l.up)
	}
}

func (l *NetworkLink) carry(from, to net.Conn, count *atomic.Int64) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 1024)
	l.all.Go(func() {
		defer close(inFlight)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			count.Add(int64(n))
			if speed := l.speed.Load(); speed > 0 {
				time.Sleep(time.Duration(n) * time.Second / time.Duration(speed))
			}
			inFlight <- (packet{append([]byte(nil), buffer[:n]...), time.Now().Add(l.delay)})
			if err != nil {
				return
			}
		}
	})
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			from.Close()
		}
	}
	to.Close()
}
