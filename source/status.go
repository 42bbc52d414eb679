package source

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// Phase says what a source is doing.
type Phase string

// The phases of a source.
const (
	// Connecting means that the source has yet to look at the feed.
	Connecting Phase = "INIT"
	// Publishing means that the source writes the feed, and answers for it.
	Publishing Phase = "PUBLISHING"
	// Disconnected means that commits wait in the log for the broker.
	Disconnected Phase = "DISCONNECTED"
	// Waiting means that a relay's own COPY is not finished.
	Waiting Phase = "WAITING"
	// Refused means that the feed is another dataset's or another writer's.
	Refused Phase = "REFUSED"
)

// Status describes a source.
type Status struct {
	// Feed is the feed's URL without credentials.
	Feed   string `json:"feed"`
	State  Phase  `json:"state"`
	Reason string `json:"reason"`
	// Published is the last position that the stream acknowledged, and
	// Unpublished the number of changes beyond it. Until the stream has answered,
	// that is all that the log holds.
	Published   binlog.Position `json:"published"`
	Unpublished uint64          `json:"unpublished_changes"`
}

// Status returns the source's present status.
func (s *Source) Status() Status {
	s.mu.Lock()
	status := s.status
	s.mu.Unlock()
	if down := s.conn.Unavailable(); down != nil && status.State == Publishing {
		status.State, status.Reason = Disconnected, down.Error()
	}
	status.Published = s.acks.latest()
	store, _ := s.config.Log.Watch()
	status.Unpublished = changesBehind(cmp.Or(status.Published, store.Oldest), store.Position)
	return status
}

func changesBehind(at, head binlog.Position) uint64 { return head.Seq - min(head.Seq, at.Seq) }

func (s *Source) setPhase(phase Phase, cause error) {
	reason := ""
	if cause != nil {
		reason = cause.Error()
	}
	s.mu.Lock()
	old := s.status
	s.status.State = phase
	s.status.Reason = reason
	if old.State != phase {
		s.phaseSince = time.Now()
	}
	s.mu.Unlock()
	switch {
	case old.State == phase:
	case phase == Publishing:
		s.log.Info("publishing")
	case phase == Waiting:
		s.log.Info("not publishing yet", "reason", reason)
	default:
		s.log.Warn("not publishing", "reason", reason)
	}
}

// heartbeatInterval is the period of heartbeats.
const heartbeatInterval = 500 * time.Millisecond

func (s *Source) sendHeartbeats(ctx context.Context) {
	for transport.Sleep(ctx, heartbeatInterval) {
		s.sendHeartbeat(false)
	}
}

func (s *Source) heartbeat() wire.Heartbeat {
	status := s.Status()
	store, _ := s.config.Log.Watch()
	beat := wire.Heartbeat{
		Dataset: store.Dataset, Writer: store.Node, Address: s.config.Address, Master: s.config.Address,
		Newest: store.Position, NewestTime: store.CommitTime, Acked: status.Published,
		StaleReason: status.Reason, Refused: status.State == Refused,
	}
	if beat.StaleReason == "" && s.config.Upstream != nil {
		// Each relay of a chain adds to the text.
		beat.StaleReason = fmt.Sprintf("%.600s", s.config.Upstream.Trouble())
	}
	if beat.StaleReason == "" && s.config.Trouble != nil {
		if err := s.config.Trouble(); err != nil {
			beat.StaleReason = err.Error()
		}
	}
	if store.Mirrored {
		beat.Peers = s.peers()
	}
	if s.config.Master != nil {
		beat.Master = s.config.Master()
	}
	return beat
}

func (s *Source) sendHeartbeat(eager bool) {
	beat := s.heartbeat()
	beat.WantsFrequentReports = eager
	s.broadcast(beat)
}

func (s *Source) sendFinalHeartbeat() {
	beat := s.heartbeat()
	beat.Gone = true
	s.broadcast(beat)
}

func (s *Source) broadcast(beat wire.Heartbeat) {
	s.mu.Lock()
	subjects := s.subjects
	s.mu.Unlock()
	// A source that has never had the feed has nothing to say of it, but that it
	// was turned away.
	if subjects != "" && (beat.Refused || beat.Acked != binlog.Position{}) {
		_ = s.conn.NATS.Publish(subjects.Heartbeat(), wire.Marshal(beat)) // sinks notice the silence
	}
}
