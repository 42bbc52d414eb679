package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// Conn is the connection under a Session.
type Conn interface {
	io.Writer
	// Wait calls wait with a context that ends if the client hangs up or the
	// server stops.
	Wait(wait func(context.Context))
	// Lend hands the connection to use, with a context that ends if the server stops.
	Lend(use func(context.Context, net.Conn) error) error
	// Gone reports whether the client has closed the connection. To tell that from
	// a client that has only stopped sending, it calls probe, which sends a byte.
	Gone(probe func()) bool
}

// A call is a request that has been matched to the table.
type call struct {
	*variant
	cmd     *command
	args    [][]byte
	dialect protocol.Dialect
	failed  bool
}

// A Session is one connection's commands. Its methods are for one goroutine.
type Session struct {
	exec *Executor
	ctx  context.Context
	conn Conn
	peer netip.AddrPort
	w    *protocol.Writer

	account    *budget.Account
	meter      readMeter
	writeMeter *writeMeter // nil but in a transaction that writes
	firstTick  int64       // when this pipeline began

	id             uint64
	name           string
	authenticated  bool
	ignoreKeyRange bool
	quit           bool
	written        binlog.Position // of this connection's last write
	multi          *transaction
	listener       listener

	batch   batch
	hasTurn bool          // the write under way is the one large write
	clock   time.Duration // when the last command ended, if it was in this pipeline

	// What a handler works with. tx is nil for a read.
	v       *engine.View
	tx      *engine.Tx
	sweep   sweep
	scratch binlog.Key

	reading call
	// These are bound once, since a closure for each command would be garbage.
	readFn  func(*engine.View) error
	writeFn func(*engine.Tx) error
}

// NewSession returns the Session of a new connection. When ctx ends, writes
// stop waiting to be acknowledged, and reads stop. The caller closes account
// after the Session.
func (e *Executor) NewSession(ctx context.Context, conn Conn, peer netip.AddrPort, account *budget.Account) *Session {
	s := &Session{exec: e, ctx: ctx, conn: conn, peer: peer, account: account}
	s.w = protocol.NewWriter(output{s})
	s.w.SetAccount(account)
	s.meter.s = s
	s.meter.view.Meter = &s.meter
	s.meter.suspend = s.meter.view.Suspend
	s.id, s.authenticated = e.accepted.Add(1), len(e.passwords) == 0
	s.readFn = s.runRead
	s.writeFn = s.runWrites
	e.open.Add(1)
	return s
}

// Close ends the Session, but leaves its connection open.
func (s *Session) Close() { s.exec.open.Add(-1) }

// Authenticated reports whether the client may run commands.
func (s *Session) Authenticated() bool { return s.authenticated }

// Handle takes the next request, and reports whether the connection goes on.
// Consecutive writes are gathered to run as one, so req must stay valid until
// Flush.
func (s *Session) Handle(req protocol.Request) bool {
	if s.clock == 0 {
		s.clock = time.Since(s.exec.started)
		s.firstTick = s.exec.ticks.Load()
	}
	c := call{cmd: s.exec.table.find(req.Args[0]), args: req.Args[1:]}
	c.variant, c.dialect = c.cmd.pick(c.args, req.RESP)
	err := s.check(&c, req.Args[0])
	if err == nil && s.multi == nil && c.is(modeWrite) {
		if s.batch.calls = append(s.batch.calls, c); len(s.batch.calls) == maxBatch {
			s.commit()
		}
		return s.w.Err() == nil
	}
	s.commit()
	s.w.Dialect = c.dialect
	switch {
	case s.multi != nil && (err != nil || !c.is(modeAtOnce)):
		s.enqueue(&c, err)
	case err != nil:
		s.fail(err)
		s.count(&c, true)
	default:
		s.run(&c)
	}
	s.flushIfFull()
	return s.w.Err() == nil && !s.quit
}

// Flush runs the gathered writes and sends all replies.
func (s *Session) Flush() error {
	s.commit()
	s.settleBatch()
	s.clock = 0
	return s.w.Flush()
}

