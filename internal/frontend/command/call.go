package command

import (
	"cmp"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/datacmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/stats"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A call is a request that has been looked up in the table. This file checks a
// call, hands it to its command and counts it.
type call struct {
	// entry is nil if the request's name is no command in its protocol.
	*entry
	command *namedCommand
	// args are the arguments after the name.
	args    [][]byte
	dialect protocol.Dialect
	// failed says that the reply is an error. It is kept for a call that is counted
	// some time after it has run.
	failed bool
}

// family returns the family whose rules apply to the call.
func (c *call) family() spec.Family {
	if c.dialect == protocol.Redis {
		return spec.Redis
	}
	return spec.SSDB
}

// check returns why a call must not run, as far as that can be known without
// reading the store. name is the command's name as the client spelled it.
func (s *Session) check(c *call, name []byte) error {
	native := c.dialect == protocol.Native
	switch {
	case !s.client.Authenticated() && (c.entry == nil || !c.Has(spec.AllowedBeforeAuth)):
		return reply.ErrNoAuth
	case c.entry == nil && native:
		return reply.BadRequestf("Unknown Command: %.64s", name)
	case c.entry == nil:
		return reply.BadRequestf("unknown command '%.64s'", name)
	case !c.AcceptsArgCount(len(c.args)) && native:
		return reply.BadRequestf("wrong number of arguments; use: %s", c.Syntax)
	case !c.AcceptsArgCount(len(c.args)):
		return reply.BadRequestf("wrong number of arguments for '%s' command", c.Name)
	case s.client.Subscribed() && !c.Has(spec.AllowedWhileSubscribed):
		return reply.BadRequestf(
			"Can't execute '%s': only SUBSCRIBE, UNSUBSCRIBE, PING and QUIT are allowed in this context", c.Name)
	case s.executor.opts.ReadOnly && c.Has(spec.Write|spec.ChangesNode):
		return reply.Errorf(reply.ReadOnly, "Forbidden Command: %s: this server is read-only", c.Name)
	}

	if c.IsOnOnePlainKey() {
		if err := s.client.CheckKeyRange(c.args[0]); err != nil {
			return err
		}
	}
	ssdbLimits := c.family() == spec.SSDB && c.Has(spec.StoresNames)
	return c.CheckNames(c.args, ssdbLimits)
}

// invoke calls the handler of a call. Any view or transaction that it needs must
// already be in s.data.
func (s *Session) invoke(c *call) error {
	switch {
	case c.data != nil:
		s.data.Family = c.family()
		return c.data.Run(&s.data, c.args)
	case c.server != nil:
		return c.server.Run(s.client, c.family(), c.args)
	}
	return c.session(s)
}

// invokeOrUndo runs a call as one of several that share the open View or Tx. If the
// call fails, its writes and its partial reply are rolled back, and those of the
// other calls stay.
func (s *Session) invokeOrUndo(c *call) error {
	s.out.Dialect = c.dialect
	replyStart := s.out.Savepoint()

	tx := s.data.Tx
	var txStart engine.Savepoint
	if tx != nil {
		txStart = tx.Savepoint()
		tx.BeginCommand()
		defer tx.EndCommand()
	}

	err := cmp.Or(s.invoke(c), s.out.Err())
	if err == nil || errors.Is(err, datacmd.ErrUnfinished) {
		return err
	}

	s.out.Rollback(replyStart)
	if tx != nil {
		tx.Rollback(txStart)
	}
	return err
}

// countNow counts a call that ends now. Its latency is the time since the previous
// call of the pipeline ended, which saves one reading of the clock for each call.
func (s *Session) countNow(c *call, failed bool) {
	now := s.executor.now()
	s.count(c, now-s.lastCallEnd, failed)
	s.lastCallEnd = now
}

// count adds a call to the counters, and to the slow log if it was slow.
func (s *Session) count(c *call, latency time.Duration, failed bool) {
	e := s.executor
	e.counters[c.command.id].Add(latency, failed)

	if threshold := e.opts.SlowLog; threshold <= 0 || latency < threshold {
		return
	}
	if s.client.Authenticated() && c.entry != nil && !c.Has(spec.Blocking) {
		words := stats.Summarize(c.Name, c.args, c.command.isData)
		e.slowLog.Add(words, latency, s.client.Addr().String())
	}
}
