package protocol

import (
	"context"
	"errors"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
)

// This file charges a Writer's buffer to the client's account.

// ErrNoMemory is the error of a held reply for which there is no memory at the
// moment. Roll the reply back, call WaitForMemory, and write it again.
var ErrNoMemory = errors.New("there is no memory for the reply at the moment")

const (
	// idleBuffer is the most that a Writer keeps after Trim.
	idleBuffer = 4 << 10
	// framingBytes is room for the length and the line ends around a value.
	framingBytes = 32
)

// SetAccount makes the Writer pay for its memory from account. A Writer never waits
// for memory by itself. When it gets none, it flushes sooner.
func (w *Writer) SetAccount(account *budget.Account) { w.account = account }

// Trim frees the buffer if it is large and empty.
func (w *Writer) Trim() {
	if len(w.buf) == 0 && cap(w.buf) > idleBuffer {
		w.buf = nil
		w.account.Release(w.charged)
		w.charged = 0
	}
}

// WaitForMemory waits for the memory that ErrNoMemory was about, and for more, since
// a list may go on. It asks for no more than limit, the argument of Hold.
func (w *Writer) WaitForMemory(ctx context.Context, limit int) error {
	capacity := min(2*w.wanted, limit) + framingBytes
	if capacity <= cap(w.buf) {
		return nil
	}
	if err := w.account.Acquire(ctx, capacity-w.charged); err != nil {
		return err
	}
	w.resize(capacity)
	return nil
}

// tryGrow makes room for size bytes and their framing, if that needs no waiting.
func (w *Writer) tryGrow(size int) bool {
	if size+framingBytes <= cap(w.buf) {
		return true
	}
	capacity := max(size+framingBytes, 2*cap(w.buf))
	if w.holdLimit > 0 {
		capacity = min(capacity, w.holdLimit+framingBytes)
	}
	if !w.account.TryAcquire(capacity - w.charged) {
		return false
	}
	w.resize(capacity)
	return true
}

// resize moves the output to a buffer that has been paid for.
func (w *Writer) resize(capacity int) {
	w.buf = append(make([]byte, 0, capacity), w.buf...)
	w.charged = capacity
}

// chargeBuffer pays for what short replies have added to the buffer without asking.
func (w *Writer) chargeBuffer() {
	if unpaid := cap(w.buf) - w.charged; unpaid > 0 {
		w.account.ForceAcquire(unpaid)
		w.charged += unpaid
	}
}
