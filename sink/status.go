package sink

import (
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// State says how up to date a target is with its feed.
type State string

// The states of a sink.
const (
	// Init means that the sink is finding its place in the feed, or catching up
	// after a stall or over a slow network.
	Init State = "INIT"
	// Copy means that the target is being filled or repaired.
	Copy State = "COPY"
	// Sync means that the target equals the source at the sink's position, that
	// the source has answered within seconds, and that a sink which is behind has
	// made progress within seconds.
	Sync State = "SYNC"
	// OutOfSync means that the feed does not continue from the target's position, or
	// that the target fails to store it.
	OutOfSync State = "OUT_OF_SYNC"
	// Disconnected means that the feed or its source cannot be reached, or that the
	// source is itself out of date.
	Disconnected State = "DISCONNECTED"
)

// Status describes a sink.
type Status struct {
	// Feed is the feed's URL without credentials.
	Feed  string `json:"feed"`
	State State  `json:"state"`
	// Reason says why the state is not SYNC.
	Reason string `json:"reason"`
	// Source is where the clients of the feed's writer connect.
	Source string `json:"source"`
	// Master is where writes go. Behind a relay, that is another node than Source.
	Master string `json:"master"`
	// Dataset and Position are those of the target's checkpoint.
	Dataset  binlog.DatasetID `json:"dataset"`
	Position binlog.Position  `json:"position"`
	// LagChanges is how many changes the source was last known to be ahead, and
	// LagSeconds for how long.
	LagChanges uint64  `json:"lag_changes"`
	LagSeconds float64 `json:"lag_seconds"`
	// OutOfSyncCount is how many gaps the target has met. It is kept in the checkpoint.
	OutOfSyncCount uint64 `json:"out_of_sync_count"`
	// Changes counts the changes that were applied from the feed since the sink began.
	Changes uint64     `json:"changes"`
	Copy    CopyStatus `json:"copy"`
}

// CopyStatus describes the present or latest COPY.
type CopyStatus struct {
	// Rows and Bytes count what has come from the source since the COPY began, or since
	// the sink did if that was later.
	Rows  uint64 `json:"rows"`
	Bytes uint64 `json:"bytes"`
	// Progress is an estimate from 0 to 1.
	Progress float64 `json:"progress"`
	// Cursor is the last key copied, for people to read.
	Cursor string `json:"cursor"`
}

// Status returns the sink's present status.
func (s *Sink) Status() Status {
	status, _ := s.watchStatus()
	return status
}

// watchStatus returns the status, and a channel that the next update closes.
func (s *Sink) watchStatus() (Status, <-chan struct{}) {
	connectionID := s.conn.ConnectionID()
	connectionErr := s.conn.Unavailable()

	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.tracker.status(time.Now(), connectionID, connectionErr)
	status.Feed = s.conn.String()
	return status, s.changed.Changed()
}

// update runs change under the sink's lock, and wakes those who watch the status.
func (s *Sink) update(change func(*statusTracker)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.tracker)
	s.changed.Notify()
}

// showFailure sets the state OutOfSync or Disconnected. It logs a new state, and a new
// reason for OutOfSync.
func (s *Sink) showFailure(state State, reason string) {
	isNew := false
	s.update(func(t *statusTracker) {
		isNew = t.state != state || state == OutOfSync && t.reason != reason
		t.state = state
		t.reason = reason
	})
	if isNew {
		s.log.Warn(string(state), "reason", reason)
	}
}

// showProgress sets the state Init, Copy or Sync, which a session has reached on the
// given connection. While a Resync is pending, the state stays Copy.
func (s *Sink) showProgress(state State, connectionID uint64) {
	s.mu.Lock()
	before := s.tracker
	s.mu.Unlock()

	unchanged := before.state == state && before.connectionID == connectionID
	// After its last chunk, a COPY keeps its state until the sink has caught up.
	catchingUpAfterCopy := before.state == Copy && state == Init
	if unchanged || catchingUpAfterCopy {
		return
	}

	s.update(func(t *statusTracker) {
		if s.pendingResync == nil {
			t.recordProgress(state, connectionID)
		}
	})
	if before.state != state {
		s.log.Info(string(state), "position", before.checkpoint.Position, "cursor", before.checkpoint.Cursor.String())
		s.sendReport()
	}
}
