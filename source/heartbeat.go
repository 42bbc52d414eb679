package source

import (
	"context"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file makes and sends heartbeats. A heartbeat tells sinks that the source is alive,
// and how far its store has got. It travels outside the stream, and is not stored.

const (
	heartbeatInterval = 500 * time.Millisecond
	// maxStaleReason bounds the characters of an upstream's reason, since each relay of a
	// chain adds to that text.
	maxStaleReason = 600
)

// heartbeat returns a heartbeat that describes the source now.
func (s *Source) heartbeat() wire.Heartbeat {
	status := s.Status()
	store := s.storeState()
	heartbeat := wire.Heartbeat{
		Dataset:     store.Dataset,
		Writer:      store.Node,
		Address:     s.config.Address,
		Master:      s.config.Address,
		Newest:      store.Position,
		NewestTime:  store.CommitTime,
		Acked:       status.Published,
		StaleReason: s.staleReason(status),
		Refused:     status.State == Refused,
	}
	if store.Mirrored {
		heartbeat.Peers = s.peers()
	}
	if s.config.Master != nil {
		heartbeat.Master = s.config.Master()
	}
	return heartbeat
}

// staleReason says why a sink that has all of the feed is still not up to date, or returns "".
func (s *Source) staleReason(status Status) string {
	if status.Reason != "" {
		return status.Reason
	}
	if s.config.Upstream != nil {
		if reason := s.config.Upstream.Trouble(); reason != "" {
			return fmt.Sprintf("%.*s", maxStaleReason, reason)
		}
	}
	if s.config.Trouble != nil {
		if err := s.config.Trouble(); err != nil {
			return err.Error()
		}
	}
	return ""
}

// sendHeartbeats sends a heartbeat every heartbeatInterval, until ctx ends.
func (s *Source) sendHeartbeats(ctx context.Context) {
	for transport.Sleep(ctx, heartbeatInterval) {
		s.sendHeartbeat(false)
	}
}

// sendHeartbeat sends one heartbeat. With wantReports, it asks the sinks to report
// after each batch for a while.
func (s *Source) sendHeartbeat(wantReports bool) {
	heartbeat := s.heartbeat()
	heartbeat.WantsFrequentReports = wantReports
	s.broadcast(heartbeat)
}

// finalHeartbeat returns a heartbeat that says that the source has stopped.
func (s *Source) finalHeartbeat() wire.Heartbeat {
	heartbeat := s.heartbeat()
	heartbeat.Stopped = true
	return heartbeat
}

func (s *Source) sendFinalHeartbeat() { s.broadcast(s.finalHeartbeat()) }

// broadcast sends a heartbeat to all sinks. A source that has never had the feed stays
// silent, except to say that it was refused.
func (s *Source) broadcast(heartbeat wire.Heartbeat) {
	s.mu.Lock()
	subjects := s.subjects
	s.mu.Unlock()

	hasPublished := heartbeat.Acked != binlog.Position{}
	if subjects != "" && (heartbeat.Refused || hasPublished) {
		// The error is of no use here: sinks notice that heartbeats are missing.
		_ = s.conn.NATS.Publish(subjects.Heartbeat(), wire.Marshal(heartbeat))
	}
}
