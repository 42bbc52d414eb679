package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/command"
	"github.com/ssdbjet/ssdbjet/internal/proto"
)

var (
	requestLimits = proto.Limits{Arg: command.MaxValue, Args: command.MaxArgs, Request: command.MaxRequest}
	// strangerLimits apply before auth.
	strangerLimits = proto.Limits{Arg: 4 << 10, Args: 32, Request: 8 << 10}
)

// leaderPoll is how often a Sentinel subscriber looks for a new leader.
const leaderPoll = 100 * time.Millisecond

// A conn is one client. One goroutine reads, runs and answers its requests.
type conn struct {
	net.Conn
	opts  *Options
	peer  netip.AddrPort
	waits context.Context // ends when the server begins to stop

	dismissed  atomic.Bool
	subscribed atomic.Bool
	stall      stall
}

func (c *conn) serve(ctx context.Context, exec *command.Executor) {
	session := exec.NewSession(ctx, c, c.peer)
	defer session.Close()
	r := proto.NewReader(c, requestLimits)
	if c.authenticate(session, r) && c.converse(session, r) {
		c.Close() // the client has hung up
	} else {
		linger(c.Conn)
	}
}

// authenticate serves a client that has yet to give the password, one small
// request at a time, and reports whether it did.
func (c *conn) authenticate(session *command.Session, r *proto.Reader) bool {
	r.Limits = strangerLimits
	_ = c.SetDeadline(time.Now().Add(c.opts.StallTimeout))
	for !session.Authenticated() {
		if c.dismissed.Load() {
			return false
		}
		req, err := r.Read()
		if err != nil {
			c.reject(session, r, err)
			return false
		}
		if more := session.Handle(req); session.Flush() != nil || !more {
			return false
		}
	}
	r.Limits = requestLimits
	c.stall.allowReadAhead(true)
	_ = c.SetDeadline(time.Time{})
	return true
}

// converse serves requests until the connection ends, and reports whether it
// was the client that ended it.
func (c *conn) converse(session *command.Session, r *proto.Reader) (hungUp bool) {
	for {
		req, ok, err := r.Next()
		switch {
		case err != nil:
			c.reject(session, r, err)
			return false
		case ok && session.Handle(req):
			continue
		}
		if session.Flush() != nil || ok {
			return false
		}
		if subscribed := session.Subscribed(); subscribed {
			c.subscribed.Store(true)
			_ = c.SetReadDeadline(time.Now().Add(leaderPoll))
		} else if c.subscribed.Load() {
			c.subscribed.Store(false)
			_ = c.SetReadDeadline(time.Time{})
		}
		// This check follows every change of the deadline, which could undo dismiss's.
		if c.dismissed.Load() {
			return false
		}
		if err := r.Fill(); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return true
		}
		session.AnnounceLeader()
	}
}

// reject answers input that cannot be parsed, after the requests before it.
func (c *conn) reject(session *command.Session, r *proto.Reader, err error) {
	if errors.Is(err, proto.ErrProtocol) {
		c.opts.Logger.Debug("closing a client's connection", "client", c.peer, "error", err)
		session.Reject(r.RESP(), err)
		_ = session.Flush()
	}
}

// dismiss makes the connection close once it has answered what it has read.
func (c *conn) dismiss() {
	c.dismissed.Store(true)
	c.stall.mu.Lock()
	defer c.stall.mu.Unlock()
	if c.stall.ahead == nil { // otherwise the reading is the watch for a hang-up, which goes on
		_ = c.SetReadDeadline(time.Now())
	}
}

// cut ends the connection at once. Closing TLS itself could wait for the peer.
func (c *conn) cut() {
	nc := c.Conn
	if t, ok := nc.(*tls.Conn); ok {
		nc = t.NetConn()
	}
	nc.Close()
}

// Lend implements command.Conn.
func (c *conn) Lend(use func(context.Context, net.Conn) error) error {
	c.stall.allowReadAhead(false) // the borrower may read
	defer c.stall.allowReadAhead(true)
	defer func() { _ = c.SetDeadline(time.Time{}) }()
	return use(c.waits, c)
}

// linger closes nc after the client has stopped sending, or after a while.
// Closing with unread input resets the connection, which can destroy the last
// replies, the one that explains the close among them.
func linger(nc net.Conn) {
	defer nc.Close()
	if half, ok := nc.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
		return
	}
	for end := time.Now().Add(2 * time.Second); time.Now().Before(end); {
		_ = nc.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		if n, _ := io.CopyN(io.Discard, nc, 1<<20); n == 0 {
			return
		}
	}
}
