// Package protocol reads and writes the two client protocols, SSDB's native one
// and Redis's RESP. A Reader parses requests, and a Writer encodes replies. Client
// is a small client for the native protocol.
package protocol

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
)

// ErrProtocol is wrapped by every error about malformed or oversized input.
// After one, the stream has no next request that can be trusted.
var ErrProtocol = errors.New("protocol error")

// Limits bound one request. Each is checked against the length headers, before
// the bytes that they announce are read.
type Limits struct {
	Arg     int // The most bytes in one argument.
	Args    int // The most arguments, counting the command's name.
	Request int // The most bytes that the request takes on the wire.
}

// A Request is one packet. Args has at least one element and points into the
// Reader's buffer.
type Request struct {
	Args [][]byte
	RESP bool
}

const (
	// maxInline is the length of the longest inline command.
	maxInline = 64 << 10
	// maxDigits is the most digits that a length may have. They always fit in an int64.
	maxDigits = 18
)

// framing is the syntax of a request: a native packet, a RESP array or an inline
// command. It is unknown until the request's first byte arrives.
type framing uint8

const (
	framingUnknown framing = iota
	framingNative
	framingArray
	framingInline
)

// span is where one argument lies, counted from the start of its request.
type span struct{ from, to int }

// A Reader splits a stream into requests without copying them. Each request
// picks its own protocol by its first byte. Its buffer grows with the bytes
// that arrive, never with those that a header promises.
type Reader struct {
	// Limits may be changed between requests.
	Limits Limits

	src io.Reader
	buf []byte
	// buf[start:end] has the request that is being parsed, and all input after it.
	start, end int
	// full says that the last read filled the buffer.
	full bool
	// args holds the Args of every Request that was returned since the last Fill.
	args [][]byte

	account *budget.Account
	ctx     context.Context // A wait for memory ends with it.
	charged int             // The bytes that have been acquired from account.

	// These fields describe the unfinished request, so that parsing can resume where
	// it stopped. Offsets count from start.
	framing framing
	pos     int // The first byte that has not been parsed.
	count   int // The length that a RESP array announced, or -1 before its header.
	argEnd  int // Where the unfinished argument will end.
	spans   []span
}

// NewReader returns a Reader of src.
func NewReader(src io.Reader, limits Limits) *Reader {
	return &Reader{src: src, Limits: limits}
}

// RESP reports whether the unfinished or refused request is in RESP.
func (r *Reader) RESP() bool { return r.framing != framingNative }

// Buffered returns the number of bytes read and not yet returned as a request.
func (r *Reader) Buffered() int { return r.end - r.start }

// Read waits for the next request, which is valid until the next Read or Fill.
func (r *Reader) Read() (Request, error) {
	for {
		req, ok, err := r.Next()
		if ok || err != nil {
			return req, err
		}
		if err := r.Fill(); err != nil {
			return Request{}, err
		}
	}
}

// Fill reads once from the stream, and invalidates all earlier requests. Call
// it only when Next has no complete request. It may wait for memory first.
func (r *Reader) Fill() error {
	if err := r.makeRoom(); err != nil {
		return err
	}
	readEnd := min(len(r.buf), r.end+maxRead)
	n, err := r.src.Read(r.buf[r.end:readEnd])
	r.end += n
	r.full = r.end == len(r.buf)
	switch {
	case n > 0:
		return nil
	case errors.Is(err, io.EOF) && r.end > 0:
		return io.ErrUnexpectedEOF
	}
	return err
}

// Next returns the next request if all of it is buffered, and does no I/O.
// Requests stay valid until the next Fill, so a whole pipeline can be held.
func (r *Reader) Next() (req Request, ok bool, err error) {
	for r.start < r.end {
		b := r.buf[r.start:r.end]
		if r.framing == framingUnknown {
			c := b[0]
			switch {
			case c == '\r' || c == '\n':
				r.start++
				continue
			case c == '*':
				r.framing = framingArray
				r.count = -1
			case c >= '0' && c <= '9':
				r.framing = framingNative
			default:
				r.framing = framingInline
			}
		}
		first := len(r.args)
		switch r.framing {
		case framingNative:
			ok, err = r.parseNative(b)
		case framingArray:
			ok, err = r.parseArray(b)
		default:
			ok, err = r.parseInline(b)
		}
		if !ok {
			return Request{}, false, err
		}
		r.args = slices.Grow(r.args, len(r.spans))
		for _, s := range r.spans {
			r.args = append(r.args, b[s.from:s.to:s.to])
		}
		req = Request{Args: r.args[first:len(r.args):len(r.args)], RESP: r.framing != framingNative}
		r.start += r.pos
		r.framing = framingUnknown
		r.pos = 0
		r.argEnd = 0
		r.spans = r.spans[:0]
		if len(req.Args) > 0 {
			return req, true, nil
		}
	}
	return Request{}, false, nil
}
