package transport

import (
	"net"
	"sync/atomic"
	"time"
)

const (
	// pingInterval makes sure that a working broker always has something to send.
	pingInterval = 2 * time.Second
	// idleTimeout is how long a broker may send nothing before it counts as dead.
	idleTimeout = 9 * time.Second
	// maxUnansweredPings is so high that the NATS client's own check never applies.
	maxUnansweredPings = 1000
)

// dialer opens the NATS client's TCP connections, and makes them fail once no byte
// has arrived for idleTimeout.
//
// The client's own way to detect a dead server is to count unanswered pings. That
// would also close a slow connection that works, because the answers to the pings
// queue up behind the data.
type dialer struct {
	// bytesReceived is the total over all connections.
	bytesReceived atomic.Uint64
}

// Dial implements nats.CustomDialer.
func (d *dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.DialTimeout(network, address, requestTimeout)
	if err != nil {
		return nil, err
	}
	return &idleTimeoutConn{Conn: conn, dialer: d}, nil
}

// idleTimeoutConn is a connection on which each Read has a deadline of idleTimeout.
type idleTimeoutConn struct {
	net.Conn
	dialer *dialer
	// hasClientDeadline says that the NATS client has set a deadline, as it does
	// during its handshake. Read must then not replace it.
	hasClientDeadline atomic.Bool
}

func (c *idleTimeoutConn) SetDeadline(deadline time.Time) error {
	c.hasClientDeadline.Store(!deadline.IsZero())
	return c.Conn.SetDeadline(deadline)
}

func (c *idleTimeoutConn) Read(p []byte) (int, error) {
	if !c.hasClientDeadline.Load() {
		_ = c.SetReadDeadline(time.Now().Add(idleTimeout)) // If this fails, so does the Read below.
	}
	n, err := c.Conn.Read(p)
	c.dialer.bytesReceived.Add(uint64(n))
	return n, err
}

// BytesReceived returns a number that grows whenever bytes arrive from the broker.
// It is a sign of activity, and not an exact count.
func (c *Conn) BytesReceived() uint64 {
	// The dialer sees a large message while it is still arriving. The client's count
	// covers a connection to an embedded broker, which does not use the dialer.
	return c.dialer.bytesReceived.Load() + c.NATS.Stats().InBytes
}
