package chunk

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// Digest is the hash of the rows that a sink holds in one range of keys. The range
// begins above the previous digest's Through, and includes its own Through.
type Digest struct {
	Through binlog.Key
	// Sum is the XXH64 of the encoded rows, in key order.
	Sum uint64
}

const (
	// A range ends when it reaches either of these limits. Smaller ranges need more
	// digests. With larger ones, more unchanged rows are sent along with a changed one.
	rangeRows  = 12
	rangeBytes = 2048

	// maxDigestBytes limits the digests of one request, so that it fits one message.
	maxDigestBytes = wire.MaxMessage / 2
	// digestOverhead is about what an encoded digest takes in addition to its key.
	digestOverhead = 12
)

// DigestBuilder computes the digests of a Request from the sink's rows, which it
// must be given in key order.
type DigestBuilder struct {
	// Limit is roughly the most bytes of rows that the digests cover.
	Limit int

	digests []Digest
	// rowBytes is the size of the rows that digests cover, and digestBytes is the
	// size that digests will take in the request.
	rowBytes    int
	digestBytes int
	// full says that one of those sizes has reached its limit.
	full bool

	// These describe the open range, which has no digest yet.
	openRows  []byte // The rows are in their encoded form.
	openCount int
	lastKey   binlog.Key
}

// Add takes the next row. It returns false if the builder is full, and has then not
// taken the row.
func (b *DigestBuilder) Add(row binlog.Row) bool {
	if b.openCount >= rangeRows || len(b.openRows) >= rangeBytes {
		b.closeRange(separator(b.lastKey, row.Key))
		b.full = b.rowBytes >= b.Limit || b.digestBytes >= maxDigestBytes
	}
	if b.full {
		return false
	}

	b.openRows = row.Append(b.openRows)
	b.openCount++
	b.lastKey = append(b.lastKey[:0], row.Key...)
	return true
}

// Digests ends the last range and returns all digests. Unless Add refused a row,
// the sink has no further rows, so the last range extends to binlog.EndKey.
func (b *DigestBuilder) Digests() []Digest {
	if !b.full {
		b.closeRange(binlog.EndKey())
	}
	return b.digests
}

func (b *DigestBuilder) closeRange(through binlog.Key) {
	b.digests = append(b.digests, Digest{Through: through, Sum: xxhash.Sum64(b.openRows)})
	b.rowBytes += len(b.openRows)
	b.digestBytes += len(through) + digestOverhead

	b.openRows = b.openRows[:0]
	b.openCount = 0
}

// separator returns a short key that is at least low and is below high. Short
// boundaries between the ranges keep a request small.
func separator(low, high binlog.Key) binlog.Key {
	length := commonPrefixLen(low, high) + 1
	if length < min(len(low), len(high)) {
		return slices.Clone(high[:length])
	}
	return slices.Clone(low)
}

func commonPrefixLen(a, b binlog.Key) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
