package command

import (
	"bytes"
	"errors"

	"github.com/ssdbjet/ssdbjet/internal/engine"
	"github.com/ssdbjet/ssdbjet/internal/proto"
)

// A transaction is the calls between MULTI and EXEC.
type transaction struct {
	calls       []call
	args, bytes int
	writes      bool
	spoiled     bool // a call was refused, so EXEC will run none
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
	case c.is(modeAlone) || c.dialect == proto.Native:
		refused = misuse("Command not allowed inside a transaction")
	case t.args > MaxArgs || t.bytes > MaxRequest:
		refused = misuse("a transaction may have at most %d arguments and %d MiB; split it", MaxArgs, MaxRequest>>20)
	case c.is(modeWrite):
		t.writes = true
		if err := s.exec.node.AdmitWrite(); err != nil {
			refused = refuseWrite(err)
		}
	}
	if refused != nil {
		t.spoiled, t.calls = true, nil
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
	s.multi = nil
	switch {
	case t == nil:
		return misuse("EXEC without MULTI")
	case t.spoiled:
		return &refusal{code: "EXECABORT", text: "Transaction discarded because of previous errors."}
	case t.writes:
		return s.write(func(tx *engine.Tx) error {
			s.v, s.tx = &tx.View, tx
			return t.run(s)
		})
	}
	return s.read(&call{variant: &variant{form: form{run: func(s *Session, _ [][]byte) error { return t.run(s) }}}})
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
		if s.v.Err() != nil || errors.Is(err, proto.ErrReplyTooLarge) {
			return err
		}
		if err != nil {
			s.fail(err)
		}
		s.record(c, 0, err != nil) // the time is EXEC's
	}
	return nil
}
