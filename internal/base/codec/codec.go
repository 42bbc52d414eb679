// Package codec reads and writes the fields that ssdbjet's binary formats are
// made of. Fixed-size integers are big-endian.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var (
	// ErrDamaged is wrapped by errors about bytes that their format does not allow.
	ErrDamaged = errors.New("damaged data")
	// ErrVersion is wrapped by errors about a format version that this release does not know.
	ErrVersion = errors.New("use the ssdbjet release that wrote it, or a later one")

	errShort = fmt.Errorf("%w: it is cut short", ErrDamaged)
)

// Reader takes fields off the front of a byte slice. After its first failure
// every field reads as zero, so a caller checks Err or Done once, at the end.
type Reader struct {
	rest []byte
	err  error
}

// NewReader returns a Reader whose fields share memory with b.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Fail records err, unless it is nil or there is a failure already.
func (r *Reader) Fail(err error) {
	if err != nil && r.err == nil {
		r.rest = nil
		r.err = err
	}
}

// Require records that the data is damaged, unless ok.
func (r *Reader) Require(ok bool, fault string) {
	if !ok && r.err == nil {
		r.Fail(fmt.Errorf("%w: %s", ErrDamaged, fault))
	}
}

// Err returns the first failure.
func (r *Reader) Err() error { return r.err }

// Done is Err, and also fails if bytes are left over.
func (r *Reader) Done() error {
	r.Require(len(r.rest) == 0, "bytes after its end")
	return r.err
}

// Len returns the number of unread bytes.
func (r *Reader) Len() int { return len(r.rest) }

func (r *Reader) take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.Fail(errShort)
		return nil
	}
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

// Rest returns all the unread bytes.
func (r *Reader) Rest() []byte { return r.take(uint64(len(r.rest))) }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

// Bool reads what AppendBool wrote.
func (r *Reader) Bool() bool {
	b := r.Byte()
	r.Require(b <= 1, "a flag that is neither 0 nor 1")
	return b == 1
}

// Uint32 reads four bytes.
func (r *Reader) Uint32() uint32 {
	if b := r.take(4); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

// Uint64 reads eight bytes.
func (r *Reader) Uint64() uint64 {
	if b := r.take(8); b != nil {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// Uvarint reads what binary.AppendUvarint wrote.
func (r *Reader) Uvarint() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.Fail(errShort)
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Count reads the length of a list whose items take at least minSize bytes
// each. It fails if they cannot all be there, so the result is safe to allocate.
func (r *Reader) Count(minSize int) int {
	n := r.Uvarint()
	if n > uint64(len(r.rest)/minSize) {
		r.Fail(errShort)
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote.
func (r *Reader) Bytes() []byte { return r.take(r.Uvarint()) }

// AppendBytes appends the length of b, and then b.
func AppendBytes(dst, b []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(b)))
	return append(dst, b...)
}

// AppendBool appends 1 or 0.
func AppendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 1)
	}
	return append(dst, 0)
}
