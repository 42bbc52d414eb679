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

// maxWriteSize is the progress that a client must make within StallTimeout.
const maxWriteSize = 256 << 10

// ioState is a connection's state while it waits for something other than input.
//
// Replies are never queued: a client that does not read blocks its own
// goroutine. But many clients send a whole pipeline before they read, and would
// then block too, for ever. So while a write is stuck a second goroutine reads
// ahead, and keeps the requests, which are bounded and mostly smaller than their
// replies. The same goroutine notices a hang-up during a command that waits
// or takes long.
type ioState struct {
	mu            sync.Mutex
	session       *command.Session
	mayReadAhead  bool  // reading ahead is
	writing       bool  // a write is under way
	writeTicks    int   // how often the watcher has seen that write
	reading       bool  // the connection waits for a request
	waiting       bool  // a command waits for something else, perhaps for ever
	interrupted   bool  // the watcher has interrupted that wait
	written       int64 // bytes since the start
	speed         speedTracker
	readAheadDone chan struct{} // closed when the goroutine that reads ahead has ended

	cancelReadAhead   context.CancelFunc // ends that goroutine's wait for memory
	backlog           backlog            // belongs to that goroutine while there is one
	received          atomic.Int64       // bytes read since the watcher last looked
	inputEnded        atomic.Bool        // the client will send no more
	watchingForHangup bool               // Gone has started that goroutine
}

func (s *ioState) allowReadAhead(allowed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mayReadAhead = allowed
}

func (s *ioState) setWaiting(waiting bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = waiting
}

// Read returns what was read ahead before anything newer.
func (c *conn) Read(p []byte) (int, error) {
	s := &c.io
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
	if s.interrupted {
		_ = c.SetReadDeadline(time.Time{})
	}
	s.reading = false
	s.interrupted = false
	return n, err
}

// Write writes under the eye of checkStall.
func (c *conn) Write(p []byte) (written int, err error) {
	s := &c.io
	for written < len(p) && err == nil {
		s.mu.Lock()
		s.writing = true
		s.writeTicks = 0
		watching := s.readAheadDone != nil
		s.mu.Unlock()

		var n int
		n, err = c.Conn.Write(p[written:min(len(p), written+maxWriteSize)])
		written += n

		s.mu.Lock()
		s.written += int64(n)
		s.writing = false
		started := s.readAheadDone != nil && !watching
		s.mu.Unlock()
		if started {
			c.stopReadAhead()
		}
	}
	return written, err
}

// Wait implements command.Conn.
func (c *conn) Wait(wait func(context.Context)) {
	c.stopWatchingForHangup()
	ctx, cancel := context.WithCancel(c.waitCtx)
	defer cancel()
	c.io.mu.Lock()
	c.startReadAhead(cancel)
	c.io.mu.Unlock()
	defer c.stopReadAhead()
	c.io.setWaiting(true)
	defer c.io.setWaiting(false)
	wait(ctx)
}

// Gone implements command.Conn. It keeps reading ahead until endWatch.
func (c *conn) Gone(probe func()) bool {
	s := &c.io
	if !s.watchingForHangup {
		s.watchingForHangup = true
		s.mu.Lock()
		c.startReadAhead(func() {})
		s.mu.Unlock()
	}
	if s.inputEnded.Load() {
		probe()
	}
	// An empty write sends nothing, but fails once the client has sent a reset.
	_, err := c.socket().Write(nil)
	return err != nil
}

// stopWatchingForHangup ends the reading ahead that Gone began.
func (c *conn) stopWatchingForHangup() {
	if c.io.watchingForHangup {
		c.io.watchingForHangup = false
		c.stopReadAhead()
	}
}

// checkStall is called by the server's watcher at every tick.
func (c *conn) checkStall() {
	s := &c.io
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
	switch s.writeTicks++; {
	case time.Duration(s.writeTicks-1)*watchInterval >= c.opts.StallTimeout:
		c.opts.Logger.Warn("dropped a client that does not read its replies", "client", c.peer, "after", c.opts.StallTimeout)
		s.writing = false
		c.abort()
	case s.writeTicks > 1 && s.mayReadAhead && s.readAheadDone == nil:
		c.startReadAhead(func() {})
	}
}

// startReadAhead starts the goroutine that endReadAhead waits for. The lock is held.
func (c *conn) startReadAhead(hungUp func()) {
	s := &c.io
	done := make(chan struct{})
	ctx, cancel := context.WithCancel(c.ctx)
	s.readAheadDone = done
	s.cancelReadAhead = cancel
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
				s.inputEnded.Store(true)
				hungUp()
			}
			return
		}
	}()
}

func (c *conn) stopReadAhead() {
	s := &c.io
	_ = c.SetReadDeadline(time.Now())
	s.cancelReadAhead()
	<-s.readAheadDone
	s.backlog.trim(c.account)
	_ = c.SetReadDeadline(time.Time{})
	s.mu.Lock()
	s.readAheadDone = nil
	s.mu.Unlock()
}
