package command

import (
	"cmp"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/engine"
)

const (
	// A batch takes no more than maxBatch calls, and none after batchBytes of
	// binlog, so that one pipeline does not keep the writer from the others.
	maxBatch   = 1024
	batchBytes = 256 << 10
	// maxHeld bounds the replies that wait for one commit.
	maxHeld = 128 << 20
)

// errUnfinished is how a handler with modeSteps asks to be called again, after
// what it has written is committed. It has written no reply.
var errUnfinished = errors.New("more steps are needed")

// A batch is the consecutive writes of a pipeline.
type batch struct {
	calls []call
	// The engine's Write under way covers calls[from:to]. With unfinished, the
	// last of those has more to do.
	from, to   int
	unfinished bool
}

// commit runs the batch, in as few engine writes as it can.
func (s *Session) commit() {
	b := &s.batch
	if len(b.calls) == 0 {
		return
	}
	for b.from = 0; b.from < len(b.calls) && s.w.Err() == nil; b.from = b.to {
		b.to, b.unfinished = len(b.calls), false
		mark := s.w.Mark()
		if err := s.write(s.writeFn); err != nil {
			s.w.Rewind(mark)
			s.sweep = sweep{}
			for i := b.from; i < b.to; i++ {
				s.w.Dialect, b.calls[i].failed = b.calls[i].dialect, true
				s.fail(err)
			}
		} else if b.unfinished {
			b.to--
		}
		now := time.Since(s.exec.started)
		for i := b.from; i < b.to; i++ {
			s.record(&b.calls[i], now-s.clock, b.calls[i].failed)
		}
		if !b.unfinished {
			s.clock = now
		}
		s.flushIfFull()
	}
	clear(b.calls)
	b.calls = b.calls[:0]
}

// write runs fn on the engine's writer, and returns once the replies that fn
// wrote are true. After an error they must be taken back.
func (s *Session) write(fn func(*engine.Tx) error) error {
	if s.ctx.Err() != nil {
		return engine.ErrClosed
	}
	if err := s.exec.node.AdmitWrite(); err != nil {
		return refuseWrite(err)
	}
	s.w.Hold(maxHeld)
	position, err := s.exec.store.Write(fn)
	s.w.Release()
	s.v, s.tx = nil, nil
	if err != nil {
		return err
	}
	s.written = position
	return s.exec.node.Acknowledge(s.ctx, position)
}

func (s *Session) runWrites(tx *engine.Tx) error {
	s.v, s.tx = &tx.View, tx
	b := &s.batch
	for b.to = b.from; b.to < len(b.calls); {
		c := &b.calls[b.to]
		b.to++
		err := s.attempt(c)
		if b.unfinished = errors.Is(err, errUnfinished); err != nil && !b.unfinished {
			c.failed = true
			s.fail(err)
		}
		if b.unfinished || tx.Written() >= batchBytes || s.w.Full() || tx.Err() != nil {
			break
		}
	}
	return nil
}

// attempt runs a call on the open View or Tx. If it fails, nothing of it is left.
func (s *Session) attempt(c *call) error {
	s.w.Dialect = c.dialect
	mark := s.w.Mark()
	var before engine.Savepoint
	if s.tx != nil {
		before = s.tx.Save()
	}
	s.sweep.room = stepRows
	err := cmp.Or(c.run(s, c.args), s.w.Err())
	if errors.Is(err, errUnfinished) {
		return err
	}
	s.sweep = sweep{}
	if err != nil {
		s.w.Rewind(mark)
		if s.tx != nil {
			s.tx.Rollback(before)
		}
	}
	return err
}
