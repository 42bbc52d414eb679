package source

import (
	"cmp"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Phase says what a source is doing, as its Status reports it.
type Phase string

// The phases of a source.
const (
	// Connecting means that the source has yet to attach to the feed.
	Connecting Phase = "INIT"
	// Publishing means that the source writes the feed, and answers its sinks.
	Publishing Phase = "PUBLISHING"
	// Disconnected means that the stream cannot be written, so commits wait in the log.
	Disconnected Phase = "DISCONNECTED"
	// Waiting means that a relay's own COPY is not finished.
	Waiting Phase = "WAITING"
	// Refused means that the feed holds another dataset or has another writer. The
	// store takes no writes.
	Refused Phase = "REFUSED"
)

// Status describes a source.
type Status struct {
	// Feed is the feed's URL without credentials.
	Feed  string `json:"feed"`
	State Phase  `json:"state"`
	// Reason says why the source is not publishing.
	Reason string `json:"reason"`
	// Published is the last position that the stream acknowledged.
	Published binlog.Position `json:"published"`
	// Unpublished is the number of changes beyond Published. Until the stream has
	// answered, it counts all that the log holds.
	Unpublished uint64 `json:"unpublished_changes"`
}

// Status returns the source's present status.
func (s *Source) Status() Status {
	s.mu.Lock()
	status := s.status
	s.mu.Unlock()

	// An idle publisher notices a lost connection only at its next check.
	if err := s.conn.Unavailable(); err != nil && status.State == Publishing {
		status.State = Disconnected
		status.Reason = err.Error()
	}

	status.Published = s.acks.latest()
	store := s.storeState()
	status.Unpublished = changesBehind(cmp.Or(status.Published, store.Oldest), store.Position)
	return status
}

// setPhase sets the status, and logs the phase if it has changed.
func (s *Source) setPhase(phase Phase, cause error) {
	reason := ""
	if cause != nil {
		reason = cause.Error()
	}

	s.mu.Lock()
	changed := s.status.State != phase
	s.status.State = phase
	s.status.Reason = reason
	if changed {
		s.phaseSince = time.Now()
	}
	s.mu.Unlock()

	switch {
	case !changed:
	case phase == Publishing:
		s.log.Info("publishing")
	case phase == Waiting:
		s.log.Info("not publishing yet", "reason", reason)
	default:
		s.log.Warn("not publishing", "reason", reason)
	}
}
