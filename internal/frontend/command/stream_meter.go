package command

// This file charges a client's account for the memory of a Stream.

// maxStreamChargeEighths is the most that one charge can be, in eighths of the whole
// memory budget. Without a ceiling, an SSDB slave could never get past a commit
// that is too large for the budget.
const maxStreamChargeEighths = 3

// cost returns what the account is charged for holding this many bytes.
func (s *Stream) cost(bytes int) int {
	ceiling := s.session.executor.opts.Memory.Limit() / 8 * maxStreamChargeEighths
	return int(min(int64(bytes), ceiling))
}

// tryCharge raises *charged to the cost of bytes, unless it would have to wait for
// that. It reports whether *charged now covers the cost.
func (s *Stream) tryCharge(charged *int, bytes int) bool {
	cost := s.cost(bytes)
	if cost > *charged && !s.session.account.TryAcquire(cost-*charged) {
		return false
	}
	*charged = max(*charged, cost)
	return true
}

// charge waits until it can raise *charged to the cost of bytes. A failure is kept
// in the Session's readMeter, and so ends the Stream.
func (s *Stream) charge(charged *int, bytes int) error {
	meter := &s.session.readMeter
	meter.leaveStore()
	if meter.err != nil {
		return meter.err
	}

	cost := max(*charged, s.cost(bytes))
	meter.err = s.session.account.Acquire(s.session.ctx, cost-*charged)
	if meter.err == nil {
		*charged = cost
	}
	return meter.err
}

// A peakMeter is an engine.Meter that charges for the largest size it has been told
// of, until release.
type peakMeter struct {
	stream  *Stream
	charged int
}

// Step implements engine.Meter.
func (m *peakMeter) Step() error { return m.stream.session.readMeter.Step() }

// Keep implements engine.Meter.
func (m *peakMeter) Keep(bytes int) bool {
	if bytes >= largeValueBytes {
		m.stream.session.executor.readLimiter.ObserveLargeValue()
	}
	return m.stream.tryCharge(&m.charged, bytes)
}

// Wait implements engine.Meter.
func (m *peakMeter) Wait(bytes int) error { return m.stream.charge(&m.charged, bytes) }

func (m *peakMeter) release() {
	m.stream.session.account.Release(m.charged)
	m.charged = 0
}

// A valueMeter is a peakMeter that stops charging for a large value once that value
// has been sent, because the stream may go on for hours afterwards.
type valueMeter struct {
	peakMeter
	// sent says that a Write has followed the last value.
	sent bool
}

// Keep implements engine.Meter. A scan holds on to the buffer of a large value until
// it is suspended. To free that buffer, Keep refuses the next value, which makes the
// engine call Wait. It does so only if the next value is much smaller, or if other
// clients need the memory.
func (m *valueMeter) Keep(bytes int) bool {
	holdsSentValue := m.sent && m.charged >= largeValueBytes
	m.sent = false
	if holdsSentValue && (bytes < m.charged/2 || m.stream.UnderPressure()) {
		return false
	}
	return m.peakMeter.Keep(bytes)
}

// Wait implements engine.Meter. It frees the previous value before it charges for
// the next one.
func (m *valueMeter) Wait(bytes int) error {
	m.stream.session.readMeter.reader.Suspend()
	m.release()
	return m.peakMeter.Wait(bytes)
}
