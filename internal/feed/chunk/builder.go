package chunk

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ssdbjet/ssdbjet/binlog"
)

const (
	// differingRangeCost is how many bytes a differing range adds to a chunk's size
	// in addition to its rows. Even a range without rows is work for the sink, which
	// may have rows to delete there.
	differingRangeCost = 128
	// maxScanFactor limits the rows that are compared for one chunk to this many
	// times the chunk's size. It ends a chunk where few or no ranges differ.
	maxScanFactor = 16
)

// Builder is the source's side of a COPY. It compares the rows of a snapshot with
// the sink's digests, range by range, and builds a chunk from the ranges that
// differ. Differing ranges that are adjacent are merged into one span.
//
// For each chunk, call Reset, then Add for each row in key order, then Finish, and
// then Messages.
type Builder struct {
	targetSize int
	// digests are those that have not been compared yet. The first belongs to the
	// open range, which is the range that is receiving rows.
	digests []Digest

	// The closed ranges cover the keys above after, up to and including through.
	after   binlog.Key
	through binlog.Key
	spans   []encodedSpan

	// rows holds encoded rows: first those of the spans, and from the offset
	// openStart on those of the open range.
	rows      []byte
	openStart int
	openCount int
	lastKey   binlog.Key

	// rangeCost is the sum of differingRangeCost over the ranges that were kept.
	rangeCost    int
	scannedBytes int
	// done says that the chunk takes no more rows.
	done bool
}

// encodedSpan is a binlog.Span whose rows are in Builder.rows. They begin where
// those of the previous span end.
type encodedSpan struct {
	after, through binlog.Key
	rowCount       int
	rowsEnd        int // An offset in Builder.rows.
}

// Reset begins a chunk of about size bytes, for the rows above after. It reuses the
// buffers of the previous chunk.
func (b *Builder) Reset(after binlog.Key, digests []Digest, size int) {
	*b = Builder{
		targetSize: size,
		digests:    digests,
		after:      after,
		through:    after,
		spans:      b.spans[:0],
		rows:       b.rows[:0],
		lastKey:    b.lastKey[:0],
	}
}

// Add takes the snapshot's next row. It returns false if the chunk is complete, and
// has then not taken the row.
func (b *Builder) Add(row binlog.Row) bool {
	for !b.done && row.Key.Compare(b.digests[0].Through) > 0 {
		b.closeRange()
	}
	if b.done {
		return false
	}

	if len(b.rows)-b.openStart >= b.targetSize {
		// The open range alone fills a chunk. The sink never puts this many rows in
		// one range, so the range differs, and there is no need to see the rest of it.
		b.keepOpenRange(slices.Clone(b.lastKey))
		b.done = true
		return false
	}

	b.rows = row.Append(b.rows)
	b.openCount++
	b.lastKey = append(b.lastKey[:0], row.Key...)
	return true
}

// Finish completes the chunk after the scan has ended. It returns the last key that
// the chunk covers, the digests that remain for the next chunk, and the size of the
// chunk's rows.
func (b *Builder) Finish() (through binlog.Key, remaining []Digest, size int) {
	// If the chunk is not complete yet, the snapshot has run out of rows. The source
	// has none in the further ranges, but the sink may.
	for !b.done {
		b.closeRange()
	}
	return b.through, b.digests, len(b.rows)
}

// closeRange compares the open range with its digest. It drops the range's rows if
// the sink has the same, and keeps them otherwise.
func (b *Builder) closeRange() {
	digest := b.digests[0]
	b.digests = b.digests[1:]

	openRows := b.rows[b.openStart:]
	b.scannedBytes += len(openRows)
	if xxhash.Sum64(openRows) == digest.Sum {
		b.rows = b.rows[:b.openStart]
		b.openCount = 0
		b.through = digest.Through
	} else {
		b.keepOpenRange(digest.Through)
	}

	full := len(b.rows)+b.rangeCost >= b.targetSize
	scannedEnough := b.scannedBytes >= maxScanFactor*b.targetSize
	b.done = len(b.digests) == 0 || full || scannedEnough
}

// keepOpenRange ends the open range at through, and adds it to the chunk. It extends
// the last span if the two are adjacent, and starts a new span otherwise.
func (b *Builder) keepOpenRange(through binlog.Key) {
	adjacent := len(b.spans) > 0 && b.spans[len(b.spans)-1].through.Compare(b.through) == 0
	if !adjacent {
		b.spans = append(b.spans, encodedSpan{after: b.through})
	}
	span := &b.spans[len(b.spans)-1]
	span.through = through
	span.rowCount += b.openCount
	span.rowsEnd = len(b.rows)

	b.through = through
	b.openStart = len(b.rows)
	b.openCount = 0
	b.rangeCost += differingRangeCost
}
