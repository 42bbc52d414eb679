package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
	"github.com/ssdbjet/ssdbjet/internal/replication/role"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file asks a feed the questions that a node must have answered before it takes that feed
// over: can the node continue it without a gap, and is its present writer alive?

const (
	// livenessTimeout is how long a feed's writer may take to show that it is alive.
	livenessTimeout = 2 * time.Second
	// livenessRetryDelay is the pause between two requests to a writer that is silent.
	livenessRetryDelay = 100 * time.Millisecond
	// handoverTimeout is how long a writer may take to publish its last writes and step down.
	handoverTimeout = 10 * time.Second
)

// surveyAndRequestHandover fills in a survey for `promote`. If the survey calls for it, it also asks the live
// master to hand over. It fails only if ctx ends while it looks for that master: any other
// error is a result of the survey.
func surveyAndRequestHandover(ctx context.Context, conn *transport.Conn, store *engine.Engine, survey *role.Survey) error {
	// The replica keeps following meanwhile, so its position is read last.
	defer func() { survey.Position = store.State().Position }()

	stream, err := conn.OpenStream(ctx)
	if err != nil {
		survey.Err = err
		survey.NoStream = errors.Is(err, transport.ErrNoStream)
		return nil
	}
	tail, hasTail, err := stream.Tail(ctx)
	if err == nil {
		survey.CanContinue, err = canContinue(ctx, stream, store.State())
	}
	if err != nil {
		survey.Err = err
		return nil
	}
	survey.TailEpoch = tail.Position.Epoch

	heartbeat, err := findWriter(ctx, conn, stream)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		survey.Writer = &role.Writer{Address: heartbeat.Address, JustPromoted: hasTail && heartbeat.Writer != tail.Writer}
	case !errors.Is(err, transport.ErrNoSource):
		survey.Err = err
	}

	survey.Damaged = store.Damage() != nil
	if survey.NeedsHandover() {
		survey.Handover = requestHandover(ctx, conn, stream)
	}
	return nil
}

// requestHandover asks the feed's writer to publish its last writes and step down. It returns
// nil if there is no reply.
func requestHandover(ctx context.Context, conn *transport.Conn, stream *transport.Stream) *role.Handover {
	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	last, err := conn.RequestHeartbeat(ctx, stream.Subjects.Handover(), wire.HeartbeatRequest{})
	if err != nil {
		return nil
	}
	return &role.Handover{
		Address:        last.Address,
		SteppedDown:    last.Stopped,
		PublishedEpoch: last.Acked.Epoch,
		Newest:         last.Newest,
	}
}

// findWriter returns a heartbeat of the feed's writer, or transport.ErrNoSource if there is
// none. It keeps asking for all of livenessTimeout, because a writer that is reconnecting to
// the broker is alive too.
func findWriter(ctx context.Context, conn *transport.Conn, stream *transport.Stream) (wire.Heartbeat, error) {
	subject := stream.Subjects.HeartbeatRequest()

	asking, cancel := context.WithTimeout(ctx, livenessTimeout)
	defer cancel()
	for again := true; again; again = transport.Sleep(asking, livenessRetryDelay) {
		heartbeat, err := conn.RequestHeartbeat(asking, subject, wire.HeartbeatRequest{})
		if !errors.Is(err, transport.ErrNoSource) {
			return heartbeat, err
		}
	}

	// It may have been the broker that was silent, and not the writer. The writer counts as
	// gone only if it misses one more request, made after the broker has answered.
	if _, err := conn.OpenStream(ctx); err != nil {
		return wire.Heartbeat{}, err
	}
	lastTry, cancelLastTry := context.WithTimeout(ctx, livenessTimeout/4)
	defer cancelLastTry()
	return conn.RequestHeartbeat(lastTry, subject, wire.HeartbeatRequest{})
}

// canContinue reports whether a store can continue a feed without a gap. It can if it has all
// that the feed has, or if it can read the rest from the feed.
func canContinue(ctx context.Context, stream *transport.Stream, state engine.State) (bool, error) {
	tail, hasTail, err := stream.Tail(ctx)
	switch {
	case err != nil || state.CanLead() != nil:
		return false, err
	case !hasTail:
		return true, nil
	case tail.Dataset != state.Dataset:
		return false, nil
	case state.History.Contains(tail.Position, state.Position):
		return true, nil
	}
	_, found, err := stream.Locate(ctx, state.Dataset, state.Position, state.StreamSeq)
	return found, err
}
