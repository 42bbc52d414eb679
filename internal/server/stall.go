package server

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"
)

const (
	// maxBacklog bounds the requests that are kept for a client while it is
	// not taking its replies.
	maxBacklog = 64 << 20
	// writePiece is the progress that a client must make within StallTimeout.
	writePiece = 256 << 10
)

// stall is a connection's state while it waits for something other than input.
//
// Replies are never queued: a client that does not read blocks its own
// goroutine. But many clients send a whole pipeline before they read, and would
// then block too, for ever. So while a write is stuck a second goroutine reads
// ahead, and keeps the requests, which are bounded and mostly smaller than their
// replies. The same goroutine notices a hang-up during a command that waits.
type stall struct {
	mu      sync.Mutex
	allowed bool          // reading ahead is
	writing bool          // a write is under way
	ticks   int           // how often the watcher has seen that write
	ahead   chan struct{} // closed when the goroutine that reads ahead has ended

	backlog bytes.Buffer // belongs to that goroutine while there is one
}

func (s *stall) allowReadAhead(allowed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allowed = allowed
}

// Read returns what was read ahead before anything newer.
func (c *conn) Read(p []byte) (int, error) {
	backlog := &c.stall.backlog
	if backlog.Len() == 0 {
		return c.Conn.Read(p)
	}
	n, err := backlog.Read(p)
	if backlog.Len() == 0 {
		*backlog = bytes.Buffer{}
	}
	return n, err
}

// Write writes under the eye of checkStall.
func (c *conn) Write(p []byte) (written int, err error) {
	s := &c.stall
	for written < len(p) && err == nil {
		s.mu.Lock()
		s.writing, s.ticks = true, 0
		watching := s.ahead != nil
		s.mu.Unlock()

		var n int
		n, err = c.Conn.Write(p[written:min(len(p), written+writePiece)])
		written += n

		s.mu.Lock()
		s.writing = false
		started := s.ahead != nil && !watching
		s.mu.Unlock()
		if started {
			c.endReadAhead()
		}
	}
	return written, err
}

// Wait implements command.Conn.
func (c *conn) Wait(wait func(context.Context)) {
	ctx, cancel := context.WithCancel(c.waits)
	defer cancel()
	c.stall.mu.Lock()
	c.readAhead(cancel)
	c.stall.mu.Unlock()
	defer c.endReadAhead()
	wait(ctx)
}

// checkStall is called by the server's watcher at every tick.
func (c *conn) checkStall() {
	s := &c.stall
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.writing {
		return
	}
	switch s.ticks++; {
	case time.Duration(s.ticks-1)*watchEvery >= c.opts.StallTimeout:
		c.opts.Logger.Warn("dropped a client that does not read its replies", "client", c.peer, "after", c.opts.StallTimeout)
		s.writing = false
		c.cut()
	case s.ticks > 1 && s.allowed && s.ahead == nil:
		c.readAhead(func() {})
	}
}

// readAhead starts the goroutine that endReadAhead waits for. The lock is held.
func (c *conn) readAhead(hungUp func()) {
	s, done := &c.stall, make(chan struct{})
	s.ahead = done
	_ = c.SetReadDeadline(time.Time{})
	go func() {
		defer close(done)
		_, err := io.CopyN(&s.backlog, c.Conn, int64(maxBacklog-s.backlog.Len()))
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			hungUp()
		}
	}()
}

func (c *conn) endReadAhead() {
	s := &c.stall
	_ = c.SetReadDeadline(time.Now())
	<-s.ahead
	_ = c.SetReadDeadline(time.Time{})
	s.mu.Lock()
	s.ahead = nil
	s.mu.Unlock()
}
