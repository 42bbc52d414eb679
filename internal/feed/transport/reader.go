package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

const (
	// maxPrefetchBytes is the most that the broker sends ahead of a Reader. It must be
	// small, because the broker disconnects a client that needs more than ten seconds
	// to receive what is queued for it.
	maxPrefetchBytes = 2 << 20
	// maxPrefetchMessages is the most messages that a Reader requests at once.
	maxPrefetchMessages = 4096
	// consumerIdleTimeout is how long the broker keeps the consumer of a Reader that
	// has disappeared.
	consumerIdleTimeout = time.Minute
	// pullHeartbeatInterval is how often an idle consumer shows that it still exists.
	pullHeartbeatInterval = 10 * time.Second
)

// ErrSkipped says that some messages were not delivered. The stream's retention has
// removed them, or they were lost on their way.
var ErrSkipped = errors.New("the broker skipped some of the feed's messages")

// Reader reads a stream's commit groups in order, through a JetStream consumer of its
// own. At the stream's end it waits for more.
//
// Reading may continue after a damaged message and after ErrSkipped. A Reader does not
// recover from any other error: close it, locate the position again, and open a new one.
type Reader struct {
	stream       *Stream
	consumerName string
	messages     jetstream.MessagesContext
	unpacker     wire.Unpacker
	// lastSeq is the number of the last message read, or 0 if any number may follow.
	lastSeq uint64
	// afterGap is the message that revealed a gap. The next call of Next starts with it.
	afterGap jetstream.Msg
}

// Read opens a Reader that starts at message seq.
func (s *Stream) Read(ctx context.Context, seq uint64) (*Reader, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// A sink keeps its own checkpoint, so the consumer needs neither acknowledgements
	// nor durable state.
	consumer, err := s.js.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       max(seq, 1),
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: atMost(consumerIdleTimeout, s.config().ConsumerLimits.InactiveThreshold),
	})
	if err != nil {
		return nil, s.conn.Explain(err)
	}

	info := consumer.CachedInfo()
	messages, err := consumer.Messages(pullLimit(info.Config), jetstream.PullHeartbeat(pullHeartbeatInterval))
	if err != nil {
		return nil, s.conn.Explain(err)
	}
	return &Reader{stream: s, consumerName: info.Name, messages: messages}, nil
}

// pullLimit sizes a Reader's pull requests to the limits that the server has put on
// its consumer. The server refuses a request beyond them in a way that the client
// library does not report, so the Reader would wait for ever.
func pullLimit(config jetstream.ConsumerConfig) jetstream.PullMessagesOpt {
	messages := atMost(maxPrefetchMessages, config.MaxRequestBatch)
	bytes := atMost(maxPrefetchBytes, config.MaxRequestMaxBytes)
	if messages <= bytes/wire.MaxMessage {
		// So few messages cannot exceed the limit in bytes, and setting it would do
		// harm: it adds a status message to each batch, for which the library's small
		// buffer has no room.
		return jetstream.PullMaxMessages(messages)
	}
	return jetstream.PullMaxMessagesWithBytesLimit(messages, bytes)
}

// atMost returns the lower of value and limit. A limit of 0 or less means no limit.
func atMost[T int | time.Duration](value, limit T) T {
	if limit > 0 {
		return min(value, limit)
	}
	return value
}

// Next waits for the next commit group, and returns it with the number of its last
// message. For a damaged message it returns that message's number, and an error that
// wraps codec.ErrDamaged.
func (r *Reader) Next(ctx context.Context) (wire.CommitGroup, uint64, error) {
	for {
		msg, seq, err := r.nextMessage(ctx)
		if err != nil {
			return wire.CommitGroup{}, 0, r.stream.conn.Explain(err)
		}
		if r.lastSeq != 0 && seq != r.lastSeq+1 {
			r.afterGap = msg
			r.lastSeq = 0
			return wire.CommitGroup{}, 0, ErrSkipped
		}
		r.lastSeq = seq

		group, complete, err := r.unpacker.Add(msg.Data())
		if err != nil {
			return wire.CommitGroup{}, seq, fmt.Errorf("message %d of %s: %w", seq, r.stream.conn.Address, err)
		}
		if complete {
			return group, seq, nil
		}
	}
}

// nextMessage returns the next message, and its number in the stream.
func (r *Reader) nextMessage(ctx context.Context) (msg jetstream.Msg, seq uint64, err error) {
	msg = r.afterGap
	r.afterGap = nil
	if msg == nil {
		msg, err = r.messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return nil, 0, err
		}
	}

	metadata, err := msg.Metadata()
	if err != nil {
		return nil, 0, err
	}
	return msg, metadata.Sequence.Stream, nil
}

// Close stops the Reader, and asks the broker to delete its consumer.
func (r *Reader) Close() {
	r.messages.Stop()

	// The library's DeleteConsumer would wait for an answer. There is no need to,
	// because the broker also deletes an idle consumer by itself.
	conn := r.stream.conn
	apiPrefix := jetstream.DefaultAPIPrefix
	if conn.Domain != "" {
		apiPrefix = "$JS." + conn.Domain + ".API."
	}
	subject := apiPrefix + "CONSUMER.DELETE." + StreamName(conn.Name) + "." + r.consumerName
	_ = conn.NATS.PublishRequest(subject, conn.NATS.NewInbox(), nil)
}
