package command

import (
	"errors"
	"fmt"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// Work is counted in steps of a scan.
const (
	// turnWork is how much a read does before it lets others in and looks
	// whether its client is still there.
	turnWork = 1024
	// maxWriterWork bounds what a transaction reads while it holds the writer. The
	// reads that its changes need come on top.
	maxWriterWork = 4 << 20
	// largeValue is the size from which reads of a value narrow the budget.Gate.
	largeValue = 1 << 20
	// freeValue is the size up to which a value is too small to be counted.
	freeValue = 2 << 10
)

var (
	errClientGone = errors.New("the client has closed its connection")
	errLongWrite  = fmt.Errorf("a transaction that writes may read at most %d rows or %d GiB, since other writes wait for it; move its long reads out",
		maxWriterWork, maxWriterWork*engine.WorkBytes>>30)
)

// A readMeter governs the reads of one connection: it makes them take turns in
// the store, pays for the values that they hold, and ends them when the client
// has gone.
type readMeter struct {
	s       *Session
	view    engine.MeteredReader
	suspend func() // view.Suspend, bound once

	inside bool  // it has a place in the Executor's gate
	paid   int   // for the largest value of this command
	work   int64 // since the last turn, which may have been in an earlier command
	turns  int   // that have ended in this command
	err    error // why this command was ended
	gone   bool
	lent   bool // the connection carries a Stream, which no probe may disturb
}

// Step implements engine.Meter.
func (m *readMeter) Step() error {
	m.work++
	if m.work >= turnWork {
		m.endTurn()
	}
	if m.err == nil && !m.inside {
		m.s.exec.gate.Acquire(m.suspend)
		m.inside = true
	}
	return m.err
}

func (m *readMeter) endTurn() {
	s := m.s
	m.work = 0
	m.turns++
	if s.exec.gate.Contended() {
		m.leave()
	}
	// Watching the client costs a goroutine, which a quick pipeline is spared.
	if !m.gone && !m.lent && s.exec.ticks.Load()-s.firstTick > 1 {
		m.gone = s.conn.Gone(m.probe)
	}
	switch {
	case s.ctx.Err() != nil:
		m.err = engine.ErrClosed
	case m.gone:
		m.err = errClientGone
	}
}

// probe foretells the reply only after a whole turn of this command, by when it
// is past the lookups that could end in a null.
func (m *readMeter) probe() {
	var first byte
	if m.turns > 1 {
		first = m.s.reading.firstByte()
	}
	m.s.w.Probe(first)
}

// Keep implements engine.Meter.
func (m *readMeter) Keep(bytes int) bool {
	if bytes <= freeValue {
		return true
	}
	m.work += int64(bytes / engine.WorkBytes)
	if bytes >= largeValue {
		m.s.exec.gate.ObserveLargeValue()
	}
	if bytes > m.paid && !m.s.account.TryAcquire(bytes-m.paid) {
		return false
	}
	m.paid = max(m.paid, bytes)
	return true
}

// Wait implements engine.Meter.
func (m *readMeter) Wait(bytes int) error {
	m.leave()
	m.view.Suspend()
	if m.err = m.s.account.Acquire(m.s.ctx, bytes-m.paid); m.err == nil {
		m.paid = bytes
	}
	return m.err
}

// leave gives up the place in the gate, until the next Step.
func (m *readMeter) leave() {
	if m.inside {
		m.inside = false
		m.s.exec.gate.Release()
	}
}

// finish ends a command, and returns why the meter ended it early, if it did.
func (m *readMeter) finish() error {
	m.leave()
	m.s.account.Release(m.paid)
	err := m.err
	m.paid = 0
	m.turns = 0
	m.err = nil
	return err
}

// firstByte returns what a long read's reply begins with if it succeeds, or 0
// if that is unknown. The Writer itself knows it of a list.
func (c *call) firstByte() byte {
	switch {
	case c.cmd == nil || !c.is(modeSnapshot):
		return 0
	case c.dialect == protocol.Native:
		return '2'
	case c.dialect == protocol.Passthrough:
		return '*'
	}
	switch c.cmd.name {
	case "dbsize", "exists", "zcount", "zrank", "zrevrank":
		return ':'
	case "scan", "hscan", "zscan", "zrange", "zrevrange":
		return '*'
	}
	return 0
}

// A writeMeter ends a transaction whose reads hold the writer for too long.
type writeMeter struct {
	tx   *engine.Tx
	work int64
}

func newWriteMeter(tx *engine.Tx) *writeMeter {
	return &writeMeter{tx: tx, work: -tx.OverlayWork()} // earlier jobs of the group do not count
}

// Step implements engine.Meter.
func (m *writeMeter) Step() error {
	m.work++
	return m.check()
}

func (m *writeMeter) check() error {
	const changeBytes = 4 // a change takes over 20 bytes, and a few steps to find
	if m.work+m.tx.OverlayWork() > maxWriterWork+int64(m.tx.LoggedBytes()/changeBytes) {
		return errLongWrite
	}
	return nil
}

// Keep implements engine.Meter. There is one writer, so its values need no account.
func (m *writeMeter) Keep(bytes int) bool {
	m.work += int64(bytes / engine.WorkBytes)
	return true
}

// Wait implements engine.Meter.
func (*writeMeter) Wait(int) error { return nil }

// spend counts work that is done outside the store.
func (s *Session) spend(work int) {
	if s.writeMeter != nil {
		s.writeMeter.work += int64(work)
	} else {
		s.meter.work += int64(work)
	}
}

// keep waits until the command may hold this many bytes in all, and reports
// whether it may go on.
func (s *Session) keep(bytes int) bool {
	m := &s.meter
	if s.tx != nil || bytes <= max(m.paid, freeValue) {
		return true
	}
	if s.account.TryAcquire(bytes - m.paid) {
		m.paid = bytes
		return true
	}
	return m.err == nil && m.Wait(bytes) == nil
}

// output is the connection as the Writer sees it.
type output struct{ s *Session }

// Write leaves the gate first, since the client may take its time.
func (o output) Write(p []byte) (int, error) {
	o.s.meter.leave()
	return o.s.conn.Write(p)
}

// Stalled frees what a read can do without while its client is slow. Another
// goroutine may call it, but only while the Session is inside its Conn's Write.
func (s *Session) Stalled() { s.meter.view.Suspend() }

// Trim frees the buffers that only speed calls for. It follows Flush.
func (s *Session) Trim() {
	s.w.Trim()
	if cap(s.batch.calls) > idleCalls {
		s.batch.calls = nil
		s.settleBatch()
	}
	if cap(s.scratch) > freeValue {
		s.scratch = nil
	}
}
