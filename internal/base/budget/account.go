package budget

import (
	"context"
	"sync"
	"sync/atomic"
)

const (
	// Allowance is the memory that each client has outside the budget, so that a
	// small request never waits.
	Allowance = 16 << 10
	// keptCredit is the most unused memory that an account keeps for its next request.
	keptCredit = smallAccount / 2
)

// An Account is one client's part of a Budget. It keeps some credit between
// requests, so that a client with a steady load does not touch the Budget's
// lock. Its methods may be called concurrently. A nil Account has no limit.
type Account struct {
	budget *Budget
	// held is the memory that the account has from the Budget. It changes only under
	// the Budget's lock.
	held atomic.Int64
	// waiting counts the calls of Acquire that are waiting now.
	waiting atomic.Int32

	mu sync.Mutex
	// credit is the memory that the client may use without asking the Budget. It is
	// Allowance plus held, minus the bytes in use.
	credit int64
}

// NewAccount returns the Account of a new client.
func (b *Budget) NewAccount() *Account { return &Account{budget: b, credit: Allowance} }

// Close gives back all that the Account holds.
func (a *Account) Close() {
	if held := a.Held(); held > 0 {
		a.budget.adjust(a, -held)
	}
}

// Held returns the bytes that the Account has from the Budget.
func (a *Account) Held() int64 { return a.held.Load() }

// Waiting reports whether a call of Acquire is waiting.
func (a *Account) Waiting() bool { return a.waiting.Load() > 0 }

// Acquire waits for n bytes. It fails with ErrRefused, or with the error of ctx.
func (a *Account) Acquire(ctx context.Context, n int) error {
	spent, missing := a.spend(n)
	if missing == 0 {
		return nil
	}
	err := a.budget.acquire(ctx, a, missing)
	if err != nil {
		a.Release(spent)
	}
	return err
}

// TryAcquire takes n bytes if that needs no waiting.
func (a *Account) TryAcquire(n int) bool {
	spent, missing := a.spend(n)
	if missing == 0 || a.budget.tryAcquire(a, missing) {
		return true
	}
	a.Release(spent)
	return false
}

// ForceAcquire counts n bytes that are in use already, even beyond the limit.
func (a *Account) ForceAcquire(n int) {
	_, missing := a.spend(n)
	if missing > 0 {
		a.budget.adjust(a, missing)
	}
}

// spend takes as much of n as it can from the credit.
func (a *Account) spend(n int) (spent int, missing int64) {
	if a == nil {
		return n, 0
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	covered := min(a.credit, int64(n))
	a.credit -= covered
	return int(covered), int64(n) - covered
}

// Release returns n bytes that are no longer in use.
func (a *Account) Release(n int) {
	if a == nil || n == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.credit += int64(n)
	if a.credit > keptCredit {
		a.returnCredit()
	}
}

// Trim gives the unused credit back to the Budget.
func (a *Account) Trim() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.returnCredit()
}

func (a *Account) returnCredit() {
	if unused := min(a.credit, a.Held()); unused > 0 {
		a.credit -= unused
		a.budget.adjust(a, -unused)
	}
}

// Contended reports whether other clients are waiting for memory that this Account
// holds. A small account counts only if the share for small accounts is full too.
func (a *Account) Contended() bool {
	b := a.budget
	if !b.UnderPressure() || a.Held() == 0 {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.smallShareFull || a == b.reserveHolder || a.Held() > smallAccount
}
