package server

import (
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
)

const (
	// DefaultClientMemory is the default of Options.ClientMemory. The largest
	// request and the largest transaction fit in it.
	DefaultClientMemory = 512 << 20
	// MinClientMemory is the least with which a value of the largest size can be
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
	behind time.Duration // negative for a lead
	// blocked says that a write has had to wait. The bytes before that only filled
	// the buffers of the two sockets, and earn no lead.
	blocked bool
	// delivered is how much output the client had taken at the last look, if measuring.
	delivered int64
	measuring bool
}

// advance counts the bytes received since the last look, and those delivered in all.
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
	p.behind = max(p.behind-time.Duration(moved)*time.Second/minSpeed, -lead)
}

// pause forgives a client that is behind, and lets one that leads keep its lead.
func (p *speedTracker) pause() {
	p.behind = min(p.behind, 0)
	p.measuring = false
}

// checkMemory gets memory back from a connection that waits for its client
// while others wait for that memory. The watcher calls it, with the lock held.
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
	if (reading || s.writing || s.waiting) && !c.account.Waiting() && c.account.Contended() {
		s.speed.behind += watchInterval
	}
	s.speed.advance(received, s.written-unsentBytes(c.socket()))
	s.speed.blocked = s.speed.blocked || s.writing && s.writeTicks > 0
	if s.speed.behind > 0 && s.speed.behind >= c.memory.IdleLimit() && !c.evicted.Swap(true) {
		c.memory.CountDrop()
		c.opts.Logger.Warn("dropped a slow client that held memory which others waited for; if it is sound, raise --client-memory",
			"client", c.peer, "bytes", c.account.Held())
	}
	switch {
	case reading:
		// The connection wakes up, and trims its buffers or tells why it closes.
		s.interrupted = true
		_ = c.SetReadDeadline(time.Now())
	case c.evicted.Load() && (s.waiting || s.writing && s.writeTicks > 0):
		c.abort()
	}
}
