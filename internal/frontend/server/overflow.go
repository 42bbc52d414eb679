package server

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/openfiles"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// overflowTimeout is how long a connection beyond the limit may take over a request.
const overflowTimeout = 2 * time.Second

// overflowConns holds a few connections beyond MaxConnections, so that an operator
// can still reach a node that is full. Such a connection may run one admin request,
// as `ssdbjet status` sends it. Any other request is told why it is refused.
type overflowConns struct {
	mu      sync.Mutex
	waiting []*conn // Those that are not running a request, the oldest first.
	admins  int     // How many are running an admin request.
}

// add makes room for c by closing the connection that has waited longest, so
// that idle connections cannot keep an operator out.
func (s *overflowConns) add(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting)+s.admins >= openfiles.OverflowConnections {
		s.waiting[0].abort()
		s.waiting = slices.Delete(s.waiting, 0, 1)
	}
	s.waiting = append(s.waiting, c)
}

// beginAdmin protects c from being closed for newer connections while it runs its
// request. It reports false if c has been closed, or too many are protected already.
func (s *overflowConns) beginAdmin(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.waiting, c)
	if i < 0 || s.admins >= openfiles.OverflowConnections/2 {
		return false
	}
	s.waiting = slices.Delete(s.waiting, i, i+1)
	s.admins++
	return true
}

// endAdmin undoes beginAdmin.
func (s *overflowConns) endAdmin(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.admins--
	s.waiting = append(s.waiting, c)
}

func (s *overflowConns) remove(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = slices.DeleteFunc(s.waiting, func(other *conn) bool { return other == c })
}

// serveOverflow serves what the command line sends, which is a native auth if
// there is a password, and then one request named jet. It reports whether it ran that
// request.
func (s *Server) serveOverflow(c *conn) bool {
	r := protocol.NewReader(c, unauthenticatedLimits)
	var session *command.Session
	for range 2 {
		_ = c.SetDeadline(time.Now().Add(overflowTimeout))
		req, err := r.Read()
		if err != nil {
			refuse(c, r.RESP())
			return false
		}
		isJet := bytes.EqualFold(req.Args[0], []byte("jet"))
		isAuth := bytes.EqualFold(req.Args[0], []byte("auth")) && !req.RESP
		if !isJet && (!isAuth || session != nil) {
			refuse(c, req.RESP)
			return false
		}
		if session == nil {
			session = c.newSession(s.exec)
			defer session.Close()
		}
		if isJet && session.Authenticated() {
			return s.runAdmin(c, session, req)
		}
		session.Handle(req)
		if session.Flush() != nil {
			return false
		}
	}
	return false
}

func (s *Server) runAdmin(c *conn, session *command.Session, req protocol.Request) bool {
	if !s.overflow.beginAdmin(c) {
		refuse(c, req.RESP)
		return false
	}
	defer s.overflow.endAdmin(c)
	_ = c.SetDeadline(time.Time{})
	session.Handle(req)
	_ = session.Flush() // The connection closes anyway.
	return true
}

// refuse tells an overflow connection why it is not served.
func refuse(c *conn, resp bool) {
	_ = c.SetDeadline(time.Now().Add(overflowTimeout))
	w := protocol.NewWriter(c.Conn)
	if resp {
		w.Dialect = protocol.Redis
	}
	w.Error(protocol.StatusError, "ERR", "max number of clients reached")
	_ = w.Flush()
}
