package server

import (
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
)

// This file evicts slow clients. Clients share one memory budget, so one that holds
// memory and makes no progress could keep all others waiting.

const (
	// DefaultClientMemory is the default of Options.ClientMemory. The largest
	// request and the largest transaction fit in it.
	DefaultClientMemory = 512 << 20
	// MinClientMemory is the smallest budget with which a value of the largest size can be
	// written and read.
	MinClientMemory = 128 << 20

	// While others wait for memory, a client that holds some must move minSpeed
	// bytes a second, and may fall behind that by the budget's IdleLimit.
	minSpeed = 1 << 20
	// maxLead is how far ahead of minSpeed a client can get. TCP moves the replies
	// of a steady reader in bursts, and the lead covers the pauses between them.
	maxLead = 2 * time.Second
)

var errEvicted = fmt.Errorf("%w: this connection held some idly while others waited; send each request or transaction without pausing, or raise --client-memory", budget.ErrRefused)

func checkClientMemory(bytes int64) error {
	if bytes < MinClientMemory {
		return fmt.Errorf("--client-memory is too small for a value of the largest size: give at least %dMiB", MinClientMemory>>20)
	}
	return nil
}

// A pace compares a client with minSpeed while memory is scarce.
type speedTracker struct {
	// behind is how far the client has fallen behind minSpeed. It is negative if the
	// client is ahead.
	behind time.Duration
	// blocked says that a write has had to wait. The bytes before that only filled
	// the buffers of the two sockets, and earn no lead.
	blocked bool
	// delivered is how much output the client had taken at the last check. It is
	// valid only while measuring is set.
	delivered int64
	measuring bool
}

// advance credits the client with the bytes that it has moved. received counts from
// the last check, and delivered from the start of the connection.
func (p *speedTracker) advance(received, delivered int64) {
	if !p.measuring {
		p.measuring = true
		p.delivered = delivered
	}
	moved := received + max(delivered-p.delivered, 0)
	p.delivered = max(p.delivered, delivered)
	var lead time.Duration
	if p.blocked {
		lead = maxLead
	}
	earned := time.Duration(moved) * time.Second / minSpeed
	p.behind = max(p.behind-earned, -lead)
}

// pause stops measuring while memory is plentiful. A client that was behind starts
// afresh, and one that was ahead keeps its lead.
func (p *speedTracker) pause() {
	p.behind = min(p.behind, 0)
	p.measuring = false
}

// checkMemory gets memory back from a connection that waits for its client
// while others wait for that memory. checkStall calls it, and holds c.io.mu.
func (c *conn) checkMemory() {
	s := &c.io
	received := s.received.Swap(0)
	if c.account.Held() == 0 {
		s.speed = speedTracker{}
		return
	}
	if !c.memory.UnderPressure() {
		s.speed.pause()
		return
	}
	reading := s.reading && s.mayReadAhead
	isBlocked := reading || s.writing || s.waiting
	// Time that the client spends waiting for memory itself is not held against it.
	if isBlocked && !c.account.Waiting() && c.account.Contended() {
		s.speed.behind += watchInterval
	}
	s.speed.advance(received, s.written-unsentBytes(c.socket()))
	writeIsStuck := s.writing && s.writeTicks > 0
	s.speed.blocked = s.speed.blocked || writeIsStuck

	isTooSlow := s.speed.behind > 0 && s.speed.behind >= c.memory.IdleLimit()
	if isTooSlow && !c.evicted.Swap(true) {
		c.memory.CountDrop()
		c.opts.Logger.Warn("dropped a slow client that held memory which others waited for; if the client is working as it should, raise --client-memory",
			"client", c.peer, "bytes", c.account.Held())
	}
	switch {
	case reading:
		// Interrupt the read. The connection then frees its spare buffers, or, if it
		// was evicted, tells the client why it is closed.
		s.interrupted = true
		_ = c.SetReadDeadline(time.Now())
	case c.evicted.Load() && (s.waiting || writeIsStuck):
		c.abort()
	}
}
