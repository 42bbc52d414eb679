package budget

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// This file decides which account gets memory, and queues those that must wait.

// waiter is a request for memory that waits in the queue.
type waiter struct {
	account *Account
	bytes   int64
	granted chan struct{}
}

// largeShare is how far accounts of any size may fill the budget.
func (b *Budget) largeShare() int64 { return b.limit / 4 }

// smallShare is how far small accounts may fill it. The rest is the reserve.
func (b *Budget) smallShare() int64 { return b.limit / 8 * 3 }

// shared returns what the accounts hold, apart from the holder of the reserve.
func (b *Budget) shared() int64 {
	if b.reserveHolder == nil {
		return b.used
	}
	return b.used - b.reserveHolder.Held()
}

// grant gives n bytes to a if the rules allow it. isFirst says that no client has
// waited longer. The caller holds the lock.
func (b *Budget) grant(a *Account, n int64, isFirst bool) bool {
	isSmall := a.Held()+n <= smallAccount
	fits := b.used+b.largeWriteBytes+n <= b.limit
	switch {
	case a == b.reserveHolder:
		// The holder of the reserve may use all that is left, and never queues for it.
		if !fits {
			return false
		}
	case isSmall && b.shared()+n <= b.smallShare() && b.used+n <= b.limit:
		// A small account goes ahead of the queue, and of a large write.
	case !isFirst || !fits:
		return false
	case b.shared()+n <= b.largeShare():
		// The request fits in the part that all accounts share.
	case b.reserveHolder == nil:
		b.reserveHolder = a
	default:
		return false
	}
	b.used += n
	a.held.Add(n)
	return true
}

// grantWaiters wakes the waiters that can be served now. The caller holds the lock.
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

// acquire waits until a has n more bytes. It gives up when ctx ends, or when no
// waiter at all has been served for the wait timeout.
func (b *Budget) acquire(ctx context.Context, a *Account, n int64) error {
	b.mu.Lock()
	if need := a.Held() + n; need > b.limit {
		b.refusals++
		b.mu.Unlock()
		return fmt.Errorf("%w: this needs %d MiB, and --client-memory is %d MiB; split it, or raise that",
			ErrRefused, need>>20+1, b.limit>>20)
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

// progressedSince reports whether b.progress has changed from *seen, or a large
// write is under way and will change it. It stores the present count in *seen.
func (b *Budget) progressedSince(seen *uint64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	moved := b.progress != *seen || b.largeWriteBytes > 0
	*seen = b.progress
	return moved
}

// leaveQueue takes w out of the queue and returns why. If w has been served in the
// meantime, it returns nil.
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
