package command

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

// Stats are the counters of the client port since the start.
type Stats struct {
	Connections int64  // open now
	Accepted    uint64 // connections served
	Refused     uint64 // connections refused, by the deny list or the limit
	Slow        uint64 // commands that reached the slow log
	Memory      budget.Stats
	// Commands holds those that have been called, by name. Names that are no
	// command count as "unknown".
	Commands []CommandStats
}

// CommandStats count one command, over both protocols. A write's latency runs
// until it is acknowledged, and is shared by the writes pipelined with it.
type CommandStats struct {
	Name          string
	Write         bool
	Calls, Errors uint64
	Time          time.Duration // the sum of all latencies
	// Buckets[i] counts the calls above LatencyBounds[i-1] and up to
	// LatencyBounds[i]. The last counts those above every bound.
	Buckets [len(LatencyBounds) + 1]uint64
}

// Calls returns the number of commands run.
func (s Stats) Calls() (n uint64) {
	for _, c := range s.Commands {
		n += c.Calls
	}
	return n
}

type counter struct {
	errors  atomic.Uint64
	time    atomic.Int64
	buckets [len(LatencyBounds) + 1]atomic.Uint64
}

func (c *counter) add(took time.Duration, failed bool) {
	i := 0
	for i < len(LatencyBounds) && took > LatencyBounds[i] {
		i++
	}
	c.buckets[i].Add(1)
	c.time.Add(int64(took))
	if failed {
		c.errors.Add(1)
	}
}

// Stats returns the counters.
func (e *Executor) Stats() Stats {
	stats := Stats{Connections: e.open.Load(), Accepted: e.accepted.Load(), Refused: e.refused.Load(), Slow: e.slow.total.Load()}
	stats.Memory = e.opts.Memory.Stats()
	for i, cmd := range e.table.commands {
		c := &e.counters[i]
		s := CommandStats{Name: cmd.name, Write: cmd.writes(), Errors: c.errors.Load(), Time: time.Duration(c.time.Load())}
		for b := range s.Buckets {
			s.Buckets[b] = c.buckets[b].Load()
			s.Calls += s.Buckets[b]
		}
		if s.Calls > 0 {
			stats.Commands = append(stats.Commands, s)
		}
	}
	return stats
}

// CountRefusal counts a connection that was not served.
func (e *Executor) CountRefusal() { e.refused.Add(1) }
