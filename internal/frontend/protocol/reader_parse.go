package protocol

import (
	"bytes"
	"fmt"
)

// This file parses one request in each framing. Every parser is given b, which is the
// buffer from the start of the request, and reports whether the request is complete.
// If it is not, the parser is called again with more bytes, and resumes at r.pos.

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

// parseArg parses one argument at b[at]: a line with its length, that many bytes,
// and a line end.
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
		r.pos = len(b)
		if r.pos == limit {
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
	case len(args) > 0 && looksLikeHTTP(args[0]):
		// A web page can make a browser post to this port. If the connection went on,
		// the lines of that request's body would run as commands.
		return false, fmt.Errorf("%w: this port does not speak HTTP", ErrProtocol)
	}
	r.args = append(r.args, args...)
	return true, nil
}

func looksLikeHTTP(firstWord []byte) bool {
	return bytes.EqualFold(firstWord, []byte("POST")) || bytes.EqualFold(firstWord, []byte("Host:"))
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
