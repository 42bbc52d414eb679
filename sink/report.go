package sink

import (
	"context"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file tells the source how the sink is doing. The source shows the reports in its
// status, and counts them for clients that wait for replicas.

const reportInterval = 500 * time.Millisecond

// sendReports sends a report every reportInterval, until ctx ends.
func (s *Sink) sendReports(ctx context.Context) {
	for transport.Sleep(ctx, reportInterval) {
		s.sendReport()
	}
}

func (s *Sink) sendReport() { s.publishReport(false) }

// sendFinalReport makes the source drop the sink from its list.
func (s *Sink) sendFinalReport() { s.publishReport(true) }

func (s *Sink) publishReport(gone bool) {
	status := s.Status()
	s.mu.Lock()
	subjects := s.subjects
	checkpoint := s.tracker.checkpoint
	copyPending := s.tracker.copyPending
	s.mu.Unlock()
	if subjects == "" {
		return
	}

	if s.config.Flaw != nil && status.State == Sync {
		if err := s.config.Flaw(); err != nil {
			status.State = OutOfSync
			status.Reason = err.Error()
		}
	}

	level, levelReason := s.config.reportedLevel()
	report := wire.SinkReport{
		ID:          s.config.ID,
		Name:        s.config.Name,
		Kind:        s.config.Kind,
		State:       string(status.State),
		Reason:      status.Reason,
		Position:    checkpoint.Position,
		Complete:    checkpoint.Complete() && !copyPending,
		Progress:    status.Copy.Progress,
		LagSeconds:  status.LagSeconds,
		Gaps:        checkpoint.Gaps,
		Stopped:     gone,
		Level:       level,
		LevelReason: levelReason,
	}
	// The error is of no use here: the source shows a sink whose reports are lost as silent.
	_ = s.conn.NATS.Publish(subjects.Report(), wire.Marshal(report))
}
