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
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

var (
	requestLimits = protocol.Limits{Arg: spec.MaxValue, Args: spec.MaxArgs, Request: spec.MaxRequest}
	// unauthenticatedLimits apply until a client has given the password.
	unauthenticatedLimits = protocol.Limits{Arg: 4 << 10, Args: 32, Request: 8 << 10}
)

// leaderPollInterval is how often a Sentinel subscriber looks for a new leader.
const leaderPollInterval = 100 * time.Millisecond

// A conn is one client. One goroutine reads, runs and answers its requests.
type conn struct {
	net.Conn
	opts *Options
	peer netip.AddrPort
	// waitCtx ends when the server begins to stop. Commands that block use it.
	waitCtx context.Context

	memory  *budget.Budget
	account *budget.Account
	// ctx ends when the connection is aborted. That also ends any wait for memory.
	ctx    context.Context
	cancel context.CancelFunc

	// closeRequested says to close once the requests that were read are answered.
	closeRequested atomic.Bool
	// evicted says that the client held memory idly while others waited for it.
	evicted atomic.Bool
	// subscribed says that the client listens for Sentinel's news of a new leader.
	subscribed atomic.Bool
	io         ioState
}

// serve serves the client until the connection ends, and reports whether it was
// the client that ended it.
func (c *conn) serve(exec *command.Executor) (hungUp bool) {
	session := c.newSession(exec)
	defer session.Close()
	r := protocol.NewReader(c, requestLimits)
	r.SetAccount(c.ctx, c.account)
	return c.authenticate(session, r) && c.serveRequests(session, r)
}

func (c *conn) newSession(exec *command.Executor) *command.Session {
	session := exec.NewSession(c.ctx, c, c.peer, c.account)
	c.io.mu.Lock()
	defer c.io.mu.Unlock()
	c.io.session = session
	return session
}

// finish frees the connection's memory, and then closes it.
func (c *conn) finish(hungUp bool) {
	c.stopWatchingForHangup()
	c.io.mu.Lock()
	c.io.session = nil
	c.io.mu.Unlock()
	c.io.backlog = backlog{}
	c.account.Close()
	c.cancel()
	if hungUp {
		c.Close()
	} else {
		linger(c.Conn)
	}
}

// authenticate serves a client that has yet to give the password, one small
// request at a time, and reports whether it did.
func (c *conn) authenticate(session *command.Session, r *protocol.Reader) bool {
	r.Limits = unauthenticatedLimits
	_ = c.SetDeadline(time.Now().Add(c.opts.StallTimeout))
	for !session.Authenticated() {
		if c.closeRequested.Load() {
			return false
		}
		req, err := r.Read()
		if err != nil {
			c.reject(session, r, err)
			return false
		}
		keepOpen := session.Handle(req)
		if session.Flush() != nil || !keepOpen {
			return false
		}
	}
	r.Limits = requestLimits
	c.io.allowReadAhead(true)
	_ = c.SetDeadline(time.Time{})
	return true
}

// serveRequests serves requests until the connection ends, and reports whether it
// was the client that ended it.
func (c *conn) serveRequests(session *command.Session, r *protocol.Reader) (hungUp bool) {
	for {
		req, hasRequest, err := r.Next()
		if err != nil {
			c.reject(session, r, err)
			return false
		}
		if hasRequest {
			if session.Handle(req) {
				continue
			}
			_ = session.Flush() // The command closes the connection anyway.
			return false
		}

		// Every buffered request has run, so the replies go out before the next read.
		if session.Flush() != nil {
			return false
		}
		c.stopWatchingForHangup()
		if c.memory.UnderPressure() {
			r.Trim()
			session.Trim()
			c.account.Trim()
		}
		c.setSubscribed(session.Subscribed())
		// requestClose wakes a read by setting its deadline, which the calls above may
		// have overwritten. So this check must come after them.
		if c.closeRequested.Load() {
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

// setSubscribed makes a subscriber's read time out regularly, so that
// serveRequests can tell it of a new leader.
func (c *conn) setSubscribed(subscribed bool) {
	if subscribed {
		c.subscribed.Store(true)
		_ = c.SetReadDeadline(time.Now().Add(leaderPollInterval))
	} else if c.subscribed.Load() {
		c.subscribed.Store(false)
		_ = c.SetReadDeadline(time.Time{})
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

// requestClose makes the connection close once it has answered what it has read.
func (c *conn) requestClose() {
	c.closeRequested.Store(true)
	c.io.mu.Lock()
	defer c.io.mu.Unlock()
	// A read-ahead is not interrupted, because it also watches for a hang-up.
	if c.io.readAheadDone == nil {
		_ = c.SetReadDeadline(time.Now())
	}
}

// abort ends the connection at once. It closes the socket and not the TLS layer,
// whose Close could wait for the peer.
func (c *conn) abort() {
	c.cancel()
	c.socket().Close()
}

// socket returns the TCP connection, without the TLS layer if there is one.
func (c *conn) socket() net.Conn {
	if t, ok := c.Conn.(*tls.Conn); ok {
		return t.NetConn()
	}
	return c.Conn
}

// WithRawConn implements command.Conn. It hands the socket to a command that speaks a
// protocol of its own, such as SSDB's replication.
func (c *conn) WithRawConn(use func(context.Context, net.Conn) error) error {
	c.stopWatchingForHangup()
	c.io.allowReadAhead(false) // The command may read from the socket itself.
	defer c.io.allowReadAhead(true)
	defer func() { _ = c.SetDeadline(time.Time{}) }()
	// The command may be idle for a long time. That counts towards eviction only if
	// its request still holds memory from the budget.
	c.account.Trim()
	c.io.setWaiting(c.account.Held() > 0)
	defer c.io.setWaiting(false)
	return use(c.waitCtx, c)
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
