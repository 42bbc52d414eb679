// These tests check that clients share the Budget without deadlock or needless locking,
// and that the ReadLimiter adapts its limit.

package budget

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

func mustAcquire(t *testing.T, account *Account, n int) {
	t.Helper()
	if err := account.Acquire(context.Background(), n); err != nil {
		t.Error(err)
	}
}

func TestClientsThatAcquireInStepsDoNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := New(64*mib, time.Minute)
		var wg sync.WaitGroup
		for seed := range uint64(200) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				account := budget.NewAccount()
				defer account.Close()
				for range 3 {
					held := 0
					for range 8 {
						// The upper bound varies from 4 KiB to 4 MiB, to mix small and large sizes.
						maxSize := 1 << (12 + random.IntN(11))
						n := 1 + random.IntN(maxSize)
						mustAcquire(t, account, n)
						held += n
						if used := budget.Stats().Used; used > 64*mib {
							t.Errorf("%d bytes are in use", used)
						}
						time.Sleep(time.Duration(random.IntN(1000)))
					}
					account.Release(held)
					account.Trim()
				}
			})
		}
		wg.Wait()
		if stats := budget.Stats(); stats.Used != 0 || stats.Waits == 0 || stats.Refusals != 0 || budget.UnderPressure() {
			t.Fatalf("at the end: %+v", stats)
		}
	})
}

func TestSmallAccountsSkipTheQueueAndLargeOnesAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := New(64*mib, time.Minute)
		largeAccount := budget.NewAccount()
		mustAcquire(t, budget.NewAccount(), 16*mib)
		mustAcquire(t, largeAccount, 40*mib)

		// This request cannot be granted, so it waits and is refused after the timeout.
		refused := make(chan error)
		start := time.Now()
		go func() { refused <- budget.NewAccount().Acquire(context.Background(), 4*mib) }()
		synctest.Wait()
		if !budget.NewAccount().TryAcquire(100<<10) || !largeAccount.Contended() {
			t.Error("a small account has to wait, or the large one is not reported as contended")
		}
		if err := <-refused; !errors.Is(err, ErrRefused) || time.Since(start) < time.Minute {
			t.Errorf("after %v: %v", time.Since(start), err)
		}

		// A request that exceeds the limit is refused without waiting.
		start = time.Now()
		err := largeAccount.Acquire(context.Background(), 30*mib)
		if !errors.Is(err, ErrRefused) || time.Since(start) > 0 {
			t.Errorf("a request over the limit, after %v: %v", time.Since(start), err)
		}
	})
}

func TestSteadyLoadTakesNoSharedLock(t *testing.T) {
	budget := New(64*mib, time.Minute)
	account := budget.NewAccount()
	mustAcquire(t, account, 100<<10)
	account.Release(100 << 10)

	// From here on, a request that needed the budget's lock would hang.
	budget.mu.Lock()
	defer budget.mu.Unlock()
	mustAcquire(t, account, 100<<10)
	account.Release(100 << 10)
	mustAcquire(t, budget.NewAccount(), Allowance)
}

func TestReadLimitRisesOnlyWithoutLargeValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := NewReadLimiter()
		var activeReads atomic.Int64
		var stop atomic.Bool
		var wg sync.WaitGroup
		// Each read takes 10 ms, as on a slow disk, so that readers always wait.
		for range 100 {
			wg.Go(func() {
				for !stop.Load() {
					limiter.Acquire(func() {})
					activeReads.Add(1)
					time.Sleep(10 * time.Millisecond)
					activeReads.Add(-1)
					limiter.Release()
				}
			})
		}

		activeReadsAfter := func(ticks int) int64 {
			for range ticks {
				limiter.Tick()
				time.Sleep(50 * time.Millisecond)
			}
			synctest.Wait()
			return activeReads.Load()
		}
		if n := activeReadsAfter(2 * maxReaders); n != maxReaders {
			t.Errorf("on a slow disk, %d reads run at once", n)
		}
		limiter.ObserveLargeValue()
		if n := activeReadsAfter(cooldownTicks / 2); n != minReaders {
			t.Errorf("after a large value, %d reads run at once", n)
		}
		stop.Store(true)
		wg.Wait()
	})
}
