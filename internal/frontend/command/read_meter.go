package command

import (
	"errors"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	// timeSliceWork is the work, in steps of a scan, after which a read lets other
	// reads into the store and checks whether its client is still connected.
	timeSliceWork = 1024
	// largeValueBytes is the size from which a value makes the read limiter admit
	// fewer reads at once.
	largeValueBytes = 1 << 20
	// uncountedValueBytes is the size up to which a value is not charged to the
	// client's account.
	uncountedValueBytes = 2 << 10
)

var errClientClosed = errors.New("the client has closed its connection")

// A readMeter limits the reads of one connection. The engine calls it at every step
// of a read, as an engine.Meter. It has three jobs:
//
//   - It holds a slot in the Executor's read limiter while the read is in the store,
//     and gives the slot up at the end of a time slice if other reads are waiting.
//   - It charges the client's account for the largest value that the read holds.
//   - It stops the read when the client has disconnected or the server is stopping.
type readMeter struct {
	session *Session
	// reader attaches the meter to a View.
	reader engine.MeteredReader
	// suspendScans holds reader.Suspend, so that Step allocates nothing.
	suspendScans func()

	// hasSlot says that the connection holds a slot in the read limiter.
	hasSlot bool
	// work is the work in this time slice, which may have begun in an earlier command.
	work int64
	// clientClosed says that the client has disconnected.
	clientClosed bool
	// streaming says that the connection carries a Stream, which a probe would corrupt.
	streaming bool

	// The remaining fields are reset at the end of each command.

	// charged is the number of bytes taken from the client's account.
	charged int
	// slices counts the time slices that have ended.
	slices int
	// err says why the meter has stopped the command.
	err error
}

func (m *readMeter) init(s *Session) {
	m.session = s
	m.reader.Meter = m
	m.suspendScans = m.reader.Suspend
}

// Step implements engine.Meter. It waits for a slot if the connection has none.
func (m *readMeter) Step() error {
	m.work++
	if m.work >= timeSliceWork {
		m.endTimeSlice()
	}
	if m.err == nil && !m.hasSlot {
		m.session.executor.readLimiter.Acquire(m.suspendScans)
		m.hasSlot = true
	}
	return m.err
}

func (m *readMeter) endTimeSlice() {
	s := m.session
	m.work = 0
	m.slices++
	if s.executor.readLimiter.Contended() {
		m.releaseSlot()
	}

	// Watching for a disconnect costs a goroutine, so it begins only once the
	// pipeline has been running for a while.
	if !m.clientClosed && !m.streaming && s.executor.fullTickSince(s.pipelineStartTick) {
		m.clientClosed = s.conn.ClientClosed(m.probe)
	}
	switch {
	case s.ctx.Err() != nil:
		m.err = engine.ErrClosed
	case m.clientClosed:
		m.err = errClientClosed
	}
}

// probe sends the next byte of the reply early, to which a closed socket answers
// with a reset. If the command has written nothing yet, that byte must be
// predicted. The prediction is safe only after a whole time slice within this
// command, by when it is past the lookups that could make its reply a null.
func (m *readMeter) probe() {
	var first byte
	if m.slices > 1 {
		first = m.session.currentRead.predictFirstByte()
	}
	m.session.out.Probe(first)
}

// Keep implements engine.Meter. It charges for a value if that needs no waiting.
func (m *readMeter) Keep(bytes int) bool {
	if bytes <= uncountedValueBytes {
		return true
	}
	m.work += int64(bytes / engine.WorkBytes)
	if bytes >= largeValueBytes {
		m.session.executor.readLimiter.ObserveLargeValue()
	}
	return m.tryCharge(bytes)
}

// tryCharge raises the command's charge to bytes, unless it would have to wait for
// that. It reports whether the charge is now at least bytes.
func (m *readMeter) tryCharge(bytes int) bool {
	if bytes > m.charged && !m.session.account.TryAcquire(bytes-m.charged) {
		return false
	}
	m.charged = max(m.charged, bytes)
	return true
}

// Wait implements engine.Meter. It waits until it can raise the command's charge to bytes.
func (m *readMeter) Wait(bytes int) error {
	m.leaveStore()
	m.err = m.session.account.Acquire(m.session.ctx, bytes-m.charged)
	if m.err == nil {
		m.charged = bytes
	}
	return m.err
}

// leaveStore prepares for a wait for memory. It gives up the slot, and frees the
// blocks that open scans hold.
func (m *readMeter) leaveStore() {
	m.releaseSlot()
	m.reader.Suspend()
}

// releaseSlot gives up the slot in the read limiter, until the next Step.
func (m *readMeter) releaseSlot() {
	if m.hasSlot {
		m.hasSlot = false
		m.session.executor.readLimiter.Release()
	}
}

// endCommand releases what the command held. It returns why the meter stopped the
// command, or nil if it did not.
func (m *readMeter) endCommand() error {
	m.releaseSlot()
	m.session.account.Release(m.charged)

	err := m.err
	m.charged = 0
	m.slices = 0
	m.err = nil
	return err
}

// commandMeter implements datacmd.Meter. It adds what a command uses outside the
// store to the meter that is limiting the command's reads.
type commandMeter struct{ session *Session }

func (m commandMeter) AddWork(steps int) {
	if writeMeter := m.session.writeMeter; writeMeter != nil {
		writeMeter.work += int64(steps)
	} else {
		m.session.readMeter.work += int64(steps)
	}
}

// Reserve never waits inside a write, because all other writes would wait too.
func (m commandMeter) Reserve(bytes int) bool {
	meter := &m.session.readMeter
	inWrite := m.session.data.Tx != nil
	if inWrite || bytes <= uncountedValueBytes || meter.tryCharge(bytes) {
		return true
	}
	return meter.err == nil && meter.Wait(bytes) == nil
}

func (m commandMeter) Err() error { return m.session.readMeter.err }
