package budget

import (
	"sync"
	"sync/atomic"
)

const (
	minReaders = 4
	maxReaders = 64
	// cooldownTicks is how long the limit stays at minReaders after a large value.
	cooldownTicks = 100
	// idleTicks is how long no read must have waited before the limit starts to fall.
	idleTicks = 10
)

// A ReadLimiter is a semaphore that bounds the reads that are inside the store at
// once. The size of a value is known only once it is in memory, so an Account cannot
// be charged for it in advance. A reader releases its slot whenever it waits for
// anything other than the store.
//
// The limit is low while large values are being read or written. Otherwise it rises
// as long as reads have to wait, so that a slow disk still gets many requests at once.
type ReadLimiter struct {
	// free is the number of free slots. Below zero, it counts the readers that wait,
	// and the slots that are to be removed as soon as they are released.
	free atomic.Int64
	// waited and sawLargeValue record what has happened since the last Tick.
	waited        atomic.Bool
	sawLargeValue atomic.Bool

	mu         sync.Mutex
	queue      []chan struct{}
	newestNext bool
	// unclaimed counts the slots that were released for readers that have not yet
	// reached the queue. Below zero, it counts the slots that are still to be removed.
	unclaimed int

	// Only Tick uses these fields.
	limit    int
	cooldown int
	idle     int
}

// NewReadLimiter returns a ReadLimiter with the lowest limit.
func NewReadLimiter() *ReadLimiter {
	l := &ReadLimiter{limit: minReaders}
	l.free.Store(minReaders)
	return l
}

// Acquire takes a slot. If it has to wait for one, it calls beforeWait first.
// Otherwise it takes no lock.
func (l *ReadLimiter) Acquire(beforeWait func()) {
	if l.free.Add(-1) >= 0 {
		return
	}
	l.mu.Lock()
	if l.unclaimed > 0 {
		l.unclaimed--
		l.mu.Unlock()
		return
	}
	turn := make(chan struct{})
	l.queue = append(l.queue, turn)
	l.mu.Unlock()
	l.waited.Store(true)
	beforeWait()
	<-turn
}

// Release gives a slot back.
func (l *ReadLimiter) Release() {
	if l.free.Add(1) > 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unclaimed < 0 || len(l.queue) == 0 {
		l.unclaimed++
		return
	}
	// The slot goes to the oldest and to the newest waiter in turn. So no waiter
	// starves, and a small read need not wait for a whole burst of large ones that
	// came before it.
	l.newestNext = !l.newestNext
	if l.newestNext {
		last := len(l.queue) - 1
		close(l.queue[last])
		l.queue = l.queue[:last]
	} else {
		close(l.queue[0])
		l.queue = l.queue[1:]
	}
}

// Contended reports whether readers are waiting. A long read should then release its
// slot and acquire it again.
func (l *ReadLimiter) Contended() bool { return l.free.Load() < 0 }

// ObserveLargeValue says that a large value has been read or written.
func (l *ReadLimiter) ObserveLargeValue() { l.sawLargeValue.Store(true) }

// Tick adjusts the limit. One goroutine calls it, about 20 times a second.
func (l *ReadLimiter) Tick() {
	waited := l.waited.Swap(false)
	switch {
	case l.sawLargeValue.Swap(false):
		l.cooldown = cooldownTicks
		for l.limit > minReaders {
			l.removeSlot()
		}
	case l.cooldown > 0:
		l.cooldown--
	case waited:
		l.idle = 0
		if l.limit < maxReaders {
			l.limit++
			l.Release()
		}
	case l.idle < idleTicks:
		l.idle++
	case l.limit > minReaders:
		l.removeSlot()
	}
}

// removeSlot lowers the limit by one. If no slot is free, the next one that is
// released is removed.
func (l *ReadLimiter) removeSlot() {
	l.limit--
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.free.Add(-1) < 0 {
		l.unclaimed--
	}
}
