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

// errClosed is the error of Catchup once Close has been called.
var errClosed = errors.New("not caught up: the sink is closed")

// Catchup returns once the sink is in SYNC, and has applied all that the feed's
// master had committed at the call. It keeps trying until ctx ends, and then returns
// an error that says how far the sink has got. Once Close has been called, it
// returns an error without waiting.
func (s *Sink) Catchup(ctx context.Context) error {
	goal, goalErr := s.requestNewestPosition(ctx)
	retry := time.After(retryInterval)
	for s.closed.Err() == nil {
		status, changed := s.watchStatus()
		// The seqs of different epochs cannot be compared.
		goalIsUsable := goalErr == nil && status.Position.Epoch == goal.Epoch
		if goalIsUsable && status.State == Sync && status.Position.Seq >= goal.Seq {
			return nil
		}

		select {
		case <-changed:
		case <-s.closed.Done():
		case <-retry:
			if !goalIsUsable {
				goal, goalErr = s.requestNewestPosition(ctx)
			}
			retry = time.After(retryInterval)
		case <-ctx.Done():
			return fmt.Errorf("not caught up: the state is %s, %d changes behind: %w",
				status.State, status.LagChanges, errors.Join(goalErr, ctx.Err()))
		}
	}
	return errClosed
}

// requestNewestPosition asks the source for the position of the master's latest commit.
func (s *Sink) requestNewestPosition(ctx context.Context) (binlog.Position, error) {
	subjects := s.knownSubjects()
	if subjects == "" {
		return binlog.Position{}, transport.ErrNoSource
	}

	ctx, cancel := context.WithTimeout(ctx, silentAfter)
	defer cancel()
	stopWatching := context.AfterFunc(s.closed, cancel)
	defer stopWatching()

	sentAt := time.Now()
	heartbeat, err := s.conn.RequestHeartbeat(ctx, subjects.HeartbeatRequest(), wire.HeartbeatRequest{Fresh: true})
	if err != nil {
		return binlog.Position{}, err
	}

	// The reply may say that the source is out of date, and the status must show that
	// before Catchup looks at it.
	s.recordHeartbeatReply(heartbeat, sentAt)
	return heartbeat.Newest, nil
}
