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

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

var (
	requestLimits = protocol.Limits{Arg: command.MaxValue, Args: command.MaxArgs, Request: command.MaxRequest}
	// strangerLimits apply before auth.
	strangerLimits = protocol.Limits{Arg: 4 << 10, Args: 32, Request: 8 << 10}
)

// leaderPoll is how often a Sentinel subscriber looks for a new leader.
const leaderPoll = 100 * time.Millisecond

// A conn is one client. One goroutine reads, runs and answers its requests.
type conn struct {
	net.Conn
	opts  *Options
	peer  netip.AddrPort
	waits context.Context // ends when the server begins to stop

	memory  *budget.Budget
	account *budget.Account
	// life ends when the connection is cut, and with it any wait for memory.
	life context.Context
	end  context.CancelFunc

	dismissed  atomic.Bool
	evicted    atomic.Bool // it has held memory idly while others waited
	subscribed atomic.Bool
	stall      stall
}

// serve serves the client until the connection ends, and reports whether it was
// the client that ended it.
func (c *conn) serve(exec *command.Executor) (hungUp bool) {
	session := c.newSession(exec)
	defer session.Close()
	r := protocol.NewReader(c, requestLimits)
	r.SetAccount(c.life, c.account)
	return c.authenticate(session, r) && c.converse(session, r)
}

func (c *conn) newSession(exec *command.Executor) *command.Session {
	session := exec.NewSession(c.life, c, c.peer, c.account)
	c.stall.mu.Lock()
	defer c.stall.mu.Unlock()
	c.stall.session = session
	return session
}

// finish frees the connection's memory, and then closes it.
func (c *conn) finish(hungUp bool) {
	c.endWatch()
	c.stall.mu.Lock()
	c.stall.session = nil
	c.stall.mu.Unlock()
	c.stall.backlog = backlog{}
	c.account.Close()
	c.end()
	if hungUp {
		c.Close()
	} else {
		linger(c.Conn)
	}
}

// authenticate serves a client that has yet to give the password, one small
// request at a time, and reports whether it did.
func (c *conn) authenticate(session *command.Session, r *protocol.Reader) bool {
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
func (c *conn) converse(session *command.Session, r *protocol.Reader) (hungUp bool) {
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
		c.endWatch()
		if c.memory.UnderPressure() {
			r.Trim()
			session.Trim()
			c.account.Trim()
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
		err = r.Fill()
		if c.evicted.Load() {
			err = errEvicted
		}
		if errors.Is(err, budget.ErrRefused) {
			c.reject(session, r, err)
			return false
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return true
		}
		session.AnnounceLeader()
	}
}

// reject answers input that cannot be parsed or held, after the requests before it.
func (c *conn) reject(session *command.Session, r *protocol.Reader, err error) {
	if errors.Is(err, protocol.ErrProtocol) || errors.Is(err, budget.ErrRefused) {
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
	c.end()
	c.socket().Close()
}

// socket returns the connection under TLS, if there is that.
func (c *conn) socket() net.Conn {
	if t, ok := c.Conn.(*tls.Conn); ok {
		return t.NetConn()
	}
	return c.Conn
}

// Lend implements command.Conn.
func (c *conn) Lend(use func(context.Context, net.Conn) error) error {
	c.endWatch()
	c.stall.allowReadAhead(false) // the borrower may read
	defer c.stall.allowReadAhead(true)
	defer func() { _ = c.SetDeadline(time.Time{}) }()
	// The borrower may rest for long, which is harmless unless the request itself
	// holds memory.
	c.account.Trim()
	c.stall.setWaiting(c.account.Held() > 0)
	defer c.stall.setWaiting(false)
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
