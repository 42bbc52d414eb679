// Package protocol reads and writes the two client protocols, SSDB's native one
// and RESP, and holds a small client for the native one.
package protocol

import (
	"bytes"
	"context"
	"errors"
	"fmt"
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
	Arg     int // bytes in one argument
	Args    int // arguments, the command's name included
	Request int // bytes on the wire
}

// A Request is one packet. Args has at least one element and points into the
// Reader's buffer.
type Request struct {
	Args [][]byte
	RESP bool
}

const (
	maxInline = 64 << 10
	maxDigits = 18
)

type framing uint8

const (
	framingUnknown framing = iota
	framingNative
	framingArray
	framingInline
)

type span struct{ from, to int }

// A Reader splits a stream into requests without copying them. Each request
// picks its own protocol by its first byte. Its buffer grows with the bytes
// that arrive, never with those that a header promises.
type Reader struct {
	// Limits may be changed between requests.
	Limits Limits

	src        io.Reader
	buf        []byte
	start, end int      // buf[start:end] is the request being parsed and all after it
	full       bool     // the last read left no room
	args       [][]byte // backs Request.Args until the next Fill

	account *budget.Account
	ctx     context.Context // ends a wait for memory
	charged int

	// Parsing resumes where it stopped. Offsets count from start.
	framing framing
	pos     int
	count   int // an array's announced length; -1 before its header
	argEnd  int // where the unfinished argument ends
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
// it only after Next has run dry. It may wait for memory first.
func (r *Reader) Fill() error {
	if err := r.makeRoom(); err != nil {
		return err
	}
	n, err := r.src.Read(r.buf[r.end:min(len(r.buf), r.end+maxRead)])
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
			switch c := b[0]; {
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

func (r *Reader) parseNative(b []byte) (bool, error) {
	for r.pos < len(b) {
		if c := b[r.pos]; c == '\n' || c == '\r' {
			next, err := skipLineEnd(b, r.pos)
			if next > 0 {
				r.pos = next
			}
			return next > 0, err
		}
		if len(r.spans) >= r.Limits.Args {
			return false, r.tooManyArgs()
		}
		if ok, err := r.parseArg(b, r.pos); !ok {
			return false, err
		}
	}
	return false, nil
}

func (r *Reader) parseArray(b []byte) (bool, error) {
	if r.count < 0 {
		n, next, err := parseLength(b, 1)
		if next == 0 {
			return false, err
		}
		if n > int64(r.Limits.Args) {
			return false, r.tooManyArgs()
		}
		r.count = int(n)
		r.pos = next
	}
	for len(r.spans) < r.count {
		if r.pos == len(b) {
			return false, nil
		}
		if b[r.pos] != '$' {
			return false, fmt.Errorf("%w: expected '$', got %q", ErrProtocol, b[r.pos:r.pos+1])
		}
		if ok, err := r.parseArg(b, r.pos+1); !ok {
			return false, err
		}
	}
	return true, nil
}

// parseArg takes a length line at b[at], that many bytes, and a line end.
func (r *Reader) parseArg(b []byte, at int) (bool, error) {
	n, from, err := parseLength(b, at)
	if from == 0 {
		return false, err
	}
	if n > int64(r.Limits.Arg) {
		return false, fmt.Errorf("%w: an argument of %d bytes is over the limit of %d", ErrProtocol, n, r.Limits.Arg)
	}
	to := from + int(n)
	if to > r.Limits.Request {
		return false, fmt.Errorf("%w: the request is over the limit of %d bytes; split it", ErrProtocol, r.Limits.Request)
	}
	next, err := skipLineEnd(b, to)
	if next == 0 {
		r.argEnd = to
		return false, err
	}
	r.spans = append(r.spans, span{from, to})
	r.pos = next
	return true, nil
}

func (r *Reader) parseInline(b []byte) (bool, error) {
	limit := min(maxInline, r.Limits.Arg)
	b = b[:min(len(b), limit)]
	i := bytes.IndexByte(b[r.pos:], '\n')
	if i < 0 {
		if r.pos = len(b); r.pos == limit {
			return false, fmt.Errorf("%w: an inline command is over the limit of %d bytes", ErrProtocol, limit)
		}
		return false, nil
	}
	r.pos += i + 1
	args, ok := splitInline(b[:r.pos])
	switch {
	case !ok:
		return false, fmt.Errorf("%w: unbalanced quotes in an inline command", ErrProtocol)
	case len(args) > r.Limits.Args:
		return false, r.tooManyArgs()
	case len(args) > 0 && (bytes.EqualFold(args[0], []byte("POST")) || bytes.EqualFold(args[0], []byte("Host:"))):
		// The lines of an HTTP body would run as commands.
		return false, fmt.Errorf("%w: this port does not speak HTTP", ErrProtocol)
	}
	r.args = append(r.args, args...)
	return true, nil
}

func (r *Reader) tooManyArgs() error {
	return fmt.Errorf("%w: the request is over the limit of %d arguments; split it", ErrProtocol, r.Limits.Args)
}

// parseLength reads a line of digits at b[at]. next is 0 if the line is unfinished or bad.
func parseLength(b []byte, at int) (n int64, next int, err error) {
	for i := at; i < len(b); i++ {
		c := b[i]
		if c >= '0' && c <= '9' && i-at < maxDigits {
			n = n*10 + int64(c-'0')
			continue
		}
		if i == at || c != '\r' && c != '\n' {
			return 0, 0, fmt.Errorf("%w: invalid length", ErrProtocol)
		}
		next, err = skipLineEnd(b, i)
		return n, next, err
	}
	return 0, 0, nil
}

// skipLineEnd steps over "\n" or "\r\n" at b[at]. next is 0 if it is unfinished or bad.
func skipLineEnd(b []byte, at int) (next int, err error) {
	if at < len(b) && b[at] == '\r' {
		at++
	}
	switch {
	case at >= len(b):
		return 0, nil
	case b[at] != '\n':
		return 0, fmt.Errorf("%w: expected the end of a line; check the length before it", ErrProtocol)
	}
	return at + 1, nil
}
