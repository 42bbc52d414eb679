package testkit

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	// proxyBufferSize is the most that a proxy reads from a connection at once.
	proxyBufferSize = 64 << 10
	// maxChunksInFlight bounds the reads that are being delayed, in each direction
	// of a connection.
	maxChunksInFlight = 1024
)

// NetworkProxy is a TCP proxy on loopback that simulates the network between two
// processes. It delays and counts the bytes that it forwards. A test can limit its
// bandwidth, or cut it.
type NetworkProxy struct {
	// Addr is where to connect in place of the target.
	Addr string

	target         string
	oneWayDelay    time.Duration
	bytesRead      atomic.Int64
	bytesPerSecond atomic.Int64 // Zero means no limit.
	goroutines     sync.WaitGroup

	mu    sync.Mutex
	isCut bool
	conns map[net.Conn]struct{}
}

// StartNetworkProxy forwards connections to target, with the given round-trip time,
// until the test ends.
func StartNetworkProxy(t testing.TB, target string, roundTrip time.Duration) *NetworkProxy {
	t.Helper()
	listener, err := net.Listen("tcp", FreeAddr(t))
	if err != nil {
		t.Fatal(err)
	}
	p := &NetworkProxy{
		Addr:        listener.Addr().String(),
		target:      target,
		oneWayDelay: roundTrip / 2,
		conns:       map[net.Conn]struct{}{},
	}

	p.goroutines.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.goroutines.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		p.Cut()
		p.goroutines.Wait()
	})
	return p
}

// Cut closes every connection, and refuses new ones until Restore.
func (p *NetworkProxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isCut = true
	for conn := range p.conns {
		conn.Close()
	}
	clear(p.conns)
}

// Restore accepts connections again after a Cut.
func (p *NetworkProxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isCut = false
}

// Limit sets the bandwidth of each direction of each connection.
func (p *NetworkProxy) Limit(bytesPerSecond int64) { p.bytesPerSecond.Store(bytesPerSecond) }

// Bytes returns how many bytes have entered the proxy, in both directions together.
func (p *NetworkProxy) Bytes() int64 { return p.bytesRead.Load() }

// serve connects a client to the target, until either side closes.
func (p *NetworkProxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()

	if !p.register(client, server) {
		return
	}
	p.goroutines.Go(func() { p.forward(server, client) })
	p.forward(client, server)
}

// register records both ends of a connection, so that Cut can close them. It
// returns false if the proxy is cut.
func (p *NetworkProxy) register(client, server net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isCut {
		return false
	}
	p.conns[client] = struct{}{}
	p.conns[server] = struct{}{}
	return true
}

// delayedChunk is the result of one read, and the time at which to write it.
type delayedChunk struct {
	data      []byte
	deliverAt time.Time
}

// forward copies one direction of a connection. Reading has its own goroutine, so
// that the delay adds latency without lowering the bandwidth.
func (p *NetworkProxy) forward(from, to net.Conn) {
	inFlight := make(chan delayedChunk, maxChunksInFlight)
	p.goroutines.Go(func() { p.readChunks(from, inFlight) })

	for chunk := range inFlight {
		time.Sleep(time.Until(chunk.deliverAt))
		if _, err := to.Write(chunk.data); err != nil {
			// This ends the reader, which then closes the channel.
			from.Close()
		}
	}
	to.Close()
}

// readChunks reads from a connection at the permitted speed until a read fails.
func (p *NetworkProxy) readChunks(from net.Conn, inFlight chan<- delayedChunk) {
	defer close(inFlight)
	buffer := make([]byte, proxyBufferSize)
	for {
		n, err := from.Read(buffer)
		p.bytesRead.Add(int64(n))
		if speed := p.bytesPerSecond.Load(); speed > 0 {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(speed))
		}
		inFlight <- delayedChunk{data: bytes.Clone(buffer[:n]), deliverAt: time.Now().Add(p.oneWayDelay)}
		if err != nil {
			return
		}
	}
}
