package command

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/budget"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/datacmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/servercmd"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A Session runs the commands of one connection. The server calls Handle for each
// request that has arrived, and then Flush. The requests between two calls of Flush
// are a pipeline. The methods are for one goroutine, except for OnWriteStall.
type Session struct {
	executor *Executor
	ctx      context.Context
	conn     Conn
	// account pays for all memory that the connection holds.
	account *budget.Account
	// out buffers the encoded replies, and encoder gives commands typed access to it.
	out     *protocol.Writer
	encoder encoder

	// data is what data commands work with, and client is what server commands do.
	data   datacmd.Context
	client *servercmd.Client

	// batch holds the writes of this pipeline that have not run yet.
	batch batch
	// transaction is not nil between MULTI and EXEC.
	transaction *transaction
	// currentRead is the call that read is running.
	currentRead call
	// lastWrite is the store's position after this connection's last write.
	lastWrite binlog.Position
	// isLargeWrite says that the write under way has the one slot for a large write.
	isLargeWrite bool
	// closing says that the connection must close after the replies so far.
	closing bool

	readMeter readMeter
	// writeMeter is nil except while a transaction that writes is running.
	writeMeter *writeMeter

	// pipelineStartTick is Executor.ticks at the start of this pipeline.
	pipelineStartTick int64
	// lastCallEnd is the time at which the previous call of this pipeline ended, or
	// at which the pipeline began. It is 0 between pipelines.
	lastCallEnd time.Duration

	// These hold the methods runRead and runBatch. Making a method value for each
	// command would allocate.
	runReadFunc  func(*engine.View) error
	runBatchFunc func(*engine.Tx) error
}

// NewSession returns the Session of a new connection from addr. When ctx ends, reads
// stop, and writes stop waiting for their acknowledgement. The caller must close
// account after it has closed the Session.
func (e *Executor) NewSession(ctx context.Context, conn Conn, addr netip.AddrPort, account *budget.Account) *Session {
	s := &Session{executor: e, ctx: ctx, conn: conn, account: account}
	s.out = protocol.NewWriter(connWriter{s})
	s.out.SetAccount(account)
	s.encoder.Writer = s.out
	s.readMeter.init(s)
	s.runReadFunc = s.runRead
	s.runBatchFunc = s.runBatch

	s.data = datacmd.Context{Reply: &s.encoder, Meter: commandMeter{s}, Cursors: &e.cursors}
	id := e.accepted.Add(1)
	s.client = e.server.NewClient(serverSession{s}, &s.encoder, id, addr)

	e.open.Add(1)
	return s
}

// Close ends the Session, but leaves its connection open.
func (s *Session) Close() { s.executor.open.Add(-1) }

// Authenticated reports whether the client may run commands.
func (s *Session) Authenticated() bool { return s.client.Authenticated() }

// Subscribed reports whether the client has subscribed to a channel. The server
// must then call AnnounceLeader regularly.
func (s *Session) Subscribed() bool { return s.client.Subscribed() }

// Handle takes the next request, and reports whether the connection should stay
// open. Consecutive writes are collected and run together, so req must stay valid
// until Flush.
func (s *Session) Handle(req protocol.Request) bool {
	if s.lastCallEnd == 0 {
		s.lastCallEnd = s.executor.now()
		s.pipelineStartTick = s.executor.ticks.Load()
	}

	name := req.Args[0]
	c := call{command: s.executor.table.find(name), args: req.Args[1:]}
	c.entry, c.dialect = c.command.resolve(c.args, req.RESP)
	err := s.check(&c, name)

	if err == nil && s.transaction == nil && c.Writes() {
		s.addToBatch(&c)
		return s.out.Err() == nil
	}

	// Any other request must see the writes before it, and be answered after them.
	s.commitBatch()
	s.out.Dialect = c.dialect
	switch {
	case s.transaction != nil && (err != nil || !c.Has(spec.NotQueued)):
		s.enqueue(&c, err)
	case err != nil:
		s.replyError(err)
		s.countNow(&c, true)
	default:
		s.runNow(&c)
	}
	s.flushIfFull()
	return s.out.Err() == nil && !s.closing
}

