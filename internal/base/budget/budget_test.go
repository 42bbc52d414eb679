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

func take(t *testing.T, a *Account, n int) {
	t.Helper()
	if err := a.Acquire(context.Background(), n); err != nil {
		t.Error(err)
	}
}

func TestClientsThatHoldPartsAllFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(64*mib, time.Minute)
		var wg sync.WaitGroup
		for seed := range uint64(200) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				a := b.NewAccount()
				defer a.Close()
				for range 3 {
					held := 0
					for range 8 {
						n := 1 + random.IntN(1<<(12+random.IntN(11)))
						take(t, a, n)
						held += n
						if used := b.Stats().Used; used > 64*mib {
							t.Errorf("%d bytes are in use", used)
						}
						time.Sleep(time.Duration(random.IntN(1000)))
					}
					a.Release(held)
					a.Trim()
				}
			})
		}
		wg.Wait()
		if s := b.Stats(); s.Used != 0 || s.Waits == 0 || s.Refusals != 0 || b.UnderPressure() {
			t.Fatalf("at the end: %+v", s)
		}
	})
}

func TestSmallAccountsGoAheadAndRefusalComesLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(64*mib, time.Minute)
		hog := b.NewAccount()
		take(t, b.NewAccount(), 16*mib)
		take(t, hog, 40*mib)
		refused := make(chan error)
		began := time.Now()
		go func() { refused <- b.NewAccount().Acquire(context.Background(), 4*mib) }()
		synctest.Wait()
		if !b.NewAccount().TryAcquire(100<<10) || !hog.Contended() {
			t.Error("a small account has to wait, or the large one is not asked to give way")
		}
		if err := <-refused; !errors.Is(err, ErrRefused) || time.Since(began) < time.Minute {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
		began = time.Now()
		if err := hog.Acquire(context.Background(), 30*mib); !errors.Is(err, ErrRefused) || time.Since(began) > 0 {
			t.Errorf("what can never fit, after %v: %v", time.Since(began), err)
		}
	})
}

func TestSteadyLoadTakesNoSharedLock(t *testing.T) {
	b := New(64*mib, time.Minute)
	a := b.NewAccount()
	take(t, a, 100<<10)
	a.Release(100 << 10)
	b.mu.Lock() // A request that needed this lock would now hang.
	defer b.mu.Unlock()
	take(t, a, 100<<10)
	a.Release(100 << 10)
	take(t, b.NewAccount(), Allowance)
}

func TestReadLimitRisesOnlyWithoutLargeValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewReadLimiter()
		var inside atomic.Int64
		var stop atomic.Bool
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				for !stop.Load() {
					l.Acquire(func() {})
					inside.Add(1)
					time.Sleep(10 * time.Millisecond)
					inside.Add(-1)
					l.Release()
				}
			})
		}
		run := func(ticks int) int64 {
			for range ticks {
				l.Tick()
				time.Sleep(50 * time.Millisecond)
			}
			synctest.Wait()
			return inside.Load()
		}
		if n := run(2 * maxReaders); n != maxReaders {
			t.Errorf("on a slow disk, %d reads run at once", n)
		}
		l.ObserveLargeValue()
		if n := run(cooldownTicks / 2); n != minReaders {
			t.Errorf("after a large value, %d reads run at once", n)
		}
		stop.Store(true)
		wg.Wait()
	})
}
