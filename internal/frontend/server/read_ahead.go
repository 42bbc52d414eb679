package server

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
)

// writePiece is the progress that a client must make within StallTimeout.
const writePiece = 256 << 10

// stall is a connection's state while it waits for something other than input.
//
// Replies are never queued: a client that does not read blocks its own
// goroutine. But many clients send a whole pipeline before they read, and would
// then block too, for ever. So while a write is stuck a second goroutine reads
// ahead, and keeps the requests, which are bounded and mostly smaller than their
// replies. The same goroutine notices a hang-up during a command that waits
// or takes long.
type stall struct {
	mu      sync.Mutex
	session *command.Session
	allowed bool  // reading ahead is
	writing bool  // a write is under way
	ticks   int   // how often the watcher has seen that write
	reading bool  // the connection waits for a request
	waiting bool  // a command waits for something else, perhaps for ever
	woken   bool  // the watcher has interrupted that wait
	written int64 // bytes since the start
	pace    pace
	ahead   chan struct{} // closed when the goroutine that reads ahead has ended

	stopAhead context.CancelFunc // ends that goroutine's wait for memory
	backlog   backlog            // belongs to that goroutine while there is one
	received  atomic.Int64       // bytes read since the watcher last looked
	drained   atomic.Bool        // the client will send no more
	watching  bool               // Gone has started that goroutine
}

func (s *stall) allowReadAhead(allowed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allowed = allowed
}

func (s *stall) setWaiting(waiting bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = waiting
}

// Read returns what was read ahead before anything newer.
func (c *conn) Read(p []byte) (int, error) {
	s := &c.stall
	if s.backlog.size > 0 {
		return s.backlog.read(p, c.account), nil
	}
	s.mu.Lock()
	s.reading = true
	s.mu.Unlock()

	n, err := c.Conn.Read(p)
	s.received.Add(int64(n))

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.woken {
		_ = c.SetReadDeadline(time.Time{})
	}
	s.reading = false
	s.woken = false
	return n, err
}

// Write writes under the eye of checkStall.
func (c *conn) Write(p []byte) (written int, err error) {
	s := &c.stall
	for written < len(p) && err == nil {
		s.mu.Lock()
		s.writing = true
		s.ticks = 0
		watching := s.ahead != nil
		s.mu.Unlock()

		var n int
		n, err = c.Conn.Write(p[written:min(len(p), written+writePiece)])
		written += n

		s.mu.Lock()
		s.written += int64(n)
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
	c.endWatch()
	ctx, cancel := context.WithCancel(c.waits)
	defer cancel()
	c.stall.mu.Lock()
	c.readAhead(cancel)
	c.stall.mu.Unlock()
	defer c.endReadAhead()
	c.stall.setWaiting(true)
	defer c.stall.setWaiting(false)
	wait(ctx)
}

// Gone implements command.Conn. It keeps reading ahead until endWatch.
func (c *conn) Gone(probe func()) bool {
	s := &c.stall
	if !s.watching {
		s.watching = true
		s.mu.Lock()
		c.readAhead(func() {})
		s.mu.Unlock()
	}
	if s.drained.Load() {
		probe()
	}
	// An empty write sends nothing, but fails once the client has sent a reset.
	_, err := c.socket().Write(nil)
	return err != nil
}

// endWatch ends the reading ahead that Gone began.
func (c *conn) endWatch() {
	if c.stall.watching {
		c.stall.watching = false
		c.endReadAhead()
	}
}

// checkStall is called by the server's watcher at every tick.
func (c *conn) checkStall() {
	s := &c.stall
	s.mu.Lock()
	defer s.mu.Unlock()
	c.checkMemory()
	if !s.writing {
		return
	}
	s.session.Stalled()
	if c.account.Waiting() {
		return // the client may be stuck only because its requests are not read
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
	s := &c.stall
	done := make(chan struct{})
	ctx, cancel := context.WithCancel(c.life)
	s.ahead = done
	s.stopAhead = cancel
	_ = c.SetReadDeadline(time.Time{})
	go func() {
		defer close(done)
		for s.backlog.makeRoom(ctx, c.account) {
			n, err := s.backlog.fill(c.Conn)
			s.received.Add(int64(n))
			if err == nil {
				continue
			}
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				s.drained.Store(true)
				hungUp()
			}
			return
		}
	}()
}

func (c *conn) endReadAhead() {
	s := &c.stall
	_ = c.SetReadDeadline(time.Now())
	s.stopAhead()
	<-s.ahead
	s.backlog.trim(c.account)
	_ = c.SetReadDeadline(time.Time{})
	s.mu.Lock()
	s.ahead = nil
	s.mu.Unlock()
}
