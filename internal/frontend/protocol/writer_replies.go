package protocol

import (
	"errors"
	"slices"
	"strconv"

	"github.com/tidwall/redcon"
)

// This file encodes replies in each dialect. writer.go buffers and sends them.

// OK writes a reply that says only that the command succeeded.
func (w *Writer) OK() {
	w.buf = append(w.buf, [...]string{Native: "2\nok\n\n", Redis: "+OK\r\n", Passthrough: "*0\r\n"}[w.Dialect]...)
}

// Status writes a RESP simple string.
func (w *Writer) Status(s string) { w.buf = redcon.AppendString(w.buf, s) }

// Null writes the reply for what does not exist.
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

// Int writes a number.
func (w *Writer) Int(n int64) {
	if w.Dialect == Redis {
		w.buf = redcon.AppendInt(w.buf, n)
		return
	}
	// Unlike Bulk, this never lacks room, so that a count can always be reported.
	var digits [20]byte
	text := strconv.AppendInt(digits[:0], n, 10)
	if w.Dialect == Native {
		w.buf = append(w.buf, "2\nok\n"...)
		w.buf = AppendBlock(w.buf, text)
		w.buf = append(w.buf, '\n')
	} else {
		w.buf = append(w.buf, "*1\r\n"...)
		w.buf = redcon.AppendBulk(w.buf, text)
	}
}

// Bool writes the number 1 or 0.
func (w *Writer) Bool(b bool) {
	if b {
		w.Int(1)
	} else {
		w.Int(0)
	}
}

// Bulk writes one value.
func (w *Writer) Bulk(b []byte) {
	w.flushIfFull()
	w.buf = append(w.buf, [...]string{Native: "2\nok\n", Redis: "", Passthrough: "*1\r\n"}[w.Dialect]...)
	w.writeValue(b)
	if w.Dialect == Native {
		w.buf = append(w.buf, '\n')
	}
}

// Error writes an error. A native reply has status and text, and a RESP reply has
// code and text.
func (w *Writer) Error(status, code, text string) {
	if w.Dialect == Native {
		w.buf = AppendPacket(w.buf, status, text)
	} else {
		w.buf = redcon.AppendError(w.buf, code+" "+text)
	}
}

// More writes a native packet of progress, ahead of the reply.
func (w *Writer) More(b []byte) {
	w.buf = AppendBlock(w.buf, StatusMore)
	w.buf = AppendBlock(w.buf, b)
	w.buf = append(w.buf, '\n')
}

// Array opens a RESP array, whose n elements follow as replies of their own.
func (w *Writer) Array(n int) { w.buf = redcon.AppendArray(w.buf, n) }

// Strings writes a list of the given values.
func (w *Writer) Strings(items ...string) {
	_ = w.List(func() error { // Err reports any failure.
		for _, s := range items {
			w.Item([]byte(s))
		}
		return nil
	})
}

// List writes the items that fill writes. Unless output is held, fill may be called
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

// Item writes one value in a list.
func (w *Writer) Item(b []byte) {
	w.flushIfFull()
	w.writeValue(b)
}

// ItemInt writes a number in a list, as text.
func (w *Writer) ItemInt(n int64) {
	w.Item(strconv.AppendInt(w.digits[:0], n, 10))
}