// Reject answers input that is no request.
func (s *Session) Reject(resp bool, why error) {
	s.commit()
	s.w.Dialect = protocol.Native
	if resp {
		s.w.Dialect = protocol.Redis
	}
	switch {
	case errors.Is(why, budget.ErrRefused):
		s.fail(why)
	case s.authenticated:
		s.fail(misuse("%v", why))
	default:
		s.fail(&refusal{errNoAuth.status, errNoAuth.code, fmt.Sprintf("Authentication required. Until then: %v", why)})
	}
}

func (s *Session) flushIfFull() {
	if s.w.Full() {
		_ = s.w.Flush() // the error stays in the Writer
		s.clock = time.Since(s.exec.started)
	}
}

// check returns why a call must not run, as far as that is known without the store.
func (s *Session) check(c *call, name []byte) error {
	native := c.dialect == protocol.Native
	switch {
	case !s.authenticated && (c.variant == nil || !c.is(modeOpen)):
		return errNoAuth
	case c.variant == nil && native:
		return misuse("Unknown Command: %.64s", name)
	case c.variant == nil:
		return misuse("unknown command '%.64s'", name)
	case !c.fits(len(c.args)) && native:
		return misuse("wrong number of arguments; use: %s", c.syntax)
	case !c.fits(len(c.args)):
		return misuse("wrong number of arguments for '%s' command", c.cmd.name)
	case s.Subscribed() && !c.is(modeListener):
		return misuse("Can't execute '%s': only SUBSCRIBE, UNSUBSCRIBE, PING and QUIT are allowed in this context", c.cmd.name)
	case s.exec.opts.ReadOnly && c.is(modeWrite|modeChanges):
		return refuseWrite(fmt.Errorf("Forbidden Command: %s: this server is read-only", c.cmd.name)) //nolint:staticcheck // SSDB's words
	case c.oneKey && !s.ignoreKeyRange && !s.exec.keyRange.Load().holds(c.args[0]):
		return errOutOfRange
	}
	return c.checkNames(c.args, c.dialect != protocol.Redis && c.is(modeCreates))
}

// run runs a call on the connection's own goroutine.
func (s *Session) run(c *call) {
	if c.is(modeWaits) {
		_ = s.w.Flush() // the error stays in the Writer
	}
	mark := s.w.Savepoint()
	var err error
	if c.is(modePoint | modeSnapshot) {
		err = s.read(c)
	} else {
		err = c.run(s, c.args)
	}
	if err != nil {
		if !c.is(modeWaits) { // those send nothing but whole packets
			s.w.Rollback(mark)
		}
		s.w.Dialect = c.dialect
		s.fail(err)
	}
	s.count(c, err != nil)
}

func (s *Session) read(c *call) error {
	if err := s.exec.node.AdmitRead(); err != nil {
		return refuseRead(err)
	}
	if s.meter.gone {
		return errClientGone
	}
	s.reading = *c
	defer func() {
		s.reading.args = nil
		s.v = nil
	}()
	var err error
	if c.is(modePoint) {
		err = s.exec.store.ReadLatest(s.readFn)
	} else {
		err = s.exec.store.Read(s.readFn)
	}
	return cmp.Or(s.meter.finish(), err)
}

func (s *Session) runRead(v *engine.View) error {
	s.v = v
	s.meter.view.Attach(v)
	defer s.meter.view.Detach(v)
	return s.reading.run(s, s.reading.args)
}

// count records a call that ends now.
func (s *Session) count(c *call, failed bool) {
	now := time.Since(s.exec.started)
	s.record(c, now-s.clock, failed)
	s.clock = now
}

func (s *Session) record(c *call, took time.Duration, failed bool) {
	s.exec.counters[c.cmd.id].add(took, failed)
	if slow := s.exec.opts.SlowLog; slow > 0 && took >= slow && s.authenticated && c.variant != nil && !c.is(modeWaits) {
		s.logSlow(c.cmd, c.args, took)
	}
}

// more reports whether a scan that writes its reply should go on.
func (s *Session) more() bool { return s.w.Err() == nil && s.v.Err() == nil }
