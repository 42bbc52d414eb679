package protocol

import (
	"errors"
	"io"
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
)

// A Dialect is the shape that a reply takes on the wire.
type Dialect uint8

const (
	// Native replies are packets that begin with a status.
	Native Dialect = iota
	// Redis replies are typed RESP2 values.
	Redis
	// Passthrough is how an SSDB command answers over RESP: with an array of
	// the blocks that follow "ok".
	Passthrough
)

// ErrReplyTooLarge is the error of a reply that outgrows what Hold allows.
var ErrReplyTooLarge = errors.New("the reply is too large to be held until the write commits; ask for fewer items")

var errPartlySent = errors.New("a reply failed after part of it was sent")

// flushThreshold is how much a Writer buffers before it flushes by itself.
const flushThreshold = 64 << 10

// A Writer buffers replies, so that a pipeline is answered with one write. It
// streams a long reply, so that its size costs no memory. OK, Int, Bulk, Null,
// Error and List each write a whole reply; the Item methods write part of one.
type Writer struct {
	Dialect Dialect

	dst  io.Writer
	buf  []byte
	sent int64
	err  error

	// digits is scratch space for ItemInt, whose text would otherwise be allocated.
	digits [20]byte

	// holdLimit is the limit that Hold was given, or 0 if output is not being held.
	holdLimit int
	// overflow is why the held reply did not fit: ErrReplyTooLarge or ErrNoMemory.
	overflow error
	// wanted is the size of the buffer that the last ErrNoMemory could not get.
	wanted int

	account *budget.Account
	charged int // The bytes that have been acquired from account.

	// probed says that Probe has already sent the next byte of output, which is probe.
	probed bool
	probe  byte

	// A RESP array begins with its length, which List learns only at its end. These
	// fields describe the list that is being written.
	listing bool
	// counting says that the list outgrew the buffer. Its items are now only counted,
	// and List will ask for them again.
	counting bool
	items    int
	listFrom int // Where in buf the list begins.
}

// NewWriter returns a Writer to dst.
func NewWriter(dst io.Writer) *Writer { return &Writer{dst: dst} }

// Err is non-nil once more output is pointless: the connection has failed, or
// a held reply does not fit.
func (w *Writer) Err() error {
	if w.overflow != nil {
		return w.overflow
	}
	return w.err
}

// Full reports whether enough has been buffered to be worth sending.
func (w *Writer) Full() bool { return len(w.buf) >= flushThreshold }

// Flush sends the buffered output. After an error, the Writer sends nothing more.
func (w *Writer) Flush() error {
	w.chargeBuffer()
	w.send(w.buf)
	w.buf = w.buf[:0]
	if cap(w.buf) > 4*flushThreshold {
		w.Trim()
	}
	return w.err
}

func (w *Writer) send(b []byte) {
	w.sent += int64(len(b))
	if w.err != nil || len(b) == 0 {
		return
	}
	if w.probed {
		if b[0] != w.probe {
			w.err = errPartlySent
			return
		}
		w.probed = false
		b = b[1:]
	}
	_, w.err = w.dst.Write(b)
}

// Probe helps to find out whether a client that has stopped sending is still there.
// It sends the next byte of output ahead of the rest. A peer that has closed
// its socket answers it with a reset, and one that has only stopped sending does
// not. If nothing has been written yet, first is the byte that the reply will
// begin with, or 0 if that is unknown. Should the reply begin otherwise after
// all, the Writer fails.
func (w *Writer) Probe(first byte) {
	switch {
	case w.listing && w.listFrom == 0:
		first = '*'
	case len(w.buf) > 0:
		first = w.buf[0]
	}
	if first != 0 && !w.probed && w.err == nil {
		w.probed = true
		w.probe = first
		_, w.err = w.dst.Write([]byte{first})
	}
}

// Hold keeps all output back until Release, for replies that are true only once
// a write commits. Beyond limit bytes, Err reports ErrReplyTooLarge.
func (w *Writer) Hold(limit int) { w.holdLimit = limit }

// Release ends Hold.
func (w *Writer) Release() { w.holdLimit = 0 }

// Savepoint returns the present place in the output, for Rollback.
func (w *Writer) Savepoint() int64 { return w.sent + int64(len(w.buf)) }

// Rollback takes back all that was written after savepoint. If some of it has been
// sent, the client cannot be told, and the Writer fails instead.
func (w *Writer) Rollback(savepoint int64) {
	w.overflow = nil
	if savepoint >= w.sent {
		w.buf = w.buf[:savepoint-w.sent]
	} else if w.err == nil {
		w.err = errPartlySent
	}
}

// flushIfFull is called before a value is written and not after it, so that a reply
// of one short value can always be rolled back.
func (w *Writer) flushIfFull() {
	if w.Full() && w.holdLimit == 0 && !w.listing {
		_ = w.Flush() // Err reports any failure.
	}
}

// writeValue buffers one value or sends it at once, depending on its size and on
// whether the output is being held or is part of a RESP list.
func (w *Writer) writeValue(b []byte) {
	w.items++
	size := len(w.buf) + len(b)
	switch {
	case w.counting:
		// List will ask for this value again.
	case w.holdLimit > 0 && size > w.holdLimit:
		w.overflow = ErrReplyTooLarge
	case w.holdLimit > 0 && !w.tryGrow(size):
		w.overflow = ErrNoMemory
		w.wanted = size
	case w.holdLimit > 0:
		w.bufferValue(b)
	case w.listing && (size > 16*flushThreshold || !w.tryGrow(size)):
		w.counting = true
	case w.listing, len(b) < flushThreshold && w.tryGrow(size):
		w.bufferValue(b)
	default:
		w.sendValue(b)
	}
}

func (w *Writer) bufferValue(b []byte) {
	if w.Dialect == Native {
		w.buf = AppendBlock(w.buf, b)
	} else {
		w.buf = redcon.AppendBulk(w.buf, b)
	}
}

// sendValue sends the buffered output, and then b. It copies b only if b is short.
func (w *Writer) sendValue(b []byte) {
	lineEnd := "\n"
	if w.Dialect != Native {
		lineEnd = "\r\n"
		w.buf = append(w.buf, '$')
	}
	w.buf = strconv.AppendInt(w.buf, int64(len(b)), 10)
	w.buf = append(w.buf, lineEnd...)
	_ = w.Flush() // Err reports any failure.
	if len(b) < cap(w.buf)-framingBytes {
		w.buf = append(w.buf, b...)
	} else {
		w.send(b)
	}
	w.buf = append(w.buf, lineEnd...)
}
