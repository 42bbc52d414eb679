package budget

import (
	"sync"
	"sync/atomic"
)

const (
	minReaders = 4
	maxReaders = 64
	// cooldownTicks is how long the gate stays narrow after a large value.
	cooldownTicks = 100
	// idleTicks is how long no read must wait before the gate narrows by one.
	idleTicks = 10
)

// A ReadLimiter bounds the reads that are inside the store at once. The size of a
// value is known only once it is in memory, so no Account can pay for it
// before. A reader leaves the Gate whenever it waits for anything but the store.
//
// The Gate is narrow while large values are about. Otherwise it widens as long
// as reads have to wait, so that a slow disk still gets many requests at once.
type ReadLimiter struct {
	// free is the number of places left. Below zero, it counts the readers that
	// wait, and the places that are still to be taken away.
	free                  atomic.Int64
	waited, sawLargeValue atomic.Bool

	mu         sync.Mutex
	queue      []chan struct{}
	newestNext bool
	unclaimed  int // places left for readers that have yet to queue; negative while places are owed

	limit, cooldown, idle int // these belong to Tick
}

// NewReadLimiter returns a narrow Gate.
func NewReadLimiter() *ReadLimiter {
	l := &ReadLimiter{limit: minReaders}
	l.free.Store(minReaders)
	return l
}

// Acquire takes a place. If it has to wait for one, it calls beforeWait first.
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

// Release gives a place back.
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
	// The oldest and the newest take turns. So none starves, and a small read need
	// not wait for all of a burst of large ones that came before it.
	l.newestNext = !l.newestNext
	if last := len(l.queue) - 1; l.newestNext {
		close(l.queue[last])
		l.queue = l.queue[:last]
	} else {
		close(l.queue[0])
		l.queue = l.queue[1:]
	}
}

// Contended reports whether a long read should leave, to give others a turn.
func (l *ReadLimiter) Contended() bool { return l.free.Load() < 0 }

// ObserveLargeValue says that a large value has been read or written.
func (l *ReadLimiter) ObserveLargeValue() { l.sawLargeValue.Store(true) }

// Tick adjusts the width. One goroutine calls it, about 20 times a second.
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

// removeSlot takes one place away, now or when a reader next leaves.
func (l *ReadLimiter) removeSlot() {
	l.limit--
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.free.Add(-1) < 0 {
		l.unclaimed--
	}
}
