package sink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// State says how a target stands to its feed.
type State string

// The states of a sink.
const (
	// Init means that the sink is finding its place in the feed, or catching up
	// after a stall or behind a slow link.
	Init State = "INIT"
	// Copy means that the target is being filled or mended.
	Copy State = "COPY"
	// Sync means that the target equals the source at the sink's position, that
	// the source has answered within seconds, and that a sink which is behind has
	// made progress within seconds.
	Sync State = "SYNC"
	// OutOfSync means that the feed does not lead on from the target, or that
	// the target does not take it.
	OutOfSync State = "OUT_OF_SYNC"
	// Disconnected means that the feed or its source cannot be reached.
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
	// Master is where writes go, which behind a relay is another node.
	Master   string           `json:"master"`
	Dataset  binlog.DatasetID `json:"dataset"`
	Position binlog.Position  `json:"position"`
	// LagChanges is how many changes the source was last known to be ahead, and
	// LagSeconds for how long.
	LagChanges     uint64  `json:"lag_changes"`
	LagSeconds     float64 `json:"lag_seconds"`
	OutOfSyncCount uint64  `json:"out_of_sync_count"`
	// Changes counts those applied from the feed since the sink began.
	Changes uint64     `json:"changes"`
	Copy    CopyStatus `json:"copy"`
}

// CopyStatus describes the present or latest COPY.
type CopyStatus struct {
	// Rows and Bytes have come from the source since the COPY or the sink began.
	Rows  uint64 `json:"rows"`
	Bytes uint64 `json:"bytes"`
	// Progress is an estimate from 0 to 1.
	Progress float64 `json:"progress"`
	// Cursor is the last key copied, for people to read.
	Cursor string `json:"cursor"`
}

// Status returns the sink's present status.
func (s *Sink) Status() Status {
	status, _ := s.watch()
	return status
}

func (s *Sink) watch() (Status, <-chan struct{}) {
	link := s.conn.ConnectionID()
	down := s.conn.Unavailable()
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.tracker.status(time.Now(), link, down)
	status.Feed = s.conn.String()
	return status, s.changed
}

func (s *Sink) update(change func(*statusTracker)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.tracker)
	close(s.changed)
	s.changed = make(chan struct{})
}

// show sets a state that is a failure, and logs it if it is news.
func (s *Sink) show(state State, reason string) {
	news := false
	s.update(func(g *statusTracker) {
		news = g.state != state || state == OutOfSync && g.reason != reason
		g.state = state
		g.reason = reason
	})
	if news {
		s.log.Warn(string(state), "reason", reason)
	}
}

// proceed sets a state that is progress, unless a Resync has come in between.
func (s *Sink) proceed(state State, link uint64) {
	s.mu.Lock()
	g := s.tracker
	s.mu.Unlock()
	if g.state == state && g.connectionID == link || g.state == Copy && state == Init {
		return
	}
	s.update(func(g *statusTracker) {
		if s.order != nil {
			return
		}
		g.state = state
		g.connectionID = link
		switch state {
		case Copy:
			g.reason = g.copyCause
		case Sync:
			g.reason = ""
			g.copyCause = ""
		default:
			g.reason = "catching up with the feed"
		}
	})
	if g.state != state {
		s.log.Info(string(state), "position", g.checkpoint.Position, "cursor", g.checkpoint.Cursor.String())
		s.report(false)
	}
}

const reportInterval = 500 * time.Millisecond

// report tells the source how the sink is doing.
func (s *Sink) report(gone bool) {
	status := s.Status()
	s.mu.Lock()
	subjects := s.subjects
	at := s.tracker.checkpoint
	owed := s.tracker.copyPending
	s.mu.Unlock()
	if subjects == "" {
		return
	}
	if s.config.Flaw != nil && status.State == Sync {
		if err := s.config.Flaw(); err != nil {
			status.State, status.Reason = OutOfSync, err.Error()
		}
	}
	level, levelReason := s.config.reportedLevel()
	// The source shows a sink whose reports are lost as silent.
	_ = s.conn.NATS.Publish(subjects.Report(), wire.Marshal(wire.SinkReport{
		ID: s.config.ID, Name: s.config.Name, Kind: s.config.Kind, State: string(status.State), Reason: status.Reason,
		Position: at.Position, Complete: at.Complete() && !owed, Progress: status.Copy.Progress,
		LagSeconds: status.LagSeconds, Gaps: at.Gaps, Gone: gone, Level: level, LevelReason: levelReason,
	}))
}

// Catchup returns once the sink is in SYNC, and has applied all that the feed's
// master had committed at the call.
func (s *Sink) Catchup(ctx context.Context) error {
	for {
		goal, err := s.askNewest(ctx)
		for again := time.After(retryInterval); ; {
			status, changed := s.watch()
			if err == nil && status.State == Sync && status.Position.Epoch == goal.Epoch && status.Position.Seq >= goal.Seq {
				return nil
			}
			select {
			case <-changed:
				continue
			case <-ctx.Done():
				return fmt.Errorf("not caught up: the state is %s, %d changes behind: %w", status.State, status.LagChanges, errors.Join(err, ctx.Err()))
			case <-again:
			}
			// Seqs of different epochs cannot be compared, so ask again.
			again = time.After(retryInterval)
			if err != nil || status.Position.Epoch != goal.Epoch {
				break
			}
		}
	}
}

func (s *Sink) askNewest(ctx context.Context) (binlog.Position, error) {
	s.mu.Lock()
	subjects := s.subjects
	s.mu.Unlock()
	if subjects == "" {
		return binlog.Position{}, transport.ErrNoSource
	}
	ctx, cancel := context.WithTimeout(ctx, silentAfter)
	defer cancel()
	asked := time.Now()
	beat, err := s.conn.RequestHeartbeat(ctx, subjects.HeartbeatRequest(), wire.HeartbeatRequest{Fresh: true})
	if err != nil {
		return binlog.Position{}, err
	}
	// The status must be no older than the answer, which may tell of trouble.
	s.hearAnswer(beat, asked)
	return beat.Newest, nil
}
