// Package chunk is COPY's exchange: a sink describes what it holds by
// digests of small ranges, and the source answers with chunks that
// carry the ranges that differ. A first COPY is the case of one empty range.
// Only Copier does I/O.
package chunk

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// Digest stands for the rows above the previous digest's Through, up to its own.
type Digest struct {
	Through binlog.Key
	Sum     uint64
}

// VerifyPrefix begins the Sink of a Request that only compares.
const VerifyPrefix = "verify "

// Request asks for the rows after a key, as far as its digests reach.
type Request struct {
	// Sink names the asker. Its new request ends the work on its old one.
	Sink  string
	After binlog.Key
	// Budget is about the most bytes of rows to send, before compression.
	Budget uint64
	// Live leaves tombstones out, of the digests too.
	Live    bool
	Digests []Digest
}

const (
	// A range closes at whichever of these comes first. Smaller ranges cost more
	// digests; larger ones make more unchanged rows travel.
	rangeRows  = 12
	rangeBytes = 2048
	// digestBytes keeps a request within one message.
	digestBytes = wire.MaxMessage / 2
)

// DigestBuilder builds the digests of a Request from rows in key order.
type DigestBuilder struct {
	// Limit is about the most bytes of rows to take.
	Limit int

	digests    []Digest
	rows       []byte // of the open range
	count      int
	last       binlog.Key
	seen, size int
	full       bool
}

// Add takes the next row, and reports whether there is room for more.
func (s *DigestBuilder) Add(row binlog.Row) bool {
	if s.count >= rangeRows || len(s.rows) >= rangeBytes {
		s.close(between(s.last, row.Key))
		s.full = s.seen >= s.Limit || s.size >= digestBytes
	}
	if !s.full {
		s.rows, s.count, s.last = row.Append(s.rows), s.count+1, append(s.last[:0], row.Key...)
	}
	return !s.full
}

func sharedBytes(a, b binlog.Key) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// between returns a short key that is at least low, and below high.
func between(low, high binlog.Key) binlog.Key {
	if n := sharedBytes(low, high) + 1; n < min(len(low), len(high)) {
		return slices.Clone(high[:n])
	}
	return slices.Clone(low)
}

func (s *DigestBuilder) close(through binlog.Key) {
	s.digests = append(s.digests, Digest{through, xxhash.Sum64(s.rows)})
	s.seen, s.size = s.seen+len(s.rows), s.size+len(through)+12
	s.rows = s.rows[:0]
	s.count = 0
}

// Digests ends the summary. Unless Add refused a row, it reaches the last key.
func (s *DigestBuilder) Digests() []Digest {
	if !s.full {
		s.close(binlog.EndKey())
	}
	return s.digests
}

// Marshal returns the request as one message.
func (r Request) Marshal() []byte {
	out := codec.AppendBytes(codec.AppendBytes(nil, []byte(r.Sink)), r.After)
	out = codec.AppendBool(binary.AppendUvarint(out, r.Budget), r.Live)
	out = binary.AppendUvarint(out, uint64(len(r.Digests)))
	previous := r.After
	for _, d := range r.Digests {
		shared := sharedBytes(previous, d.Through)
		out = codec.AppendBytes(binary.AppendUvarint(out, uint64(shared)), d.Through[shared:])
		out = binary.BigEndian.AppendUint64(out, d.Sum)
		previous = d.Through
	}
	return wire.EncodeEnvelope(wire.KindRequest, out)
}

// ParseRequest reads what Marshal gave.
func ParseRequest(msg []byte) (Request, error) {
	in := wire.DecodeEnvelope(wire.KindRequest, msg)
	r := Request{Sink: string(in.Bytes()), After: in.Bytes(), Budget: in.Uvarint(), Live: in.Bool()}
	r.Digests = make([]Digest, in.Count(10))
	in.Require(len(r.Digests) > 0, "a request without digests")
	previous := r.After
	size := 0
	for i := range r.Digests {
		shared := min(in.Uvarint(), uint64(len(previous)))
		d := Digest{slices.Concat(previous[:shared], in.Bytes()), in.Uint64()}
		size += len(d.Through)
		in.Require(previous.Compare(d.Through) < 0 && size <= wire.MaxMessage, "digests out of order, or too many")
		if in.Err() != nil {
			break
		}
		r.Digests[i] = d
		previous = d.Through
	}
	return r, in.Done()
}
