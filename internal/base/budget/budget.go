// Package budget shares a fixed amount of memory among a node's clients.
//
// A client often needs more memory while it holds some, so clients that simply
// waited for each other could deadlock. All clients together may therefore fill
// only a part of the budget. The rest is a reserve, which goes to one waiting
// client at a time and lets it finish.
//
// Each client has an Account in the Budget, and grant.go has the rules by which
// accounts get memory. A ReadLimiter bounds the memory of reads, whose size is not
// known in advance.
package budget

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// ErrRefused is wrapped by the errors of a client that does not get its memory.
var ErrRefused = errors.New("out of memory for clients")

const (
	// smallAccount is the most that a client may hold and still go ahead of those
	// that wait for more.
	smallAccount = 512 << 10
	// writeCopies is how many times a write's bytes are in memory on its way to
	// LevelDB and the feed, apart from the request itself.
	writeCopies = 8

	// minIdle is the shortest time that IdleLimit returns.
	minIdle = 250 * time.Millisecond
)

// A Budget is the memory of all clients. Its methods may be called concurrently.
type Budget struct {
	limit       int64
	waitTimeout time.Duration
	// underPressure says that a client waits, or that smallShareFull is set.
	underPressure atomic.Bool
	// largeWriteSlot is held by the one large write that is in the engine.
	largeWriteSlot chan struct{}

	mu sync.Mutex
	// used is the number of bytes that all accounts hold.
	used int64
	// largeWriteBytes is what the present large write costs inside the engine.
	largeWriteBytes int64
	// reserveHolder is the one account that may use the reserve, or nil.
	reserveHolder *Account
	// queue has the waiting clients, the oldest first.
	queue []*waiter
	// smallShareFull says that there is no room even for small accounts.
	smallShareFull bool
	// progress counts the waiters that were served, and the large writes that ended.
	// A waiter gives up only if it stops growing.
	progress uint64
	waits    uint64
	refusals uint64
	// drops counts the clients that were dropped in quick succession, up to lastDrop.
	drops    uint64
	lastDrop time.Time
}

// Stats describe a Budget. Limit and Used are in bytes.
type Stats struct {
	Limit, Used int64
	// Waiting is the number of clients that wait now.
	Waiting int
	// Waits and Refusals count from the start. A client that was dropped for
	// holding memory idly counts as a refusal.
	Waits, Refusals uint64
}

// New returns a Budget of limit bytes. A client is refused once it has waited
// for waitTimeout without any other waiting client being served.
func New(limit int64, waitTimeout time.Duration) *Budget {
	return &Budget{limit: limit, waitTimeout: waitTimeout, largeWriteSlot: make(chan struct{}, 1)}
}

// Stats returns the present figures.
func (b *Budget) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	return Stats{
		Limit:    b.limit,
		Used:     b.used + b.largeWriteBytes,
		Waiting:  len(b.queue),
		Waits:    b.waits,
		Refusals: b.refusals,
	}
}

// Limit returns the size of the Budget in bytes.
func (b *Budget) Limit() int64 { return b.limit }

// UnderPressure reports whether clients should give back what they can do without.
// It takes no lock.
func (b *Budget) UnderPressure() bool { return b.underPressure.Load() }

// IdleLimit returns how long a client may idly hold memory that others want: a
// twentieth of the wait timeout. The time halves with each client that is dropped
// in quick succession, so that many stalled clients do not each cost the full time.
func (b *Budget) IdleLimit() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	full := b.waitTimeout / 20
	if time.Since(b.lastDrop) > full {
		b.drops = 0
	}
	return max(full>>b.drops, minIdle)
}

// CountDrop counts a client that was dropped to free its memory.
func (b *Budget) CountDrop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refusals++
	b.drops++
	b.lastDrop = time.Now()
}

// BeginWrite waits until no other large write is in the engine, and counts what
// this one costs there until EndWrite. Small writes thus queue behind one large
// write at most.
func (b *Budget) BeginWrite(ctx context.Context, bytes int) error {
	select {
	case b.largeWriteSlot <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.largeWriteBytes = writeCopies * int64(bytes)
	return nil
}

// EndWrite lets the next large write begin. Call it after a successful BeginWrite.
func (b *Budget) EndWrite() {
	b.mu.Lock()
	b.largeWriteBytes = 0
	b.progress++
	b.grantWaiters()
	b.mu.Unlock()
	<-b.largeWriteSlot
}
