package command

import (
	"context"
	"net"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A Stream is the connection that Node.Stream is given, to answer `dump` or
// `sync140`. It also gives access to the store. Reads through it share the read
// limiter with other clients' reads, and their memory is charged to the client's
// account. Its methods are for one goroutine.
type Stream struct {
	net.Conn
	session *Session
	// written says that something has been written to the connection.
	written bool

	// valueMeter charges for the values read in View, and logMeter for the records
	// of ReadLog.
	valueMeter valueMeter
	logMeter   peakMeter
	// reserved is the number of bytes charged by Reserve.
	reserved int
}

// stream hands the connection to the node, which answers the named command itself.
func (s *Session) stream(name string, args [][]byte) error {
	if s.out.Dialect != protocol.Native {
		return reply.BadRequestf("%s answers only in SSDB's native protocol", name)
	}
	if err := s.admitRead(); err != nil {
		return err
	}

	s.out.Trim()
	return s.conn.WithRawConn(func(ctx context.Context, conn net.Conn) error {
		stream := newStream(s, conn)
		defer stream.end()

		request := append([][]byte{[]byte(name)}, args...)
		err := s.executor.node.Stream(ctx, stream, request)
		s.closing = err != nil
		if err != nil && stream.written {
			// The client is in the middle of the stream, and could not parse an error reply.
			s.executor.opts.Logger.Debug("a stream to a client ended",
				"command", name, "client", s.client.Addr(), "error", err)
			return nil
		}
		return err
	})
}

// newStream puts the Stream's own meter in front of the Session's, until end.
func newStream(s *Session, conn net.Conn) *Stream {
	stream := &Stream{Conn: conn, session: s}
	stream.valueMeter.stream = stream
	stream.logMeter.stream = stream
	s.readMeter.streaming = true
	s.readMeter.reader.Meter = &stream.valueMeter
	return stream
}

// end releases the Stream's memory, and restores the Session's own meter.
func (s *Stream) end() {
	s.session.account.Release(s.reserved)
	s.logMeter.release()

	meter := &s.session.readMeter
	_ = meter.endCommand() // The node has already been given this error.
	meter.streaming = false
	meter.reader.Meter = meter
}

// Write sends p to the client. It fails once the meter has stopped a read, because
// p may have been made from that read and be incomplete.
func (s *Stream) Write(p []byte) (int, error) {
	if err := s.session.readMeter.err; err != nil {
		return 0, err
	}
	s.Pause()
	s.written = true
	s.valueMeter.sent = true
	return s.Conn.Write(p)
}

// Pause gives up the Stream's slot in the read limiter until its next read. Call it
// before waiting for anything inside View.
func (s *Stream) Pause() { s.session.readMeter.releaseSlot() }

// Reserve waits until the caller may hold this many bytes in buffers of its own. The
// amount replaces the one reserved before. Reserve reports whether it got the
// memory; if it did not, every later Write fails.
func (s *Stream) Reserve(bytes int) bool {
	cost := s.cost(bytes)
	if cost > s.reserved {
		return s.tryCharge(&s.reserved, bytes) || s.charge(&s.reserved, bytes) == nil
	}
	s.session.account.Release(s.reserved - cost)
	s.reserved = cost
	return true
}

// View calls read with a snapshot, as Engine.Read does. A value stays charged to the
// client until a Write has followed it and the next value is read.
func (s *Stream) View(read func(*engine.View) error) error {
	meter := &s.session.readMeter
	defer s.valueMeter.release()
	defer meter.releaseSlot()
	return s.session.executor.store.Read(func(view *engine.View) error {
		meter.reader.Attach(view)
		defer meter.reader.Detach(view)
		return read(view)
	})
}

// ReadLog calls use with the records that Engine.ReadLog returns. They are charged
// to the client until use returns.
func (s *Stream) ReadLog(after binlog.Position, limit int, use func(records [][]byte) error) error {
	defer s.logMeter.release()
	records, err := s.session.executor.store.ReadLogMetered(after, limit, &s.logMeter)
	s.Pause()
	if err != nil {
		return err
	}
	return use(records)
}

// UnderPressure reports whether other clients are short of memory.
func (s *Stream) UnderPressure() bool { return s.session.executor.opts.Memory.UnderPressure() }

// Trim gives back what Reserve has taken, and the account's unused credit.
func (s *Stream) Trim() {
	s.Reserve(0)
	s.session.account.Trim()
}
