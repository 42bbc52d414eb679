// Package budget shares a fixed amount of memory among a node's clients.
//
// A client often needs more memory while it holds some, so clients that simply
// waited for each other could deadlock. All clients together may therefore fill
// only a part of the budget. The rest is a reserve, which goes to one waiting
// client at a time and lets it finish.
package budget

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

	// minIdle is the least of IdleLimit.
	minIdle = 250 * time.Millisecond
)

// A Budget is the memory of all clients. Its methods may be called concurrently.
type Budget struct {
	limit         int64
	waitTimeout   time.Duration
	underPressure atomic.Bool
	// largeWriteSlot is held by the one large write that is in the engine.
	largeWriteSlot chan struct{}

	mu              sync.Mutex
	used            int64    // by all accounts
	largeWriteBytes int64    // by the large write
	reserveHolder   *Account // the one that may use the reserve
	queue           []*waiter
	smallShareFull  bool   // even small accounts lack room
	progress        uint64 // counts the waits that ended well, and the large writes
	waits           uint64
	refusals        uint64
	drops           uint64 // in the present run of them
	lastDrop        time.Time
}

type waiter struct {
	account *Account
	bytes   int64
	granted chan struct{}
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
// for patience without any other waiting client being served.
func New(limit int64, waitTimeout time.Duration) *Budget {
	return &Budget{limit: limit, waitTimeout: waitTimeout, largeWriteSlot: make(chan struct{}, 1)}
}

// Stats returns the present figures.
func (b *Budget) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	return Stats{Limit: b.limit, Used: b.used + b.largeWriteBytes, Waiting: len(b.queue), Waits: b.waits, Refusals: b.refusals}
}

// Limit returns the size of the Budget in bytes.
func (b *Budget) Limit() int64 { return b.limit }

// UnderPressure reports whether clients should give back what they can do without.
// It takes no lock.
func (b *Budget) UnderPressure() bool { return b.underPressure.Load() }

// IdleLimit returns how long a client may idly hold memory that others want: a
// twentieth of the patience. It halves with each client in a run of drops, so
// that a crowd of stalled clients does not cost the full time for each.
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

// EndWrite follows a successful BeginWrite.
func (b *Budget) EndWrite() {
	b.mu.Lock()
	b.largeWriteBytes = 0
	b.progress++
	b.grantWaiters()
	b.mu.Unlock()
	<-b.largeWriteSlot
}

// largeShare is how far accounts of any size may fill the budget.
func (b *Budget) largeShare() int64 { return b.limit / 4 }

// smallShare is how far small accounts may fill it. The rest is the reserve.
func (b *Budget) smallShare() int64 { return b.limit / 8 * 3 }

// shared returns what the accounts hold, apart from the favored one.
func (b *Budget) shared() int64 {
	if b.reserveHolder == nil {
		return b.used
	}
	return b.used - b.reserveHolder.Held()
}

// grant gives n bytes to a if the rules allow it. first says that no client has
// waited longer. The lock is held.
func (b *Budget) grant(a *Account, n int64, first bool) bool {
	small := a.Held()+n <= smallAccount
	fits := b.used+b.largeWriteBytes+n <= b.limit
	switch {
	case a == b.reserveHolder:
		if !fits {
			return false
		}
	case small && b.shared()+n <= b.smallShare() && b.used+n <= b.limit:
	case !first || !fits:
		return false
	case b.shared()+n <= b.largeShare():
	case b.reserveHolder == nil:
		b.reserveHolder = a
	default:
		return false
	}
	b.used += n
	a.held.Add(n)
	return true
}

// grantWaiters wakes the waiters that can be served now. The lock is held.
func (b *Budget) grantWaiters() {
	first := true
	b.smallShareFull = false
	b.queue = slices.DeleteFunc(b.queue, func(w *waiter) bool {
		if b.grant(w.account, w.bytes, first) {
			b.progress++
			close(w.granted)
			return true
		}
		first = false
		b.smallShareFull = b.smallShareFull || w.account.Held()+w.bytes <= smallAccount
		return false
	})
	b.smallShareFull = b.smallShareFull || b.shared() > b.smallShare()
	b.underPressure.Store(b.smallShareFull || len(b.queue) > 0)
}

func (b *Budget) tryAcquire(a *Account, n int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.grant(a, n, len(b.queue) == 0)
}

func (b *Budget) acquire(ctx context.Context, a *Account, n int64) error {
	b.mu.Lock()
	if need := a.Held() + n; need > b.limit {
		b.refusals++
		b.mu.Unlock()
		return fmt.Errorf("%w: this needs %d MiB, and --client-memory is %d MiB; split it, or raise that", ErrRefused, need>>20+1, b.limit>>20)
	}
	if b.grant(a, n, len(b.queue) == 0) {
		b.mu.Unlock()
		return nil
	}
	w := &waiter{account: a, bytes: n, granted: make(chan struct{})}
	b.queue = append(b.queue, w)
	b.waits++
	b.grantWaiters()
	seen := b.progress
	waitTimeout := b.waitTimeout
	if a == b.reserveHolder {
		// The others may all be waiting for this one, so it has to give up first.
		waitTimeout /= 4
	}
	b.mu.Unlock()

	a.waiting.Add(1)
	defer a.waiting.Add(-1)
	for {
		select {
		case <-w.granted:
			return nil
		case <-ctx.Done():
			return b.leaveQueue(w, ctx.Err())
		case <-time.After(waitTimeout):
		}
		if !b.progressedSince(&seen) {
			return b.leaveQueue(w, fmt.Errorf("%w: others hold it; try again, or raise --client-memory", ErrRefused))
		}
	}
}

// progressedSince reports whether the queue has moved since seen, which it updates.
func (b *Budget) progressedSince(seen *uint64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	moved := b.progress != *seen || b.largeWriteBytes > 0
	*seen = b.progress
	return moved
}

// leaveQueue returns why, or nil if w has been served meanwhile.
func (b *Budget) leaveQueue(w *waiter, why error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.Index(b.queue, w)
	if i < 0 {
		return nil
	}
	b.queue = slices.Delete(b.queue, i, i+1)
	if errors.Is(why, ErrRefused) {
		b.refusals++
	}
	b.grantWaiters()
	return why
}

// adjust adds n bytes to what a holds, whatever the rules say. A negative n
// gives memory back.
func (b *Budget) adjust(a *Account, n int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used += n
	a.held.Add(n)
	if b.reserveHolder != nil && !b.needsReserve(b.reserveHolder) {
		b.reserveHolder = nil
	}
	b.grantWaiters()
}

// needsReserve reports whether what a holds goes beyond the shares.
func (b *Budget) needsReserve(a *Account) bool {
	if held := a.Held(); held <= smallAccount {
		return held > 0 && b.used > b.smallShare()
	}
	return b.used > b.largeShare()
}
