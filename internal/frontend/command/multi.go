package command

import (
	"bytes"
	"errors"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A transaction is the calls between MULTI and EXEC.
type transaction struct {
	calls       []call
	args, bytes int
	charged     int // to the Session's account
	writes      bool
	spoiled     bool // a call was refused, so EXEC will run none
}

// A queued call takes queuedCallBytes, for itself and for a short reply, and
// queuedArgBytes for each argument on top of its bytes.
const (
	queuedCallBytes = 128
	queuedArgBytes  = 32
)

// drop frees the queued calls.
func (t *transaction) drop(s *Session) {
	s.account.Release(t.charged)
	t.calls = nil
	t.charged = 0
}

// pay waits for the memory to queue a call with these arguments.
func (t *transaction) pay(s *Session, args [][]byte) error {
	size := queuedCallBytes
	for _, arg := range args {
		size += queuedArgBytes + len(arg)
	}
	err := s.account.Acquire(s.ctx, size)
	if err == nil {
		t.charged += size
	}
	return err
}

func multi(s *Session, _ [][]byte) error {
	if s.multi != nil {
		return misuse("MULTI calls can not be nested")
	}
	s.multi = new(transaction)
	s.w.OK()
	return nil
}

func discard(s *Session, _ [][]byte) error {
	if s.multi == nil {
		return misuse("DISCARD without MULTI")
	}
	s.multi.drop(s)
	s.multi = nil
	s.w.OK()
	return nil
}

// enqueue adds a call to the transaction, unless it was refused.
func (s *Session) enqueue(c *call, refused error) {
	t := s.multi
	t.args += 1 + len(c.args)
	for _, arg := range c.args {
		t.bytes += len(arg)
	}
	switch {
	case refused != nil:
	case c.is(modeAlone) || c.dialect == protocol.Native:
		refused = misuse("Command not allowed inside a transaction")
	case t.args > MaxArgs || t.bytes > MaxRequest:
		refused = misuse("a transaction may have at most %d arguments and %d MiB; split it", MaxArgs, MaxRequest>>20)
	case c.is(modeWrite):
		t.writes = true
		if err := s.exec.node.AdmitWrite(); err != nil {
			refused = refuseWrite(err)
		}
	}
	if refused == nil && !t.spoiled {
		refused = t.pay(s, c.args)
	}
	if refused != nil {
		t.spoiled = true
		t.drop(s)
		s.fail(refused)
		s.count(c, true)
		return
	}
	if !t.spoiled {
		kept := *c
		kept.args = make([][]byte, len(c.args))
		for i, arg := range c.args {
			kept.args[i] = bytes.Clone(arg)
		}
		t.calls = append(t.calls, kept)
	}
	s.w.Status("QUEUED")
}

func exec(s *Session, _ [][]byte) error {
	t := s.multi
	if t == nil {
		return misuse("EXEC without MULTI")
	}
	s.multi = nil
	defer t.drop(s)
	switch {
	case t.spoiled:
		return &refusal{code: "EXECABORT", text: "Transaction discarded because of previous errors."}
	case t.writes:
		return t.write(s)
	}
	return s.read(&call{variant: &variant{form: form{run: func(s *Session, _ [][]byte) error { return t.run(s) }}}})
}

// write runs the calls as one write. If their replies lack memory, it undoes
// them, waits for it away from the writer, and begins again.
func (t *transaction) write(s *Session) error {
	mark := s.w.Savepoint()
	for {
		err := s.write(cost(t.calls), func(tx *engine.Tx) error {
			s.v = &tx.View
			s.tx = tx
			s.limitLog()
			s.writeMeter = newWriteMeter(tx)
			metered := engine.MeteredReader{Meter: s.writeMeter}
			metered.Attach(s.v)
			err := t.run(s)
			metered.Detach(s.v)
			s.writeMeter = nil
			return err
		})
		if errors.Is(err, errLongWrite) {
			return errLongWrite // without the engine's words about a failed read
		}
		if !errors.Is(err, protocol.ErrNoMemory) {
			return err
		}
		s.w.Rollback(mark)
		if err := s.w.WaitForMemory(s.ctx, maxHeld); err != nil {
			return err
		}
	}
}

// run runs the calls on one View or Tx. As in Redis, the error of one is its
// reply and does not stop the others.
func (t *transaction) run(s *Session) error {
	s.w.Array(len(t.calls))
	for i := range t.calls {
		c := &t.calls[i]
		err := errUnfinished
		for errors.Is(err, errUnfinished) && s.v.Err() == nil {
			err = s.attempt(c)
		}
		s.sweep = sweep{}
		if s.v.Err() != nil || errors.Is(err, protocol.ErrReplyTooLarge) || errors.Is(err, protocol.ErrNoMemory) {
			return err
		}
		if s.writeMeter != nil && s.writeMeter.check() != nil {
			return errLongWrite
		}
		if err != nil {
			s.fail(err)
		}
		c.failed = err != nil
	}
	for i := range t.calls {
		s.record(&t.calls[i], 0, t.calls[i].failed) // the time is EXEC's
	}
	return nil
}
