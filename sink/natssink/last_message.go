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

// This file reads the stream's last message, whose header says where to resume.

// consumerFetchTimeout is how long a temporary consumer may take to deliver its message.
const consumerFetchTimeout = 2 * time.Second

// readResumePoint returns the resume point in the stream's last message. If that
// message is gone, it returns the zero resume point, which leads to a new COPY.
func (t *Target) readResumePoint(ctx context.Context, stream jetstream.Stream) (resumePoint, error) {
	info := stream.CachedInfo()
	if info.State.Msgs == 0 {
		return resumePoint{}, nil
	}

	header, err := t.readLastHeader(ctx, stream)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		if info.State.NumDeleted > 0 {
			return resumePoint{}, nil
		}
		// Nothing was deleted, so the message exists. With allow_direct, a replica
		// that is behind may have answered.
		err := fmt.Errorf("the last message of stream %s cannot be read yet", info.Config.Name)
		return resumePoint{}, retryable.Mark(err)
	}
	if err != nil {
		return resumePoint{}, t.explain(err)
	}

	resume, err := parseResumePoint(header.Get(checkpointHeader))
	if err != nil {
		return resumePoint{}, fmt.Errorf("the last message of stream %s %w: "+
			"keep other publishers off %s.>, and delete that message to copy again", info.Config.Name, err, t.prefix)
	}
	return resume, nil
}

// readLastHeader reads the headers of the stream's last message.
//
// Release 1 published messages that are too large to be fetched over a leaf node
// connection. If the last message may be one of those, it is first read through a
// consumer, which can leave the data out. Not every stream or user allows a consumer,
// so a plain fetch remains the fallback.
func (t *Target) readLastHeader(ctx context.Context, stream jetstream.Stream) (nats.Header, error) {
	info := stream.CachedInfo()
	lastSeq := info.State.LastSeq

	maxFetchable, _ := messageLimits(t.conn.NATS.MaxPayload(), &jetstream.StreamConfig{})
	mayBeTooLarge := info.State.Bytes > uint64(maxFetchable) && lastSeq != t.lastSeq
	// With another retention policy, a consumer could remove messages. With deleted
	// messages, it might wait in vain for the last one.
	canUseConsumer := info.Config.Retention == jetstream.LimitsPolicy && info.State.NumDeleted == 0
	if mayBeTooLarge && canUseConsumer {
		header, err := readHeaderThroughConsumer(ctx, stream, lastSeq)
		if err == nil {
			return header, nil
		}
		t.log.Debug("the last message cannot be read through a consumer", "error", t.explain(err))
	}

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := stream.GetMsg(ctx, lastSeq)
	if err != nil {
		return nil, err
	}
	return msg.Header, nil
}

// readHeaderThroughConsumer reads the headers of message seq, without its data,
// through a temporary consumer.
func readHeaderThroughConsumer(ctx context.Context, stream jetstream.Stream, seq uint64) (nats.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, shortTimeout)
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
	// If the deletion fails, NATS removes the consumer after a few idle seconds.
	defer func() { _ = stream.DeleteConsumer(ctx, consumer.CachedInfo().Name) }()

	msg, err := consumer.Next(jetstream.FetchMaxWait(consumerFetchTimeout))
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
