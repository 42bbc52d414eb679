package command

import (
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/datacmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/servercmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/stats"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// An Executor is the part of the dispatcher that all connections share. Its methods
// may be called concurrently.
type Executor struct {
	store  *engine.Engine
	node   Node
	opts   Options
	table  *table
	server *servercmd.Server

	cursors     datacmd.Cursors
	readLimiter *budget.ReadLimiter

	started time.Time
	// ticks counts the calls of Tick. It is a coarse clock that is cheap enough to
	// read for every row.
	ticks atomic.Int64

	counters          []stats.Counter // It is indexed by namedCommand.id.
	slowLog           *stats.SlowLog
	open              atomic.Int64
	accepted, refused atomic.Uint64
}

// Options are the settings of an Executor. server.Options describes them.
type Options struct {
	Passwords   []string
	Allow, Deny []string
	ReadOnly    bool
	SlowLog     time.Duration
	Logger      *slog.Logger
	// Memory is the budget that all Sessions share.
	Memory *budget.Budget
}

// NewExecutor returns an Executor that runs commands on store.
func NewExecutor(store *engine.Engine, node Node, opts Options) (*Executor, error) {
	table := newTable()
	e := &Executor{
		store:       store,
		node:        node,
		opts:        opts,
		table:       table,
		readLimiter: budget.NewReadLimiter(),
		started:     time.Now(),
		counters:    make([]stats.Counter, len(table.commands)),
		slowLog:     stats.NewSlowLog(opts.Logger),
	}

	server, err := servercmd.NewServer(servercmd.Config{
		Store:        store,
		Node:         node,
		Passwords:    opts.Passwords,
		Allow:        opts.Allow,
		Deny:         opts.Deny,
		Stats:        e.Stats,
		SlowLog:      e.slowLog,
		CommandNames: table.names(),
	})
	if err != nil {
		return nil, err
	}
	e.server = server
	return e, nil
}

// Tick advances the Executor's coarse clock. One goroutine must call it, about 20
// times a second.
func (e *Executor) Tick() {
	e.ticks.Add(1)
	e.readLimiter.Tick()
}

// fullTickSince reports whether at least one whole interval between two calls of
// Tick has passed since ticks had the value start.
func (e *Executor) fullTickSince(start int64) bool { return e.ticks.Load()-start > 1 }

// now is the clock for latencies.
func (e *Executor) now() time.Duration { return time.Since(e.started) }

// AllowsAddr reports whether the allow and deny lists let addr connect.
func (e *Executor) AllowsAddr(addr netip.Addr) bool { return e.server.AllowsAddr(addr) }

// CountRefusal counts a connection that was not served.
func (e *Executor) CountRefusal() { e.refused.Add(1) }

// Stats returns the current counters.
func (e *Executor) Stats() stats.Snapshot {
	snapshot := stats.Snapshot{
		Connections: e.open.Load(),
		Accepted:    e.accepted.Load(),
		Refused:     e.refused.Load(),
		Slow:        e.slowLog.Total(),
		Memory:      e.opts.Memory.Stats(),
	}
	for _, command := range e.table.commands {
		counts := e.counters[command.id].Load()
		if counts.Calls == 0 {
			continue
		}
		counts.Name = command.name
		counts.Write = command.writes()
		snapshot.Commands = append(snapshot.Commands, counts)
	}
	return snapshot
}
