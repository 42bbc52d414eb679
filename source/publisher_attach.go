package source

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file has the publisher's requests that read the stream.

const (
	// rivalProbeTimeout is how long another source has to answer a heartbeat request.
	rivalProbeTimeout = time.Second
	// lookUpTimeout bounds a request for the stream's settings and state.
	lookUpTimeout = 3 * time.Second
	// replayReadTimeout bounds the wait for one commit group during a replay.
	replayReadTimeout = 10 * time.Second
	// maxFetchedMessages is the most messages that a replay asks for one by one. For
	// more, it is worth creating a consumer.
	maxFetchedMessages = 512
)

func describeStream(s *transport.Stream) streamInfo {
	return streamInfo{created: s.Created, first: s.First, last: s.Last}
}

// inspectStream opens the stream, creating it if need be, and gathers the facts that
// the machine needs in order to attach.
func (p *publisher) inspectStream(ctx context.Context, probeRival, readTailTime bool) event {
	stream, err := p.conn.EnsureStream(ctx, transport.StreamOptions{
		Retention: p.config.Retention,
		Replicas:  p.config.Replicas,
		Durable:   p.config.Strict && p.config.Prompt,
		Logger:    p.log,
	})
	p.reconnector.Observe(p.conn, err)
	if err != nil {
		return failure(err)
	}
	p.stream = stream
	p.mu.Lock()
	p.subjects = stream.Subjects
	p.mu.Unlock()

	found := &inspection{stream: describeStream(stream), override: p.override.Load()}
	if probeRival {
		found.hasRival = p.anotherSourceAnswers(ctx)
	}
	found.tail, found.hasTail, err = stream.Tail(ctx)
	if err != nil {
		return failure(err)
	}
	found.store = p.storeState()

	if found.hasTail && readTailTime {
		info, err := p.lookUpStream(ctx)
		if err != nil {
			return failure(err)
		}
		found.tailTime = info.State.LastTime
	}
	return event{kind: streamInspected, inspection: found}
}

func (p *publisher) anotherSourceAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, rivalProbeTimeout)
	defer cancel()
	_, err := p.conn.RequestHeartbeat(ctx, p.stream.Subjects.HeartbeatRequest(), wire.HeartbeatRequest{})
	return err == nil
}

// lookUpStream returns all that JetStream says about the stream, which is more than
// a transport.Stream keeps.
func (p *publisher) lookUpStream(ctx context.Context) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	stream, err := p.conn.JS.Stream(ctx, transport.StreamName(p.conn.Name))
	if err != nil {
		return nil, p.conn.Explain(err)
	}
	return stream.CachedInfo(), nil
}

func (p *publisher) locatePosition(ctx context.Context, store *State) event {
	streamSeq, found, err := p.stream.Locate(ctx, store.Dataset, store.Position, store.StreamSeq)
	if err != nil {
		return failure(err)
	}
	return event{kind: positionLocated, streamSeq: streamSeq, found: found}
}

// replayStream gives the store the commits between its position and tail. It begins to
// read at the message firstSeq, and stops early at a commit group that does not follow.
func (p *publisher) replayStream(ctx context.Context, store *State, firstSeq uint64, tail binlog.Position) event {
	p.log.Info("replaying the commits that the feed has beyond this store", "from", store.Position, "to", tail)
	nextGroup := p.stream.Fetch(firstSeq).Next
	if p.stream.Last > firstSeq+maxFetchedMessages {
		reader, err := p.stream.Read(ctx, firstSeq)
		if err != nil {
			return failure(err)
		}
		defer reader.Close()
		nextGroup = reader.Next
	}

	in := replayInput{dataset: store.Dataset, position: store.Position, takeover: p.config.Takeover}
	for in.position != tail {
		readCtx, cancel := context.WithTimeout(ctx, replayReadTimeout)
		in.group, in.streamSeq, in.readErr = nextGroup(readCtx)
		cancel()

		switch step := in.decide(); {
		case step.err != nil:
			return failure(step.err)
		case step.gap:
			return event{kind: replayEnded, found: false}
		case len(step.commits) > 0:
			if err := p.config.Leader.Replay(step.commits); err != nil {
				return failure(err)
			}
			in.position = in.group.End
		}
	}
	return event{kind: replayEnded, found: true}
}

// checkStream looks the stream up. After a reconnect it reports the stream as not found,
// because the broker may have restarted and lost messages, so the tail must be read again.
func (p *publisher) checkStream(ctx context.Context) event {
	began := time.Now()
	stream, err := p.conn.OpenStream(ctx)
	switch {
	case errors.Is(err, transport.ErrNoStream):
		return event{kind: streamChecked, found: false}
	case err != nil:
		return failure(err)
	}
	sameConnection := p.conn.ConnectionID() == p.connectionID
	return event{kind: streamChecked, found: sameConnection, stream: describeStream(stream), began: began}
}
