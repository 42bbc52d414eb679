package natssink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/base/retryable"
)

// lastPlace returns the place in the stream's last message, or the zero place if
// that message is gone.
func (t *Target) lastPlace(ctx context.Context, stream jetstream.Stream) (place, error) {
	info := stream.CachedInfo()
	if info.State.Msgs == 0 {
		return place{}, nil
	}
	header, err := t.lastHeader(ctx, stream)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		if info.State.NumDeleted > 0 {
			return place{}, nil
		}
		// With allow_direct, a copy that is behind may have answered.
		return place{}, retryable.Mark(fmt.Errorf("the last message of stream %s cannot be read yet", info.Config.Name))
	} else if err != nil {
		return place{}, t.explain(err)
	}
	at, err := parsePlace(header.Get(placeHeader))
	if err != nil {
		return place{}, fmt.Errorf("the last message of stream %s %w: keep other publishers off %s.>, and delete that message to copy again", info.Config.Name, err, t.prefix)
	}
	return at, nil
}

// lastHeader reads the headers of the stream's last message.
//
// Release 1 published messages that are too large to be fetched over a leaf link.
// So a stream that is large enough to hold one is first read through a consumer,
// which can leave the data out. Not every stream or user allows a consumer.
func (t *Target) lastHeader(ctx context.Context, stream jetstream.Stream) (nats.Header, error) {
	info := stream.CachedInfo()
	readable, _ := messageLimits(t.conn.NATS.MaxPayload(), &jetstream.StreamConfig{})
	mayBeLarge := info.State.Bytes > uint64(readable) && info.State.LastSeq != t.last
	if mayBeLarge && info.Config.Retention == jetstream.LimitsPolicy && info.State.NumDeleted == 0 {
		header, err := consumeHeader(ctx, stream, info.State.LastSeq)
		if err == nil {
			return header, nil
		}
		t.log.Debug("the last message cannot be read through a consumer", "error", t.explain(err))
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	msg, err := stream.GetMsg(ctx, info.State.LastSeq)
	if err != nil {
		return nil, err
	}
	return msg.Header, nil
}

// consumeHeader reads the headers of message seq through a consumer of its own.
func consumeHeader(ctx context.Context, stream jetstream.Stream, seq uint64) (nats.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, briefPatience)
	defer cancel()
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:   seq,
		HeadersOnly:   true,
		AckPolicy:     jetstream.AckNonePolicy,
		MemoryStorage: true,
	})
	if err != nil {
		return nil, err
	}
	// If this fails, NATS removes the consumer after a few idle seconds.
	defer func() { _ = stream.DeleteConsumer(ctx, consumer.CachedInfo().Name) }()
	msg, err := consumer.Next(jetstream.FetchMaxWait(2 * time.Second))
	if err != nil {
		return nil, err
	}
	metadata, err := msg.Metadata()
	if err != nil {
		return nil, err
	}
	if metadata.Sequence.Stream != seq {
		return nil, jetstream.ErrMsgNotFound
	}
	return msg.Headers(), nil
}