// runNow runs a call that is not batched, on the connection's own goroutine.
func (s *Session) runNow(c *call) {
	if c.Has(spec.Blocking) {
		_ = s.out.Flush() // The Writer keeps the error.
	}

	replyStart := s.out.Savepoint()
	var err error
	if c.Has(spec.PointRead | spec.SnapshotRead) {
		err = s.read(c)
	} else {
		err = s.invoke(c)
	}

	if err != nil {
		// A blocking command may have sent progress messages, which cannot be rolled
		// back. Those are complete packets, so an error may follow them.
		if !c.Has(spec.Blocking) {
			s.out.Rollback(replyStart)
		}
		s.out.Dialect = c.dialect // EXEC leaves the dialect of its last command.
		s.replyError(err)
	}
	s.countNow(c, err != nil)
}

// Flush ends a pipeline. It runs the collected writes and sends all replies.
func (s *Session) Flush() error {
	s.commitBatch()
	s.chargeBatchMemory()
	s.lastCallEnd = 0
	return s.out.Flush()
}

// flushIfFull sends the replies so far if the buffer is full. The time that this
// takes is not counted as the next call's latency.
func (s *Session) flushIfFull() {
	if s.out.Full() {
		_ = s.out.Flush() // The Writer keeps the error.
		s.lastCallEnd = s.executor.now()
	}
}

// Reject answers input that could not be read as a request, after the requests
// before it. resp says which protocol the input seemed to be in.
func (s *Session) Reject(resp bool, cause error) {
	s.commitBatch()
	s.out.Dialect = protocol.Native
	if resp {
		s.out.Dialect = protocol.Redis
	}

	switch {
	case errors.Is(cause, budget.ErrRefused):
		s.replyError(cause)
	case s.client.Authenticated():
		s.replyError(reply.BadRequestf("%v", cause))
	default: // Requests have much lower limits before authentication.
		s.replyError(reply.Errorf(reply.NoAuth, "Authentication required. Until then: %v", cause))
	}
}

// AnnounceLeader tells a subscriber of +switch-master about a leader that it has
// not been told about yet. Flush sends the message.
func (s *Session) AnnounceLeader() {
	if message := s.client.LeaderAnnouncement(); message != nil {
		s.out.Dialect = protocol.Redis
		s.out.Strings(message...)
	}
}

// OnWriteStall tells the Session that its client is slow to take a reply. It frees the
// memory that the current read can do without. Another goroutine may call it, but
// only while the Session is inside its Conn's Write.
func (s *Session) OnWriteStall() { s.readMeter.reader.Suspend() }

// Trim frees the buffers that the Session keeps only for speed. Call it after Flush.
func (s *Session) Trim() {
	s.out.Trim()
	s.trimBatch()
	s.data.Trim(uncountedValueBytes)
}

// connWriter is where the Session's protocol.Writer sends its bytes.
type connWriter struct{ session *Session }

// Write first gives up the Session's slot in the read limiter, because a slow client
// must not keep others out of the store.
func (w connWriter) Write(p []byte) (int, error) {
	w.session.readMeter.releaseSlot()
	return w.session.conn.Write(p)
}

// serverSession is the Session as server commands see it. It implements
// servercmd.Session, which describes its methods.
type serverSession struct{ session *Session }

func (s serverSession) Context() context.Context { return s.session.ctx }

func (s serverSession) Wait(wait func(context.Context)) { s.session.conn.Wait(wait) }

func (s serverSession) LastWrite() binlog.Position { return s.session.lastWrite }

func (s serverSession) Stream(name string, args [][]byte) error { return s.session.stream(name, args) }

func (s serverSession) CloseAfterReply() { s.session.closing = true }

func (s serverSession) SendProgress(message []byte) error {
	out := s.session.out
	if out.Dialect == protocol.Native { // RESP has no progress messages.
		out.More(message)
	}
	return out.Flush()
}
