package server

import (
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/budget"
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
)

var errEvicted = fmt.Errorf("%w: this connection held some idly while others waited; send each request or transaction without pausing, or raise --client-memory", budget.ErrRefused)

func checkClientMemory(bytes int64) error {
	if bytes < MinClientMemory {
		return fmt.Errorf("--client-memory is too small for a value of the largest size: give at least %dMiB", MinClientMemory>>20)
	}
	return nil
}

// checkMemory gets memory back from a connection that waits for its client
// while others wait for that memory. The watcher calls it, with the lock held.
func (c *conn) checkMemory() {
	s := &c.stall
	moved := s.moved.Swap(0)
	if !c.memory.Scarce() || c.account.Held() == 0 {
		s.idle = 0
		return
	}
	reading := s.reading && s.allowed
	if (reading || s.writing || s.waiting) && !c.account.Waiting() && c.account.Wanted() {
		s.idle += watchEvery
	}
	s.idle = max(s.idle-time.Duration(moved)*time.Second/minSpeed, 0)
	if s.idle > 0 && s.idle >= c.memory.IdleLimit() && !c.evicted.Swap(true) {
		c.memory.CountDrop()
		c.opts.Logger.Warn("dropped a slow client that held memory which others waited for; if it is sound, raise --client-memory",
			"client", c.peer, "bytes", c.account.Held())
	}
	switch {
	case reading:
		// The connection wakes up, and trims its buffers or tells why it closes.
		s.woken = true
		_ = c.SetReadDeadline(time.Now())
	case c.evicted.Load() && (s.waiting || s.writing && s.ticks > 0):
		c.cut()
	}
}
