package datacmd

import (
	"math/rand/v2"
	"strconv"
	"sync"
)

// Cursors maps the cursors of SCAN, HSCAN and ZSCAN to positions in the store. A
// position is a name, but Redis clients require a cursor to be a number, so the
// node has to remember what each number means. It forgets the oldest ones, to
// bound its memory.
//
// All connections must share one Cursors, because a client with a pool may ask for
// the next page on any of them. The zero value is ready for use, and its methods
// may be called concurrently.
type Cursors struct {
	mu sync.Mutex
	// unused has the cursors that no client has sent back yet.
	unused cursorCache
	// used has the others, which are needed only if a client retries a page. They
	// are kept apart so that a fast scan with many pages does not evict the cursor
	// of a slow one.
	used cursorCache
}

const (
	// cursorGenerationBytes is the memory of one generation of a cursorCache. It
	// holds over 20,000 cursors with names of common length.
	cursorGenerationBytes = 4 << 20
	// cursorOverhead is the memory of a cursor in addition to its strings.
	cursorOverhead = 100
	// maxCursor keeps cursors exact in clients that hold numbers as a float64.
	maxCursor = 1<<53 - 1
)

// A scanPosition is where the next page of a scan begins.
type scanPosition struct {
	// scanID identifies the command and its key. The cursor is valid for no other scan.
	scanID string
	// typeIndex is the index in allTypes that SCAN has reached.
	typeIndex int
	// after is the last name that the scan has looked at.
	after string
}

func (p scanPosition) size() int { return cursorOverhead + len(p.scanID) + len(p.after) }

// parseCursor parses a cursor, and reports whether arg is one.
func parseCursor(arg []byte) (uint64, bool) {
	cursor, err := strconv.ParseUint(string(arg), 10, 64)
	return cursor, err == nil
}

// save returns a new cursor for position. Cursors are random, so that one from
// another node or from before a restart is not mistaken for a valid one.
func (c *Cursors) save(position scanPosition) uint64 {
	cursor := 1 + rand.Uint64N(maxCursor)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unused.put(cursor, position)
	return cursor
}

// load returns the position of a cursor, and whether it is still known.
func (c *Cursors) load(cursor uint64) (scanPosition, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	position, found := c.unused.take(cursor)
	if !found {
		position, found = c.used.take(cursor)
	}
	if found {
		c.used.put(cursor, position)
	}
	return position, found
}

// A cursorCache has two generations of cursors. When the newer one is full, the
// older one is dropped and the newer one takes its place.
type cursorCache struct {
	newer, older map[uint64]scanPosition
	newerBytes   int
}

func (c *cursorCache) put(cursor uint64, position scanPosition) {
	if c.newer == nil || c.newerBytes >= cursorGenerationBytes {
		*c = cursorCache{newer: map[uint64]scanPosition{}, older: c.newer}
	}
	c.newerBytes += position.size()
	c.newer[cursor] = position
}

// take removes a cursor, and returns its position and whether it was there.
func (c *cursorCache) take(cursor uint64) (scanPosition, bool) {
	if position, found := c.newer[cursor]; found {
		delete(c.newer, cursor)
		c.newerBytes -= position.size()
		return position, true
	}
	position, found := c.older[cursor]
	delete(c.older, cursor)
	return position, found
}
