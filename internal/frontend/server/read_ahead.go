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

// This file keeps a connection from deadlocking on a pipeline.
//
// Replies are never queued: a client that does not read blocks its own goroutine.
// But many clients send a whole pipeline before they read any reply. Both ends would
// then block in a write for ever. So while a write is stuck, a second goroutine reads
// ahead and keeps the requests, which are bounded and mostly smaller than their
// replies. The same goroutine notices a hang-up during a command that blocks or
// takes long.

// maxWriteSize is the most that is written to the socket in one call. A client must
// take that much within StallTimeout.
const maxWriteSize = 256 << 10

// ioState records what a connection is blocked on. The connection's goroutine
// updates it, and the server's watcher reads it at every tick.
type ioState struct {
	mu      sync.Mutex
	session *command.Session
	// mayReadAhead is false before the client has logged in, and while a command
	// reads from the socket itself.
	mayReadAhead bool
	// writing says that a write to the socket is under way, and writeTicks counts the
	// watcher's ticks since it began.
	writing    bool
	writeTicks int
	// reading says that the connection waits for a request, and interrupted that the
	// watcher has set a deadline to end that wait.
	reading     bool
	interrupted bool
	// waiting says that a command waits for something other than the socket, perhaps
	// for ever.
	waiting bool
	// written counts the bytes that were written since the connection began.
	written int64
	speed   speedTracker
	// readAheadDone is nil unless there is a read-ahead goroutine, which closes it.
	readAheadDone chan struct{}

	// The lock does not guard the fields below.

	// cancelReadAhead ends the read-ahead goroutine's wait for memory.
	cancelReadAhead context.CancelFunc
	// backlog belongs to the read-ahead goroutine while there is one.
	backlog backlog
	// received counts the bytes that were read since the watcher's last tick.
	received atomic.Int64
	// inputEnded says that the client will send no more.
	inputEnded atomic.Bool
	// watchingForHangup says that it was ClientClosed that started the read-ahead goroutine.
	watchingForHangup bool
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

// Write writes p in pieces, and records each in c.io so that checkStall can see a
// write that is stuck. If checkStall starts a read-ahead during a piece, Write stops
// it afterwards.
func (c *conn) Write(p []byte) (written int, err error) {
	s := &c.io
	for written < len(p) && err == nil {
		s.mu.Lock()
		s.writing = true
		s.writeTicks = 0
		watching := s.readAheadDone != nil
		s.mu.Unlock()

		var n int
		end := min(len(p), written+maxWriteSize)
		n, err = c.Conn.Write(p[written:end])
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

// Wait implements command.Conn. The context that wait gets ends if the client hangs
// up, or the server begins to stop.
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

// ClientClosed implements command.Conn. It reports whether the client has hung up, and
// keeps reading ahead until stopWatchingForHangup.
func (c *conn) ClientClosed(probe func()) bool {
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

// stopWatchingForHangup ends the reading ahead that ClientClosed began.
func (c *conn) stopWatchingForHangup() {
	if c.io.watchingForHangup {
		c.io.watchingForHangup = false
		c.stopReadAhead()
	}
}

// checkStall is called by the server's watcher at every tick. If a write is stuck, it
// starts reading ahead. If the write stays stuck for StallTimeout, it drops the client.
func (c *conn) checkStall() {
	s := &c.io
	s.mu.Lock()
	defer s.mu.Unlock()
	c.checkMemory()
	if !s.writing {
		return
	}
	s.session.OnWriteStall()
	if c.account.Waiting() {
		return // The client may be stuck only because there is no memory to read its requests.
	}
	s.writeTicks++
	switch {
	case time.Duration(s.writeTicks-1)*watchInterval >= c.opts.StallTimeout:
		c.opts.Logger.Warn("dropped a client that does not read its replies", "client", c.peer, "after", c.opts.StallTimeout)
		s.writing = false
		c.abort()
	case s.writeTicks > 1 && s.mayReadAhead && s.readAheadDone == nil:
		c.startReadAhead(func() {})
	}
}

// startReadAhead starts the read-ahead goroutine, which calls hungUp if the input
// ends. The caller holds c.io.mu, and stopReadAhead later waits for the goroutine.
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

// stopReadAhead interrupts the read-ahead goroutine, and waits until it has ended.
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
