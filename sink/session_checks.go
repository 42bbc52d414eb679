package sink

import "time"

// This file has the checks that a session makes while it waits. They find the failures
// that produce no error and no message. A session is one attempt to follow the feed, which
// lasts until something fails. The stream's tail is the position at which it ends.

const (
	// stallTimeout is how long the stream may be quiet before its tail is read. It doubles
	// with each stall in a row, up to maxStallDoublings times.
	stallTimeout      = time.Second
	maxStallDoublings = 5
	idleCheckInterval = stallTimeout / 4
	// busyBytes is far more than heartbeats bring in stallTimeout.
	busyBytes = 32 << 10
	// probeInterval is the least time between two calls of Prober.Probe.
	probeInterval = time.Second
)

// checkIdle returns an error if the session must end.
func (s *session) checkIdle() error {
	if err := s.conn.Unavailable(); err != nil {
		return err
	}
	if s.conn.ConnectionID() != s.connectionID {
		return errRestartSession
	}
	if err := s.probeTarget(); err != nil {
		return err
	}
	return s.checkForStall()
}

// probeTarget asks a Prober whether it still holds the last batch.
func (s *session) probeTarget() error {
	prober, ok := s.config.Target.(Prober)
	if !ok || s.machine.needsReset || time.Since(s.probedAt) < probeInterval {
		return nil
	}
	s.probedAt = time.Now()
	if err := prober.Probe(s.ctx); err != nil {
		return s.targetFailed(err)
	}
	return nil
}

// checkForStall ends the session if the stream has fallen quiet although its tail is not
// the target's position. That is how a gap is noticed when nothing more is written.
func (s *session) checkForStall() error {
	// On a slow network one commit group may take minutes, and a request for the tail would
	// queue behind it. So a connection that carries data counts as activity.
	if received := s.conn.BytesReceived(); received-s.bytesReceived > busyBytes {
		s.bytesReceived = received
		s.activeAt = time.Now()
	}

	waitingForFeed := s.machine.needsFeed() && len(s.groups) == 0
	timeout := stallTimeout << min(s.stalls, maxStallDoublings)
	if !waitingForFeed || time.Since(s.activeAt) < timeout {
		return nil
	}

	s.mu.Lock()
	upToDate := s.machine.checkpoint.Complete() && s.tracker.confirmedAtTail(time.Now())
	repliesAreLate := s.tracker.replyOverdue(time.Now())
	s.mu.Unlock()

	// If the slow part is a NATS leaf connection, no bytes arrive here until a message is
	// complete. Late replies from the source show that this may be so. A request for the tail
	// would then wait behind the same large message, so it is put off for up to silentAfter.
	if repliesAreLate && time.Since(s.activeAt) < silentAfter {
		return nil
	}
	s.activeAt = time.Now()
	if upToDate {
		return nil
	}

	_, tail, err := s.readTail()
	if err != nil {
		return err
	}
	s.machine.takeTail(tail.Position)
	if tail.Position != s.machine.checkpoint.Position && len(s.groups) == 0 {
		s.stalls++ // The next message may only be slow, so the next session waits longer.
		return errRestartSession
	}
	return nil
}
