// Package stats counts what clients do: connections, calls and latencies by
// command, and the slow log.
//
// The dispatcher records into a Counter for each command and into the SlowLog.
// INFO, SLOWLOG and the daemon's metrics report what it has recorded.
package stats

import (
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
)

// LatencyBounds are the inclusive upper bounds of the latency buckets.
var LatencyBounds = [...]time.Duration{
	10 * time.Microsecond, 25 * time.Microsecond, 50 * time.Microsecond,
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, time.Second, 5 * time.Second,
}

// A Snapshot is the counters of the client port, which start at 0 with the process.
type Snapshot struct {
	Connections int64  // Connections that are open now.
	Accepted    uint64 // Connections served.
	Refused     uint64 // Connections refused, by the deny list or the connection limit.
	Slow        uint64 // Commands that reached the slow log.
	Memory      budget.Stats
	// Commands has the commands that have been called, sorted by name. Requests
	// with a name that is no command are counted under "unknown".
	Commands []Command
}

// Calls returns the number of commands run.
func (s Snapshot) Calls() uint64 {
	var calls uint64
	for _, command := range s.Commands {
		calls += command.Calls
	}
	return calls
}

// Command is the counters of one command name, over both protocols. A write's
// latency lasts until the write is acknowledged, and pipelined writes that commit
// together all get the same latency.
type Command struct {
	Name          string
	Write         bool
	Calls, Errors uint64
	Time          time.Duration // The sum of all latencies.
	// Buckets[i] counts the calls whose latency is above LatencyBounds[i-1] and at
	// most LatencyBounds[i]. The last bucket counts those above every bound.
	Buckets [len(LatencyBounds) + 1]uint64
}

// A Counter counts the calls of one command. Its methods may be called concurrently.
type Counter struct {
	errors  atomic.Uint64
	time    atomic.Int64
	buckets [len(LatencyBounds) + 1]atomic.Uint64
}

// Add counts one call.
func (c *Counter) Add(latency time.Duration, failed bool) {
	bucket := 0
	for bucket < len(LatencyBounds) && latency > LatencyBounds[bucket] {
		bucket++
	}
	c.buckets[bucket].Add(1)
	c.time.Add(int64(latency))
	if failed {
		c.errors.Add(1)
	}
}

// Load returns the counts so far. The caller fills in Name and Write.
func (c *Counter) Load() Command {
	counts := Command{Errors: c.errors.Load(), Time: time.Duration(c.time.Load())}
	for i := range counts.Buckets {
		counts.Buckets[i] = c.buckets[i].Load()
		counts.Calls += counts.Buckets[i]
	}
	return counts
}
