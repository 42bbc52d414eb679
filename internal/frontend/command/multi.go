package command

import (
	"bytes"
	"errors"

	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/datacmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A transaction is the calls that a client has queued between MULTI and EXEC. EXEC
// runs them all in one engine write, or on one snapshot if none of them writes.
type transaction struct {
	calls []call
	// args and bytes are the totals of all requests since MULTI.
	args, bytes int
	// charged is the number of bytes taken from the client's account for calls.
	charged int
	// writes says that at least one call writes.
	writes bool
	// aborted says that a call was rejected, so EXEC will run none of them.
	aborted bool
}

const (
	// queuedCallBytes is the memory of a queued call and of a short reply to it.
	queuedCallBytes = 128
	// queuedArgBytes is the memory of a queued argument in addition to its bytes.
	queuedArgBytes = 32
)

// transactionCommands is the table of the commands that the dispatcher implements itself.
func transactionCommands() []*entry {
	redis := func(syntax string, flags spec.Flags, keys spec.KeySpec, run func(*Session) error, doc string) *entry {
		return &entry{Spec: spec.New(spec.Redis, syntax, flags, keys, doc), session: run}
	}
	return []*entry{
		redis("MULTI", spec.NotQueued, spec.NoKeys, (*Session).multi, ""),
		redis("EXEC", spec.NotQueued, spec.NoKeys, (*Session).exec, "Makes one atomic commit, on replicas too"),
		redis("DISCARD", spec.NotQueued, spec.NoKeys, (*Session).discard, ""),
		redis("WATCH name [name ...]", spec.NoMulti, spec.EveryArg, (*Session).watch, "Always fails"),
		redis("UNWATCH", spec.NoFlags, spec.NoKeys, (*Session).unwatch, ""),
	}
}

func (s *Session) multi() error {
	if s.transaction != nil {
		return reply.BadRequestf("MULTI calls can not be nested")
	}
	s.transaction = new(transaction)
	s.out.OK()
	return nil
}

func (s *Session) discard() error {
	if s.transaction == nil {
		return reply.BadRequestf("DISCARD without MULTI")
	}
	s.transaction.release(s.account)
	s.transaction = nil
	s.out.OK()
	return nil
}

func (s *Session) watch() error {
	return errors.New("WATCH is not supported; use SET with NX or GET, or a counter")
}

func (s *Session) unwatch() error {
	s.out.OK()
	return nil
}

// release frees the queued calls.
func (t *transaction) release(account *budget.Account) {
	account.Release(t.charged)
	t.calls = nil
	t.charged = 0
}

// enqueue adds a call to the transaction. checkErr is the result of check. If the
// call is rejected, then or now, the whole transaction is aborted.
func (s *Session) enqueue(c *call, checkErr error) {
	t := s.transaction
	t.args += 1 + len(c.args)
	for _, arg := range c.args {
		t.bytes += len(arg)
	}

	err := checkErr
	if err == nil {
		err = s.checkQueueable(c)
	}
	// An aborted transaction still answers QUEUED, as in Redis, but keeps nothing.
	if err == nil && !t.aborted {
		err = s.keepCall(c)
	}

	if err != nil {
		t.aborted = true
		t.release(s.account)
		s.replyError(err)
		s.countNow(c, true)
		return
	}
	s.out.Status("QUEUED")
}

// checkQueueable returns why a call cannot be part of the transaction, or nil.
func (s *Session) checkQueueable(c *call) error {
	t := s.transaction
	switch {
	case c.Has(spec.NoMulti) || c.dialect == protocol.Native:
		return reply.BadRequestf("Command not allowed inside a transaction")
	case t.args > spec.MaxArgs || t.bytes > spec.MaxRequest:
		return reply.BadRequestf("a transaction may have at most %d arguments and %d MiB; split it",
			spec.MaxArgs, spec.MaxRequest>>20)
	case c.Writes():
		return s.admitWrite()
	}
	return nil
}

// keepCall waits for memory, and then adds a copy of the call to the transaction.
// The call's own arguments are valid only until the next Flush.
func (s *Session) keepCall(c *call) error {
	size := queuedCallBytes
	for _, arg := range c.args {
		size += queuedArgBytes + len(arg)
	}
	if err := s.account.Acquire(s.ctx, size); err != nil {
		return err
	}

	kept := *c
	kept.args = make([][]byte, len(c.args))
	for i, arg := range c.args {
		kept.args[i] = bytes.Clone(arg)
	}

	t := s.transaction
	t.charged += size
	t.calls = append(t.calls, kept)
	t.writes = t.writes || c.Writes()
	return nil
}

func (s *Session) exec() error {
	t := s.transaction
	if t == nil {
		return reply.BadRequestf("EXEC without MULTI")
	}
	s.transaction = nil
	defer t.release(s.account)

	switch {
	case t.aborted:
		return reply.Errorf(reply.ExecAborted, "Transaction discarded because of previous errors.")
	case t.writes:
		return t.write(s)
	}
	// To read, the transaction poses as a single call, which gets one snapshot.
	return s.read(&call{entry: &entry{session: t.runCalls}})
}

// write runs the calls as one engine write. If there is no memory for their replies,
// it rolls them all back, waits for the memory, and starts again. It must not wait
// inside the write, where it would block all other clients' writes.
func (t *transaction) write(s *Session) error {
	repliesStart := s.out.Savepoint()
	for {
		err := s.write(estimateWriteSize(t.calls), func(tx *engine.Tx) error { return t.runInTx(s, tx) })
		if errors.Is(err, errTransactionReadsTooMuch) {
			return errTransactionReadsTooMuch // The engine has wrapped it as a failed read.
		}
		if !errors.Is(err, protocol.ErrNoMemory) {
			return err
		}

		s.out.Rollback(repliesStart)
		if err := s.out.WaitForMemory(s.ctx, maxHeldReplyBytes); err != nil {
			return err
		}
	}
}

// runInTx runs the calls on the engine's writing goroutine, under a writeMeter.
func (t *transaction) runInTx(s *Session, tx *engine.Tx) error {
	s.useTx(tx)
	s.limitWriteSize()

	s.writeMeter = newWriteMeter(tx)
	reader := engine.MeteredReader{Meter: s.writeMeter}
	reader.Attach(&tx.View)
	err := t.runCalls(s)
	reader.Detach(&tx.View)
	s.writeMeter = nil
	return err
}

// runCalls runs the calls on the open View or Tx, and answers with an array of their
// replies. As in Redis, the error of one call is its reply and does not stop the
// others. Only a failed read, or a lack of room for the replies, fails them all.
func (t *transaction) runCalls(s *Session) error {
	view := s.data.View
	s.out.Array(len(t.calls))
	for i := range t.calls {
		c := &t.calls[i]

		// A command that works in steps takes them all now, so that it is atomic.
		err := datacmd.ErrUnfinished
		for errors.Is(err, datacmd.ErrUnfinished) && view.Err() == nil {
			err = s.invokeOrUndo(c)
		}
		s.data.Progress = datacmd.Progress{}

		noRoom := errors.Is(err, protocol.ErrReplyTooLarge) || errors.Is(err, protocol.ErrNoMemory)
		if view.Err() != nil || noRoom {
			return err
		}
		if s.writeMeter != nil && s.writeMeter.check() != nil {
			return errTransactionReadsTooMuch
		}
		if err != nil {
			s.replyError(err)
		}
		c.failed = err != nil
	}

	for i := range t.calls {
		s.count(&t.calls[i], 0, t.calls[i].failed) // Their time counts as EXEC's.
	}
	return nil
}
