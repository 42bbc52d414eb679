package command

import (
	"math/rand/v2"
	"sync"
)

// cursorGeneration is the memory, in bytes, for the cursors that are certain to
// be kept: over 20,000 with keys of common length.
const cursorGeneration = 4 << 20

// A place is where a SCAN, HSCAN or ZSCAN goes on.
type place struct {
	scan  string // the command and its key: a cursor is good for no other
	space int    // SCAN's index into its order of types
	after string
}

// cursors gives places the numbers that Redis clients insist on. All
// connections share them, since a client's pool may use any for the next page.
// A used cursor is kept apart, for retries, so that a quick scan of many pages
// does not push out the place of a slow one.
type cursors struct {
	mu         sync.Mutex
	open, used recent
}

// recent forgets its older half when the newer one is full.
type recent struct {
	newer, older map[uint64]place
	size         int // of newer
}

func (p place) size() int { return 100 + len(p.scan) + len(p.after) }

func (r *recent) put(id uint64, p place) {
	if r.newer == nil || r.size >= cursorGeneration {
		*r = recent{newer: map[uint64]place{}, older: r.newer}
	}
	r.size += p.size()
	r.newer[id] = p
}

func (r *recent) take(id uint64) (place, bool) {
	p, ok := r.newer[id]
	if ok {
		delete(r.newer, id)
		r.size -= p.size()
	} else if p, ok = r.older[id]; ok {
		delete(r.older, id)
	}
	return p, ok
}

// save returns a cursor that is random, so that none from another node or an
// earlier run is mistaken for it, and that a float64 holds exactly.
func (c *cursors) save(p place) uint64 {
	id := 1 + rand.Uint64N(1<<53-1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open.put(id, p)
	return id
}

func (c *cursors) load(id uint64) (place, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, ok := c.open.take(id)
	if !ok {
		p, ok = c.used.take(id)
	}
	if ok {
		c.used.put(id, p)
	}
	return p, ok
}
