package chunk

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ssdbjet/ssdbjet/binlog"
)

const (
	// spanCost is what a differing range counts towards a chunk's size beyond
	// its rows, because the sink may have rows to delete there.
	spanCost = 128
	// A chunk compares at most this many times its size.
	scanFactor = 16
)

// Builder makes one chunk from a snapshot's rows. It keeps the ranges whose
// digests differ from the sink's.
type Builder struct {
	size    int
	digests []Digest // those left; the first is the open range

	after   binlog.Key // where the chunk begins
	through binlog.Key // where the closed ranges end
	last    binlog.Key // the last row's key
	rows    []byte     // those of spans, then from open on those of the open range
	open    int
	count   int // rows in the open range
	spans   []span
	cost    int
	scanned int
	stopped bool
}

type span struct {
	after, through binlog.Key
	count, end     int // the span's rows end at rows[end]
}

// Reset begins a chunk of about size bytes, for the rows above after.
func (c *Builder) Reset(after binlog.Key, digests []Digest, size int) {
	*c = Builder{size: size, digests: digests, after: after, through: after, rows: c.rows[:0], spans: c.spans[:0], last: c.last[:0]}
}

// Add takes the snapshot's next row, and reports whether the chunk wants more.
func (c *Builder) Add(row binlog.Row) bool {
	for !c.stopped && row.Key.Compare(c.digests[0].Through) > 0 {
		c.closeRange()
	}
	if !c.stopped && len(c.rows)-c.open >= c.size {
		// No range of the sink's is this long, so it differs.
		c.keep(slices.Clone(c.last))
		c.stopped = true
	}
	if !c.stopped {
		c.rows, c.count, c.last = row.Append(c.rows), c.count+1, append(c.last[:0], row.Key...)
	}
	return !c.stopped
}

func (c *Builder) closeRange() {
	d := c.digests[0]
	rows := c.rows[c.open:]
	c.scanned += len(rows)
	if xxhash.Sum64(rows) == d.Sum {
		c.rows = c.rows[:c.open]
		c.count = 0
		c.through = d.Through
	} else {
		c.keep(d.Through)
	}
	c.digests = c.digests[1:]
	c.stopped = len(c.digests) == 0 || len(c.rows)+c.cost >= c.size || c.scanned >= scanFactor*c.size
}

// keep makes the open range, up to through, part of a span.
func (c *Builder) keep(through binlog.Key) {
	if n := len(c.spans); n == 0 || c.spans[n-1].through.Compare(c.through) != 0 {
		c.spans = append(c.spans, span{after: c.through})
	}
	s := &c.spans[len(c.spans)-1]
	s.through, s.count, s.end = through, s.count+c.count, len(c.rows)
	c.through, c.open, c.count, c.cost = through, len(c.rows), 0, c.cost+spanCost
}

// Finish ends the chunk once the scan has. It returns the key that the chunk
// reaches, the digests that are left for the next one, and the bytes of its rows.
func (c *Builder) Finish() (through binlog.Key, left []Digest, size int) {
	for !c.stopped {
		c.closeRange()
	}
	return c.through, c.digests, len(c.rows)
}
