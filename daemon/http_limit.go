package daemon

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

// connLimiter bounds the number of connections to the HTTP port. At the limit it does not
// refuse a new connection, but closes the one that has been idle longest. Idle connections
// therefore cannot keep a health check out.
type connLimiter struct {
	limit int

	mu sync.Mutex
	// conns is ordered by the time of each connection's last change of state, oldest first.
	conns []trackedConn
}

type trackedConn struct {
	conn  net.Conn
	state http.ConnState
}

// track is the http.Server's ConnState.
func (l *connLimiter) track(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()

	i := slices.IndexFunc(l.conns, func(c trackedConn) bool { return c.conn == conn })
	switch {
	case i >= 0:
		l.conns = slices.Delete(l.conns, i, i+1)
	case state != http.StateNew:
		return // closeOldest has closed this connection already.
	case len(l.conns) >= l.limit:
		l.closeOldest()
	}

	if state != http.StateClosed && state != http.StateHijacked {
		l.conns = append(l.conns, trackedConn{conn, state})
	}
}

// closeOldest closes the oldest connection that has no request under way. If all have one, it
// closes the oldest of all.
func (l *connLimiter) closeOldest() {
	firstIdle := slices.IndexFunc(l.conns, func(c trackedConn) bool { return c.state != http.StateActive })
	i := max(firstIdle, 0)
	_ = l.conns[i].conn.Close() // The connection's own goroutine sees the failure.
	l.conns = slices.Delete(l.conns, i, i+1)
}
