package budget

import (
	"sync"
	"sync/atomic"
)

const (
	minReaders = 4
	maxReaders = 64
	// calmTicks is how long the gate stays narrow after a large value.
	calmTicks = 100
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
	free          atomic.Int64
	waited, large atomic.Bool

	mu         sync.Mutex
	queue      []chan struct{}
	newestNext bool
	wakeups    int // places left for readers that have yet to queue; negative while places are owed

	width, calm, idle int // these belong to Tick
}

// NewReadLimiter returns a narrow Gate.
func NewReadLimiter() *ReadLimiter {
	g := &ReadLimiter{width: minReaders}
	g.free.Store(minReaders)
	return g
}

// Acquire takes a place. If it has to wait for one, it calls beforeWait first.
// Otherwise it takes no lock.
func (g *ReadLimiter) Acquire(beforeWait func()) {
	if g.free.Add(-1) >= 0 {
		return
	}
	g.mu.Lock()
	if g.wakeups > 0 {
		g.wakeups--
		g.mu.Unlock()
		return
	}
	turn := make(chan struct{})
	g.queue = append(g.queue, turn)
	g.mu.Unlock()
	g.waited.Store(true)
	beforeWait()
	<-turn
}

// Release gives a place back.
func (g *ReadLimiter) Release() {
	if g.free.Add(1) > 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.wakeups < 0 || len(g.queue) == 0 {
		g.wakeups++
		return
	}
	// The oldest and the newest take turns. So none starves, and a small read need
	// not wait for all of a burst of large ones that came before it.
	g.newestNext = !g.newestNext
	if last := len(g.queue) - 1; g.newestNext {
		close(g.queue[last])
		g.queue = g.queue[:last]
	} else {
		close(g.queue[0])
		g.queue = g.queue[1:]
	}
}

// Contended reports whether a long read should leave, to give others a turn.
func (g *ReadLimiter) Contended() bool { return g.free.Load() < 0 }

// ObserveLargeValue says that a large value has been read or written.
func (g *ReadLimiter) ObserveLargeValue() { g.large.Store(true) }

// Tick adjusts the width. One goroutine calls it, about 20 times a second.
func (g *ReadLimiter) Tick() {
	waited := g.waited.Swap(false)
	switch {
	case g.large.Swap(false):
		g.calm = calmTicks
		for g.width > minReaders {
			g.narrow()
		}
	case g.calm > 0:
		g.calm--
	case waited:
		g.idle = 0
		if g.width < maxReaders {
			g.width++
			g.Release()
		}
	case g.idle < idleTicks:
		g.idle++
	case g.width > minReaders:
		g.narrow()
	}
}

// narrow takes one place away, now or when a reader next leaves.
func (g *ReadLimiter) narrow() {
	g.width--
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.free.Add(-1) < 0 {
		g.wakeups--
	}
}
