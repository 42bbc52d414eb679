package command

import (
	"errors"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file makes one engine write, for a batch or for a transaction.
//
// Commands give their replies while the write is running, before it is known to
// succeed. So the replies are held in the buffer, and may be sent only once the
// write has been committed and acknowledged.

const (
	// maxHeldReplyBytes bounds the replies that wait for one commit.
	maxHeldReplyBytes = 128 << 20
	// largeWriteBytes is the size from which a write is large. Large writes of all
	// clients enter the engine one at a time, so that a small write waits for at most
	// one of them.
	largeWriteBytes = 256 << 10
	// argOverheadBytes is added to the size of each argument, for the row that the
	// argument may become.
	argOverheadBytes = 16
)

// estimateWriteSize estimates the bytes that calls hand to the engine.
func estimateWriteSize(calls []call) int {
	size := 0
	for i := range calls {
		for _, arg := range calls[i].args {
			size += argOverheadBytes + len(arg)
		}
	}
	return size
}

// admitWrite returns an error if the node does not accept writes at present.
func (s *Session) admitWrite() error {
	if err := s.executor.node.AdmitWrite(); err != nil {
		return &reply.Error{Kind: reply.ReadOnly, Text: err.Error()}
	}
	return nil
}

// write runs run on the engine's writing goroutine, and returns once the write is
// committed and acknowledged. If it fails, the caller must roll back the replies that
// run has given. size is the write's size as far as the requests show it.
//
// run must call useTx and limitWriteSize, and may be called twice.
func (s *Session) write(size int, run func(*engine.Tx) error) error {
	repliesStart := s.out.Savepoint()
	progress := s.data.Progress

	err := s.tryWrite(size, run)
	if tooLarge, ok := errors.AsType[*engine.LogLimitError](err); ok {
		// A small request, such as an APPEND to a large value, has turned out to be a
		// large write. The engine has rolled it back. Run it again as a large one.
		s.out.Rollback(repliesStart)
		s.data.Progress = progress
		err = s.tryWrite(tooLarge.Bytes, run)
	}
	if err != nil {
		return err
	}
	return s.executor.node.Acknowledge(s.ctx, s.lastWrite)
}

// tryWrite makes one call of Engine.Write.
func (s *Session) tryWrite(size int, run func(*engine.Tx) error) error {
	e := s.executor
	s.isLargeWrite = size >= largeWriteBytes
	if s.isLargeWrite {
		if e.opts.Memory.BeginWrite(s.ctx, size) != nil {
			return engine.ErrClosed
		}
		defer e.opts.Memory.EndWrite()
	}
	if size >= largeValueBytes {
		e.readLimiter.ObserveLargeValue()
	}

	if s.ctx.Err() != nil {
		return engine.ErrClosed
	}
	if err := s.admitWrite(); err != nil {
		return err
	}

	s.out.Hold(maxHeldReplyBytes)
	position, err := e.store.Write(run)
	s.out.Release()
	s.data.View = nil
	s.data.Tx = nil
	if err != nil {
		return err
	}
	s.lastWrite = position
	return nil
}

// useTx makes commands read from and write to tx, until the engine write ends.
func (s *Session) useTx(tx *engine.Tx) {
	s.data.View = &tx.View
	s.data.Tx = tx
}

// limitWriteSize makes the write fail with an engine.LogLimitError if what follows
// would be a large write, unless it already has the slot for one.
func (s *Session) limitWriteSize() {
	if !s.isLargeWrite {
		s.data.Tx.LimitLog(largeWriteBytes)
	}
}
