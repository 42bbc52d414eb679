package daemon

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

// httpLimit bounds the HTTP port's connections. A new one takes the place of the
// one that has been quiet longest, so idle ones cannot keep a health check out.
type httpLimit struct {
	most int

	mu    sync.Mutex
	conns []httpConn // by the time of their last change
}

type httpConn struct {
	net.Conn
	state http.ConnState
}

// track is the http.Server's ConnState.
func (l *httpLimit) track(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := slices.IndexFunc(l.conns, func(c httpConn) bool { return c.Conn == conn })
	switch {
	case known >= 0:
		l.conns = slices.Delete(l.conns, known, known+1)
	case state != http.StateNew:
		return // it has lost its place
	case len(l.conns) >= l.most:
		l.closeOldest()
	}
	if state != http.StateClosed && state != http.StateHijacked {
		l.conns = append(l.conns, httpConn{conn, state})
	}
}

// closeOldest spares the connections that are being answered, unless all are.
func (l *httpLimit) closeOldest() {
	i := max(slices.IndexFunc(l.conns, func(c httpConn) bool { return c.state != http.StateActive }), 0)
	_ = l.conns[i].Close() // its own goroutine sees the failure
	l.conns = slices.Delete(l.conns, i, i+1)
}
