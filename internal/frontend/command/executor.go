// Package command holds the one table of commands that serves both client
// protocols, and runs a connection's requests against the engine.
//
// A name can have two forms in the table: SSDB's, and Redis's for RESP. They
// share a handler wherever only the shape of the reply differs.
package command

import (
	"crypto/sha256"
	"crypto/subtle"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// The limits of one request. A transaction as a whole has the last two as well.
const (
	MaxValue   = 32 << 20
	MaxArgs    = 1 << 20
	MaxRequest = 128 << 20
)

// Options are the settings that server.Options describes.
type Options struct {
	Passwords   []string
	Allow, Deny []string
	ReadOnly    bool
	SlowLog     time.Duration
	Logger      *slog.Logger
	// Memory is what all Sessions share.
	Memory *budget.Budget
}

// An Executor is what all connections share.
type Executor struct {
	store   *engine.Engine
	node    Node
	opts    Options
	table   *table
	started time.Time
	gate    *budget.ReadLimiter
	ticks   atomic.Int64 // a clock that is cheap enough for every row

	passwords [][sha256.Size]byte
	filter    *ipFilter
	cursors   cursors
	leader    leaderCache

	keyRange    atomic.Pointer[keyRange]
	setKeyRange sync.Mutex

	counters          []counter // by command.id
	open              atomic.Int64
	accepted, refused atomic.Uint64
	slow              slowLog
}

// NewExecutor returns an Executor of commands on store.
func NewExecutor(store *engine.Engine, node Node, opts Options) (*Executor, error) {
	filter, err := newIPFilter(opts.Allow, opts.Deny)
	if err != nil {
		return nil, err
	}
	e := &Executor{store: store, node: node, opts: opts, table: newTable(), started: time.Now(), filter: filter}
	e.gate = budget.NewReadLimiter()
	e.counters = make([]counter, len(e.table.commands))
	e.slow.lines = rate.NewLimiter(10, 100)
	for _, password := range opts.Passwords {
		if password != "" {
			e.passwords = append(e.passwords, sha256.Sum256([]byte(password)))
		}
	}
	return e, e.loadKeyRange()
}

// Tick is called by one goroutine, about 20 times a second.
func (e *Executor) Tick() {
	e.ticks.Add(1)
	e.gate.Tick()
}

// Admits reports whether the allow and deny lists let addr connect.
func (e *Executor) Admits(addr netip.Addr) bool { return e.filter.admits(addr) }

// knows compares digests, so that the time tells nothing, not even a length.
func (e *Executor) knows(password []byte) bool {
	sum := sha256.Sum256(password)
	found := 0
	for _, known := range e.passwords {
		found |= subtle.ConstantTimeCompare(sum[:], known[:])
	}
	return found == 1
}
