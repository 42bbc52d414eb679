package source

import "time"

// This file says how often the machine sends, and how often it checks an idle stream.

const (
	// checkInterval is the longest time for which an idle source leaves its stream unchecked.
	checkInterval = time.Second

	// Each change in a commit group delays the next group by delayPerChange, up to
	// maxDelayedChanges of them. That makes at most 4 ms.
	delayPerChange    = 200 * time.Microsecond
	maxDelayedChanges = 20
)

// checkPeriod returns the time between two ticked events.
func (c *machineConfig) checkPeriod() time.Duration {
	if c.strict {
		// A tick is skipped if something was sent during its period. With half the period,
		// the last confirmation is still never older than checkInterval.
		return checkInterval / 2
	}
	return checkInterval
}

// pacer spaces the commit groups of a busy source. Each message costs the broker and
// every sink a wake-up and a write, so a busy source waits a little and sends fewer,
// larger ones. A write to an idle source goes out at once.
type pacer struct {
	lastRead time.Time     // When the log was last read.
	delay    time.Duration // The least time from lastRead to the next read.
}

func (p *pacer) reset() { *p = pacer{} }

// nextRead returns the earliest time at which to read the log again.
func (p *pacer) nextRead() time.Time { return p.lastRead.Add(p.delay) }

// setDelay sets the delay that follows a group with so many changes. With a backlog
// there is none, since the next group is already waiting.
func (p *pacer) setDelay(changes uint64, backlog bool) {
	p.delay = 0
	if !backlog {
		p.delay = time.Duration(min(changes, maxDelayedChanges)) * delayPerChange
	}
}
