package transport

import (
	"net"
	"sync/atomic"
	"time"
)

const (
	pingEvery = 2 * time.Second
	// deadAfter is how long a broker may send nothing, although it is pinged.
	deadAfter = 9 * time.Second
)

// dialer makes connections that fail when no byte arrives. Counting unanswered
// pings would also end a slow link, where the answers queue behind data.
type dialer struct{ received atomic.Uint64 }

func (d *dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.DialTimeout(network, address, patience)
	if err != nil {
		return nil, err
	}
	return &watchedConn{Conn: conn, dialer: d}, nil
}

type watchedConn struct {
	net.Conn
	*dialer
	bounded atomic.Bool // the client has set a deadline of its own
}

func (c *watchedConn) SetDeadline(t time.Time) error {
	c.bounded.Store(!t.IsZero())
	return c.Conn.SetDeadline(t)
}

func (c *watchedConn) Read(p []byte) (int, error) {
	if !c.bounded.Load() {
		_ = c.SetReadDeadline(time.Now().Add(deadAfter)) // Read fails as well
	}
	n, err := c.Conn.Read(p)
	c.received.Add(uint64(n))
	return n, err
}

// BytesReceived returns a count that grows as bytes arrive from the broker.
func (c *Conn) BytesReceived() uint64 { return c.dialer.received.Load() + c.NATS.Stats().InBytes }
