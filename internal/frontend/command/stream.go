package command

import (
	"context"
	"net"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// stream lets the node answer by itself.
func stream(name string) handler {
	return func(s *Session, args [][]byte) error {
		if s.w.Dialect != protocol.Native {
			return misuse("%s answers only in SSDB's native protocol", name)
		}
		if err := s.exec.node.AdmitRead(); err != nil {
			return refuseRead(err)
		}
		s.w.Trim()
		return s.conn.Lend(func(ctx context.Context, conn net.Conn) error {
			lent := newStream(s, conn)
			defer lent.end()
			err := s.exec.node.Stream(ctx, lent, append([][]byte{[]byte(name)}, args...))
			if s.quit = err != nil; s.quit && lent.used {
				s.exec.opts.Logger.Debug("a stream to a client ended", "command", name, "client", s.peer, "error", err)
				return nil
			}
			return err
		})
	}
}

// A Stream is the connection that Node.Stream is handed. What is read from the
// store through it takes turns with other reads, and is paid for from the memory
// of its client. Its methods are for one goroutine.
type Stream struct {
	net.Conn
	s    *Session
	used bool // something has been written

	value   valueMeter
	log     peakMeter
	buffers int // see Reserve
}

func newStream(s *Session, conn net.Conn) *Stream {
	c := &Stream{Conn: conn, s: s}
	c.value.stream, c.log.stream = c, c
	s.meter.lent = true
	s.meter.view.Meter = &c.value
	return c
}

func (c *Stream) end() {
	c.s.account.Release(c.buffers)
	c.log.release()
	m := &c.s.meter
	_ = m.finish() // the node has had the error
	m.lent = false
	m.view.Meter = m
}

// Write fails once a read has been refused, since what was made from that read
// may be incomplete.
func (c *Stream) Write(p []byte) (int, error) {
	if err := c.s.meter.err; err != nil {
		return 0, err
	}
	c.Pause()
	c.used = true
	c.value.sent = true
	return c.Conn.Write(p)
}

// Pause lets other reads into the store. It comes before a wait inside View.
func (c *Stream) Pause() { c.s.meter.leave() }

// Reserve waits until the caller may hold this many bytes of its own, in place of
// what it reserved before. It reports whether it may; if not, Write fails.
func (c *Stream) Reserve(bytes int) bool {
	if c.price(bytes) > c.buffers {
		return c.tryPay(&c.buffers, bytes) || c.pay(&c.buffers, bytes) == nil
	}
	c.s.account.Release(c.buffers - c.price(bytes))
	c.buffers = c.price(bytes)
	return true
}

// View is the engine's Read. A value is paid for until a Write has followed it
// and the next one is read.
func (c *Stream) View(fn func(*engine.View) error) error {
	m := &c.s.meter
	defer c.value.release()
	defer m.leave()
	return c.s.exec.store.Read(func(v *engine.View) error {
		m.view.Attach(v)
		defer m.view.Detach(v)
		return fn(v)
	})
}

// ReadLog calls use with the records of the engine's ReadLog, which are paid for
// until it returns.
func (c *Stream) ReadLog(after binlog.Position, limit int, use func(records [][]byte) error) error {
	defer c.log.release()
	records, err := c.s.exec.store.ReadLogMetered(after, limit, &c.log)
	c.Pause()
	if err != nil {
		return err
	}
	return use(records)
}

// UnderPressure reports whether other clients lack memory.
func (c *Stream) UnderPressure() bool { return c.s.exec.opts.Memory.UnderPressure() }

// Trim gives back what Reserve has taken, and the unused credit.
func (c *Stream) Trim() {
	c.Reserve(0)
	c.s.account.Trim()
}

// price is what holding this many bytes costs. It has a ceiling, because a slave
// could never get past a commit that the budget has no room for.
func (c *Stream) price(bytes int) int {
	return int(min(int64(bytes), c.s.exec.opts.Memory.Limit()/8*3))
}

// tryPay raises paid to the price of bytes, if that needs no waiting.
func (c *Stream) tryPay(paid *int, bytes int) bool {
	price := c.price(bytes)
	if price > *paid && !c.s.account.TryAcquire(price-*paid) {
		return false
	}
	*paid = max(*paid, price)
	return true
}

// pay waits to raise paid to the price of bytes.
func (c *Stream) pay(paid *int, bytes int) error {
	m := &c.s.meter
	price := max(*paid, c.price(bytes))
	m.leave()
	m.view.Suspend()
	if m.err == nil {
		m.err = c.s.account.Acquire(c.s.ctx, price-*paid)
	}
	if m.err == nil {
		*paid = price
	}
	return m.err
}

// A peakMeter pays for the largest amount that it is told of.
type peakMeter struct {
	stream *Stream
	paid   int
}

// Step implements engine.Meter.
func (m *peakMeter) Step() error { return m.stream.s.meter.Step() }

// Keep implements engine.Meter.
func (m *peakMeter) Keep(bytes int) bool {
	if bytes >= largeValue {
		m.stream.s.exec.gate.ObserveLargeValue()
	}
	return m.stream.tryPay(&m.paid, bytes)
}

// Wait implements engine.Meter.
func (m *peakMeter) Wait(bytes int) error { return m.stream.pay(&m.paid, bytes) }

func (m *peakMeter) release() {
	m.stream.s.account.Release(m.paid)
	m.paid = 0
}

// A valueMeter is a peakMeter that stops paying for a large value once that has
// been sent, since a stream may go on for hours after it.
type valueMeter struct {
	peakMeter
	sent bool // a Write has followed the last value
}

// Keep implements engine.Meter. To free a large value it refuses the next one,
// since a scan keeps its buffer until it is suspended.
func (m *valueMeter) Keep(bytes int) bool {
	sent := m.sent
	m.sent = false
	if sent && m.paid >= largeValue && (bytes < m.paid/2 || m.stream.UnderPressure()) {
		return false
	}
	return m.peakMeter.Keep(bytes)
}

// Wait implements engine.Meter.
func (m *valueMeter) Wait(bytes int) error {
	m.stream.s.meter.view.Suspend()
	m.release()
	return m.peakMeter.Wait(bytes)
}
