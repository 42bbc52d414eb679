package protocol

import (
	"errors"
	"io"
	"slices"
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

// flushThreshold is how much a Writer gathers before it sends without being asked.
const flushThreshold = 64 << 10

// A Writer gathers replies, so that a pipeline is answered with one write, and
// streams a long one, so that its size costs no memory. OK, Int, Bulk, Null,
// Error and List each write a whole reply; the Item methods write part of one.
type Writer struct {
	Dialect Dialect

	dst  io.Writer
	buf  []byte
	sent int64
	err  error

	digits [20]byte // for ItemInt, whose text would otherwise be allocated

	holdLimit int // if not 0, nothing is sent, and this much may be gathered
	overflow  error
	wanted    int // the size of buffer that the last ErrNoMemory was about

	account *budget.Account
	charged int
	// probed says that the next byte to be sent has gone ahead already, as probe.
	probed bool
	probe  byte

	// A RESP array begins with its length, which List learns only at its end.
	listing  bool
	counting bool // the list outgrew the buffer: items are counted and dropped
	items    int
	listFrom int // where in buf the list begins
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

// Full reports whether enough has been gathered to be worth sending.
func (w *Writer) Full() bool { return len(w.buf) >= flushThreshold }

// Flush sends what has been gathered. Its error is final.
func (w *Writer) Flush() error {
	w.chargeBuffer()
	w.send(w.buf)
	if w.buf = w.buf[:0]; cap(w.buf) > 4*flushThreshold {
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

// Probe sends the next byte of output ahead of the rest. A peer that has closed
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

// Savepoint returns a place for Rewind.
func (w *Writer) Savepoint() int64 { return w.sent + int64(len(w.buf)) }

// Rollback takes back all that was written after mark. If some of it has been
// sent, the client cannot be told, and the Writer fails instead.
func (w *Writer) Rollback(savepoint int64) {
	w.overflow = nil
	if savepoint >= w.sent {
		w.buf = w.buf[:savepoint-w.sent]
	} else if w.err == nil {
		w.err = errPartlySent
	}
}

// OK is success with nothing to say.
func (w *Writer) OK() {
	w.buf = append(w.buf, [...]string{Native: "2\nok\n\n", Redis: "+OK\r\n", Passthrough: "*0\r\n"}[w.Dialect]...)
}

// Status is a RESP simple string.
func (w *Writer) Status(s string) { w.buf = redcon.AppendString(w.buf, s) }

// Null is the answer for what does not exist.
func (w *Writer) Null() {
	w.flushIfFull()
	if w.Dialect == Native {
		w.buf = AppendPacket(w.buf, StatusNotFound)
	} else {
		w.buf = redcon.AppendNull(w.buf)
	}
}

// NullArray is Null where RESP expects an array.
func (w *Writer) NullArray() { w.buf = redcon.AppendArray(w.buf, -1) }

// Int is a number.
func (w *Writer) Int(n int64) {
	if w.Dialect == Redis {
		w.buf = redcon.AppendInt(w.buf, n)
		return
	}
	// Unlike Bulk, this never lacks room, so that a count can always be reported.
	var digits [20]byte
	text := strconv.AppendInt(digits[:0], n, 10)
	if w.Dialect == Native {
		w.buf = append(AppendBlock(append(w.buf, "2\nok\n"...), text), '\n')
	} else {
		w.buf = redcon.AppendBulk(append(w.buf, "*1\r\n"...), text)
	}
}

// Bool is the number 1 or 0.
func (w *Writer) Bool(b bool) {
	if b {
		w.Int(1)
	} else {
		w.Int(0)
	}
}

// Bulk is one value.
func (w *Writer) Bulk(b []byte) {
	w.flushIfFull()
	w.buf = append(w.buf, [...]string{Native: "2\nok\n", Redis: "", Passthrough: "*1\r\n"}[w.Dialect]...)
	w.writeValue(b)
	if w.Dialect == Native {
		w.buf = append(w.buf, '\n')
	}
}

// Error is a refusal: status and text natively, code and text in RESP.
func (w *Writer) Error(status, code, text string) {
	if w.Dialect == Native {
		w.buf = AppendPacket(w.buf, status, text)
	} else {
		w.buf = redcon.AppendError(w.buf, code+" "+text)
	}
}

// More is a native packet of progress, ahead of the reply.
func (w *Writer) More(b []byte) {
	w.buf = append(AppendBlock(AppendBlock(w.buf, StatusMore), b), '\n')
}

// Array opens a RESP array, whose n elements follow as replies of their own.
func (w *Writer) Array(n int) { w.buf = redcon.AppendArray(w.buf, n) }

// Strings is a list of values that are at hand.
func (w *Writer) Strings(items ...string) {
	_ = w.List(func() error { // a failure stays in Err
		for _, s := range items {
			w.Item([]byte(s))
		}
		return nil
	})
}

// List is the items that fill writes. Unless output is held, fill may be called
// twice and must then write the same items: a long RESP array is first counted
// and then streamed. fill should stop once Err is non-nil.
func (w *Writer) List(fill func() error) error {
	w.flushIfFull()
	if w.Dialect == Native {
		w.buf = append(w.buf, "2\nok\n"...)
		err := fill()
		w.buf = append(w.buf, '\n')
		return errors.Join(err, w.Err())
	}
	start := len(w.buf)
	w.listing = true
	w.items = 0
	w.listFrom = start
	err := fill()
	counted := w.counting
	w.listing = false
	w.counting = false
	switch {
	case err != nil:
		return err
	case counted:
		w.buf = redcon.AppendArray(w.buf[:start], w.items)
		return errors.Join(fill(), w.Err())
	}
	var header [24]byte
	w.buf = slices.Insert(w.buf, start, redcon.AppendArray(header[:0], w.items)...)
	return w.Err()
}

// Item is one value in a list.
func (w *Writer) Item(b []byte) {
	w.flushIfFull()
	w.writeValue(b)
}

// flushIfFull comes before a value and not after it, so that a reply of one short
// value can always be taken back.
func (w *Writer) flushIfFull() {
	if w.Full() && w.holdLimit == 0 && !w.listing {
		_ = w.Flush() // the error stays in Err
	}
}

func (w *Writer) writeValue(b []byte) {
	w.items++
	size := len(w.buf) + len(b)
	switch {
	case w.counting:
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

// sendValue sends what has been gathered, and then b, which it copies only if it is short.
func (w *Writer) sendValue(b []byte) {
	lineEnd := "\n"
	if w.Dialect != Native {
		lineEnd = "\r\n"
		w.buf = append(w.buf, '$')
	}
	w.buf = append(strconv.AppendInt(w.buf, int64(len(b)), 10), lineEnd...)
	_ = w.Flush() // the error stays in Err
	if len(b) < cap(w.buf)-framingBytes {
		w.buf = append(w.buf, b...)
	} else {
		w.send(b)
	}
	w.buf = append(w.buf, lineEnd...)
}

// ItemInt is a number in a list, as text.
func (w *Writer) ItemInt(n int64) {
	w.Item(strconv.AppendInt(w.digits[:0], n, 10))
}
