package protocol

import (
	"context"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
)

// This file sizes a Reader's buffers, and charges them to the client's account.

const (
	minBuffer = 4 << 10
	// busyBuffer is the size to which a buffer grows under a load of small requests.
	// It grows further only to hold one large request.
	busyBuffer = 64 << 10
	// A buffer for a long argument grows to firstGrowth, and then by growthFactor each
	// time that it is full. So there is little copying, and yet a client must really
	// send bytes to be given memory.
	firstGrowth  = 1 << 20
	growthFactor = 16
	// maxRead bounds one read. Arguments are charged only after they are parsed, so
	// this also bounds the memory that is not yet charged.
	maxRead = 256 << 10
	// keptArgs is how many arguments a Reader keeps room for between reads, and
	// idleArgs is how many it keeps room for after Trim.
	keptArgs = 8 << 10
	idleArgs = 64

	// These are the sizes in memory of a span and of an element of Request.Args.
	spanBytes = 16
	argBytes  = 24
)

// SetAccount makes the Reader pay for its memory from account, and wait for it until
// ctx ends. Call it before the first read.
func (r *Reader) SetAccount(ctx context.Context, account *budget.Account) {
	r.ctx = ctx
	r.account = account
}

// Trim frees the memory that the Reader keeps only for speed. Like Fill, it
// invalidates all earlier requests. Between two large requests it frees the
// buffer too, so that a client that sends one after another waits its turn.
func (r *Reader) Trim() {
	held := r.Buffered()
	if r.start == 0 && held >= minBuffer {
		return // The unfinished request needs the buffer.
	}
	size := min(len(r.buf), (held/minBuffer+1)*minBuffer)
	r.full = false
	r.dropArgs(idleArgs)
	r.resize(size)
	if unused := r.charged - r.cost(size); unused > 0 {
		r.account.Release(unused)
		r.charged -= unused
	}
}

// makeRoom moves the unfinished request to the front of a buffer with room to read.
func (r *Reader) makeRoom() error {
	r.dropArgs(keptArgs)
	size := r.neededSize()
	// A client that fills its buffer with each read gets a larger one, if memory is free.
	wantsMore := r.full && size == len(r.buf) && size < min(busyBuffer, r.Limits.Request)
	if wantsMore && r.account.TryAcquire(size) {
		r.charged += size
		size *= 2
	}
	cost := r.cost(size)
	if cost > r.charged {
		if err := r.account.Acquire(r.ctx, cost-r.charged); err != nil {
			return err
		}
	} else {
		r.account.Release(r.charged - cost)
	}
	r.charged = cost
	r.resize(size)
	return nil
}

// neededSize returns the size of buffer that the unfinished request calls for.
func (r *Reader) neededSize() int {
	held := r.Buffered()
	size := len(r.buf)
	switch {
	case size == 0:
		return minBuffer
	case held == size:
		grown := min(r.argEnd+minBuffer, max(growthFactor*size, firstGrowth))
		largest := max(r.Limits.Request, size) + minBuffer
		return min(max(size+size/2, grown), largest)
	case size > busyBuffer && r.start > 0 && max(held, r.argEnd) < size/2:
		return max(busyBuffer, held+minBuffer) // The large request is over, so the buffer shrinks.
	}
	return size
}

// cost returns the memory of a buffer of this size, and of the lists of arguments.
func (r *Reader) cost(size int) int {
	return size + spanBytes*cap(r.spans) + argBytes*max(cap(r.args), len(r.spans))
}

// dropArgs forgets the earlier requests, and frees the lists of arguments if they
// have much more room than for the given number.
func (r *Reader) dropArgs(most int) {
	r.args = r.args[:0]
	if cap(r.args) > 4*most {
		r.args = nil
	}
	if cap(r.spans) > most && len(r.spans) <= most/2 {
		r.spans = append([]span(nil), r.spans...)
	}
}

func (r *Reader) resize(size int) {
	held := r.Buffered()
	if size != len(r.buf) {
		buf := make([]byte, size)
		copy(buf, r.buf[r.start:r.end])
		r.buf = buf
		r.args = nil
	} else if r.start > 0 {
		copy(r.buf, r.buf[r.start:r.end])
	}
	r.start = 0
	r.end = held
}
