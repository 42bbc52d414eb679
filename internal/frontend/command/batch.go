package command

import (
	"cmp"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	// A batch takes no more than maxBatch calls, and none after batchBytes of
	// binlog, so that one pipeline does not keep the writer from the others.
	maxBatch   = 1024
	batchBytes = 256 << 10
	// maxHeld bounds the replies that wait for one commit.
	maxHeld = 128 << 20
	// Writes of largeWrite bytes or more go to the engine one at a time. An
	// argument counts argCost on top of its bytes, for the row that it may become.
	largeWrite = 256 << 10
	argCost    = 16
	// callBytes is the memory of a call, and idleCalls how many Trim keeps.
	callBytes = 48
	idleCalls = 16
)

// errUnfinished is how a handler with modeSteps asks to be called again, after
// what it has written is committed. It has written no reply.
var errUnfinished = errors.New("more steps are needed")

// A batch is the consecutive writes of a pipeline.
type batch struct {
	calls []call
	// The engine's Write under way covers calls[from:to]. With unfinished, the
	// last of those has more to do. With noRoom, that is because its reply needs
	// more memory.
	from, to           int
	unfinished, noRoom bool
	charged            int // for calls
}

// cost estimates the bytes that these calls hand to the engine.
func cost(calls []call) (bytes int) {
	for i := range calls {
		for _, arg := range calls[i].args {
			bytes += argCost + len(arg)
		}
	}
	return bytes
}

// settleBatch brings the account in line with the memory of the list of calls.
func (s *Session) settleBatch() {
	b := &s.batch
	size := cap(b.calls) * callBytes
	if size > b.charged {
		s.account.ForceAcquire(size - b.charged)
	} else {
		s.account.Release(b.charged - size)
	}
	b.charged = size
}

// commit runs the batch, in as few engine writes as it can.
func (s *Session) commit() {
	b := &s.batch
	if len(b.calls) == 0 {
		return
	}
	bytes := cost(b.calls)
	for b.from = 0; b.from < len(b.calls) && s.w.Err() == nil; b.from = b.to {
		b.to = len(b.calls)
		b.unfinished = false
		b.noRoom = false
		mark := s.w.Savepoint()
		if err := s.write(bytes, s.writeFn); err != nil {
			s.w.Rollback(mark)
			s.sweep = sweep{}
			for i := b.from; i < b.to; i++ {
				s.w.Dialect = b.calls[i].dialect
				b.calls[i].failed = true
				s.fail(err)
			}
		} else if b.unfinished && (!b.noRoom || s.makeRoom(&b.calls[b.to-1])) {
			b.to--
		}
		now := time.Since(s.exec.started)
		for i := b.from; i < b.to; i++ {
			s.record(&b.calls[i], now-s.clock, b.calls[i].failed)
		}
		if !b.unfinished {
			s.clock = now
		}
		if !b.noRoom { // a flush would give the room away
			s.flushIfFull()
		}
	}
	clear(b.calls)
	b.calls = b.calls[:0]
}

// makeRoom waits for the memory that c's reply needs, and reports whether c can
// run again. If not, it has answered c with the refusal.
func (s *Session) makeRoom(c *call) bool {
	err := s.w.WaitForMemory(s.ctx, maxHeld)
	if err != nil {
		c.failed = true
		s.fail(err)
	}
	return err == nil
}

// write runs fn on the engine's writer, and returns once the replies that fn
// wrote are true. After an error they must be taken back. bytes is fn's cost, as
// far as the request shows it. fn must call limitLog, and may be run twice.
func (s *Session) write(bytes int, fn func(*engine.Tx) error) error {
	mark := s.w.Savepoint()
	progress := s.sweep
	err := s.submit(bytes, fn)
	if large, ok := errors.AsType[*engine.LogLimitError](err); ok {
		// A small request has turned out to be a large write, and has been undone.
		s.w.Rollback(mark)
		s.sweep = progress
		err = s.submit(large.Bytes, fn)
	}
	if err != nil {
		return err
	}
	return s.exec.node.Acknowledge(s.ctx, s.written)
}

func (s *Session) submit(bytes int, fn func(*engine.Tx) error) error {
	s.hasTurn = bytes >= largeWrite
	if s.hasTurn {
		if s.exec.opts.Memory.BeginWrite(s.ctx, bytes) != nil {
			return engine.ErrClosed
		}
		defer s.exec.opts.Memory.EndWrite()
	}
	if bytes >= largeValue {
		s.exec.gate.ObserveLargeValue()
	}
	if s.ctx.Err() != nil {
		return engine.ErrClosed
	}
	if err := s.exec.node.AdmitWrite(); err != nil {
		return refuseWrite(err)
	}
	s.w.Hold(maxHeld)
	position, err := s.exec.store.Write(fn)
	s.w.Release()
	s.v = nil
	s.tx = nil
	if err == nil {
		s.written = position
	}
	return err
}

// limitLog keeps what follows from being a large write, unless that has its turn.
func (s *Session) limitLog() {
	if !s.hasTurn {
		s.tx.LimitLog(largeWrite)
	}
}

func (s *Session) runWrites(tx *engine.Tx) error {
	s.v = &tx.View
	s.tx = tx
	b := &s.batch
	began := s.exec.ticks.Load()
	for b.to = b.from; b.to < len(b.calls); {
		c := &b.calls[b.to]
		b.to++
		c.failed = false // it may be running again
		s.limitLog()
		err := s.attempt(c)
		b.noRoom = errors.Is(err, protocol.ErrNoMemory)
		b.unfinished = b.noRoom || errors.Is(err, errUnfinished)
		if err != nil && !b.unfinished {
			c.failed = true
			s.fail(err)
		}
		// Calls can take long and yet write nothing, as SETNX of a large value does.
		slow := s.exec.ticks.Load()-began > 1
		if b.unfinished || slow || tx.LoggedBytes() >= batchBytes || s.w.Full() || tx.Err() != nil {
			break
		}
	}
	return nil
}

// attempt runs a call on the open View or Tx. If it fails, nothing of it is left.
func (s *Session) attempt(c *call) error {
	s.w.Dialect = c.dialect
	mark := s.w.Savepoint()
	var before engine.Savepoint
	if s.tx != nil {
		before = s.tx.Savepoint()
		s.tx.BeginCommand()
		defer s.tx.EndCommand()
	}
	s.sweep.room = stepRows
	err := cmp.Or(c.run(s, c.args), s.w.Err())
	if errors.Is(err, errUnfinished) {
		return err
	}
	s.sweep = sweep{}
	if err != nil {
		s.w.Rollback(mark)
		if s.tx != nil {
			s.tx.Rollback(before)
		}
	}
	return err
}
