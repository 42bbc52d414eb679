package transport

import (
	"errors"
	"time"
)

// reconnectAfter is how long requests to JetStream may keep failing on one server of
// a cluster before the connection tries another.
const reconnectAfter = 5 * time.Second

// Reconnector moves a connection away from a NATS server that is cut off from the
// rest of its cluster. Such a server cannot serve the stream, but it still answers
// pings, so the client would never leave it by itself.
//
// The zero value is ready to use. It is not safe for concurrent use.
type Reconnector struct {
	// failingSince is zero unless the latest request has failed.
	failingSince time.Time
}

// Observe takes the outcome of a request to JetStream over conn, and forces a
// reconnect if requests have been failing for too long.
func (r *Reconnector) Observe(conn *Conn, err error) {
	answered := err == nil || errors.Is(err, ErrNoStream)
	switch {
	case answered || conn.NATS.ConnectedClusterName() == "":
		r.failingSince = time.Time{}
	case r.failingSince.IsZero():
		r.failingSince = time.Now()
	case time.Since(r.failingSince) > reconnectAfter && conn.canSwitchServers():
		r.failingSince = time.Time{}
		_ = conn.NATS.ForceReconnect() // This fails only once the connection is closed.
	}
}

// canSwitchServers reports whether a reconnect could reach another server. A
// connection to an embedded broker always returns to that broker.
func (c *Conn) canSwitchServers() bool {
	return len(c.NATS.Servers()) > 1 && c.NATS.Opts.InProcessServer == nil
}
