package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/replication/verify"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// This file compares the store with one upstream. Package verify does the comparison. It needs
// ways to wait for writes that are in flight, which must not be reported as differences.

const (
	// noProgressTimeout is how long a verification waits for replication that does not advance.
	noProgressTimeout = 10 * time.Second
	// indirectDeliveryTime is how long a write is given to reach a peer that does not follow
	// this node directly, and so does not report its position here.
	indirectDeliveryTime = 3 * time.Second

	catchupAttemptTimeout = 2 * time.Second
	catchupAttemptDelay   = 50 * time.Millisecond
	deliveryPollInterval  = 20 * time.Millisecond
)

// compare calls differs for each row that is not the same as in the upstream.
func (r *verifyRound) compare(ctx context.Context, u upstream, differs func(key binlog.Key, how string)) error {
	pace := func(done float64) error { return r.pace(ctx, "comparing", done) }
	if ssdb, ok := u.(*sidecarUpstream); ok {
		// pace fails only when ctx ends, which the follower notices by itself.
		return ssdb.verify(ctx, func(done float64) { _ = pace(done) }, differs)
	}

	if err := r.awaitCatchup(ctx, u, "waiting"); err != nil {
		return err
	}
	before := u.Status()
	isMirror := before.Kind == kindMirror

	feeds := r.verifier.feeds
	url := feeds.home()
	if isMirror {
		url = feeds.mirrors[slices.Index(r.view.upstreams, u)]
	}
	conn, err := feeds.dial(url, "verify")
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := conn.OpenStream(ctx)
	if err != nil {
		return err
	}

	store := r.verifier.store
	comparison := verify.Comparison{
		Store: store,
		Source: chunk.Client{
			Conn:    conn,
			Subject: stream.Subjects.Copy(),
			Sink:    chunk.VerifyPrefix + store.State().Node.String(),
		},
		Pace:         pace,
		OnDifference: differs,
		Catchup: func(ctx context.Context) error {
			err := r.awaitCatchup(ctx, u, "waiting")
			if err == nil && u.Status().OutOfSyncCount != before.OutOfSyncCount {
				err = errors.New("this node has met a gap and copied again meanwhile: verify once more")
			}
			return err
		},
		Deliver: func(ctx context.Context) error {
			if !isMirror {
				return nil // Only a mirror has writes of its own that its upstream may lack.
			}
			return r.awaitDelivery(ctx, before.Source)
		},
	}
	return comparison.Run(ctx)
}

// awaitCatchup waits until the node has all that the upstream had at the time of the call. It
// waits for as long as the replication advances, and reports its progress under the given stage.
func (r *verifyRound) awaitCatchup(ctx context.Context, u upstream, stage string) error {
	last := u.Status()
	lastProgress := time.Now()
	for {
		attempt, cancel := context.WithTimeout(ctx, catchupAttemptTimeout)
		err := u.Catchup(attempt)
		cancel()
		if err == nil {
			return nil
		}

		status := u.Status()
		advanced := status.Position != last.Position || status.Copy.Cursor != last.Copy.Cursor
		if advanced || status.State == sink.Copy {
			last = status
			lastProgress = time.Now()
		}

		roleChanged := r.verifier.view.Load().role != r.view.role
		if roleChanged || status.State == sink.Disconnected || time.Since(lastProgress) > noProgressTimeout {
			return fmt.Errorf("cannot compare with %s, whose replication is %s (%s): verify again once it is in SYNC",
				status.Feed, status.State, status.Reason)
		}
		if !transport.Sleep(ctx, catchupAttemptDelay) || r.pace(ctx, stage, status.Copy.Progress) != nil {
			return ctx.Err()
		}
	}
}

// awaitDelivery waits until the mirror at address has merged all that this node has now.
func (r *verifyRound) awaitDelivery(ctx context.Context, address string) error {
	goal := r.verifier.store.State().Position
	began := time.Now()
	lastProgress := began
	var lastPosition binlog.Position

	for transport.Sleep(ctx, deliveryPollInterval) {
		sinks := r.view.source.Sinks()
		i := slices.IndexFunc(sinks, func(s source.SinkStatus) bool { return s.Kind == kindMirror && s.Name == address })
		if i < 0 {
			if time.Since(began) > indirectDeliveryTime {
				return nil
			}
			continue
		}

		peer := sinks[i]
		reachedGoal := peer.Position.Epoch == goal.Epoch && peer.Position.Seq >= goal.Seq
		switch {
		case peer.State == string(sink.Sync) && reachedGoal:
			return nil
		case peer.Position != lastPosition:
			lastPosition = peer.Position
			lastProgress = time.Now()
		case time.Since(lastProgress) > noProgressTimeout:
			return fmt.Errorf("the mirror at %s does not take this node's writes, and is %s (%s): "+
				"verify again once it is in SYNC", address, peer.State, peer.Reason)
		}
	}
	return ctx.Err()
}
