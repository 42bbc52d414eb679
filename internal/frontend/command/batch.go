package command

import (
	"errors"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/datacmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	// maxBatchCalls bounds the calls in a batch, and maxBatchLogBytes is the amount
	// of binlog after which an engine write takes no further call. Both keep one
	// pipeline from occupying the engine's writer while other clients wait.
	maxBatchCalls    = 1024
	maxBatchLogBytes = 256 << 10
	// callBytes is the size of a call in memory.
	callBytes = 48
	// idleBatchCalls is the capacity, in calls, that an idle Session may keep.
	idleBatchCalls = 16
)

// A batch is consecutive writes of one pipeline. They run in as few engine writes
// as possible, so that they share the cost of a commit and of its acknowledgement.
// Each call is still atomic by itself: one that fails does not affect the others.
type batch struct {
	calls []call
	// The current engine write covers calls[from:to].
	from, to int
	// unfinished says that the last of those calls must run again in the next engine
	// write. Either it works in steps, or needsMemory is set too.
	unfinished bool
	// needsMemory says that the last call was rolled back because there was no memory
	// for its reply.
	needsMemory bool
	// charged is the number of bytes taken from the client's account for calls.
	charged int
}

func (s *Session) addToBatch(c *call) {
	s.batch.calls = append(s.batch.calls, *c)
	if len(s.batch.calls) == maxBatchCalls {
		s.commitBatch()
	}
}

// commitBatch runs the collected calls, and leaves their replies in the buffer.
func (s *Session) commitBatch() {
	b := &s.batch
	if len(b.calls) == 0 {
		return
	}

	size := estimateWriteSize(b.calls)
	for b.from = 0; b.from < len(b.calls) && s.out.Err() == nil; b.from = b.to {
		s.writeNextCalls(size)

		now := s.executor.now()
		for i := b.from; i < b.to; i++ {
			s.count(&b.calls[i], now-s.lastCallEnd, b.calls[i].failed)
		}
		if !b.unfinished { // The latency of an unfinished call keeps running.
			s.lastCallEnd = now
		}
		if !b.needsMemory { // A flush would free the memory that was just waited for.
			s.flushIfFull()
		}
	}

	clear(b.calls)
	b.calls = b.calls[:0]
}

// writeNextCalls makes one engine write that begins with the call at batch.from.
// When it returns, exactly the calls before batch.to have been answered.
func (s *Session) writeNextCalls(size int) {
	b := &s.batch
	b.to = len(b.calls) // If the write is refused before it begins, all calls fail.
	b.unfinished = false
	b.needsMemory = false

	repliesStart := s.out.Savepoint()
	if err := s.write(size, s.runBatchFunc); err != nil {
		s.out.Rollback(repliesStart)
		s.data.Progress = datacmd.Progress{}
		for i := b.from; i < b.to; i++ {
			s.failCall(&b.calls[i], err)
		}
		return
	}

	// The wait for memory happens here, so that it does not block the engine's writer.
	if b.needsMemory {
		if err := s.out.WaitForMemory(s.ctx, maxHeldReplyBytes); err != nil {
			s.failCall(&b.calls[b.to-1], err)
			return
		}
	}
	if b.unfinished {
		b.to--
	}
}

// failCall answers a call of the batch with err.
func (s *Session) failCall(c *call, err error) {
	c.failed = true
	s.out.Dialect = c.dialect
	s.replyError(err)
}

// runBatch runs calls from batch.from on, on the engine's writing goroutine, until
// there is a reason to commit. It sets batch.to to the end of those that it ran.
func (s *Session) runBatch(tx *engine.Tx) error {
	s.useTx(tx)
	b := &s.batch
	startTick := s.executor.ticks.Load()

	for b.to = b.from; b.to < len(b.calls); {
		c := &b.calls[b.to]
		b.to++
		c.failed = false // This may be the call's second attempt.

		s.limitWriteSize()
		err := s.invokeOrUndo(c)
		b.needsMemory = errors.Is(err, protocol.ErrNoMemory)
		b.unfinished = b.needsMemory || errors.Is(err, datacmd.ErrUnfinished)
		if b.unfinished {
			break
		}
		if err != nil {
			s.failCall(c, err)
		}

		// The time is checked too, because calls can take long and yet log nothing.
		// SETNX of a key that has a large value is one example.
		tookLong := s.executor.fullTickSince(startTick)
		if tookLong || tx.LoggedBytes() >= maxBatchLogBytes || s.out.Full() || tx.Err() != nil {
			break
		}
	}
	return nil
}

// chargeBatchMemory makes the client's account pay for exactly the present capacity
// of the batch.
func (s *Session) chargeBatchMemory() {
	b := &s.batch
	size := cap(b.calls) * callBytes
	if size > b.charged {
		s.account.ForceAcquire(size - b.charged)
	} else {
		s.account.Release(b.charged - size)
	}
	b.charged = size
}

// trimBatch frees the memory of an empty batch that has grown large.
func (s *Session) trimBatch() {
	if cap(s.batch.calls) > idleBatchCalls {
		s.batch.calls = nil
		s.chargeBatchMemory()
	}
}
