package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// window is the most bytes that the broker sends ahead of a Reader. It hangs up
// on a client that takes over ten seconds for what is queued.
const window = 2 << 20

// pullBatch is the most messages that a Reader asks for at once, and
// idleConsumer how long the broker keeps the consumer of a Reader that is gone.
const (
	pullBatch    = 4096
	idleConsumer = time.Minute
)

// atMost returns value, or limit if that is set and lower.
func atMost[T int | time.Duration](value, limit T) T {
	if limit > 0 {
		return min(value, limit)
	}
	return value
}

// pullLimit sizes a Reader's requests to the limits that the server has put on
// its consumer. A request beyond them is refused in a way that the client library
// does not pass on, so the Reader would wait for ever.
func pullLimit(c jetstream.ConsumerConfig) jetstream.PullMessagesOpt {
	batch := atMost(pullBatch, c.MaxRequestBatch)
	bytes := atMost(window, c.MaxRequestMaxBytes)
	if batch <= bytes/wire.MaxMessage {
		// A limit in bytes adds a status message to each batch, for which the
		// library's buffer of so few messages has no room.
		return jetstream.PullMaxMessages(batch)
	}
	return jetstream.PullMaxMessagesWithBytesLimit(batch, bytes)
}

// Reader reads a stream's runs in order. It mends nothing: after an error other
// than damage or ErrSkipped, find the position again and open a new one.
type Reader struct {
	stream   *Stream
	consumer string
	messages jetstream.MessagesContext
	unpacker wire.Unpacker
	last     uint64
	held     jetstream.Msg // the message behind a skip
}

// Read opens a Reader at message seq.
func (s *Stream) Read(ctx context.Context, seq uint64) (*Reader, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	consumer, err := s.js.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: max(seq, 1),
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
		InactiveThreshold: atMost(idleConsumer, s.config().ConsumerLimits.InactiveThreshold),
	})
	if err != nil {
		return nil, s.conn.Explain(err)
	}
	messages, err := consumer.Messages(pullLimit(consumer.CachedInfo().Config), jetstream.PullHeartbeat(10*time.Second))
	if err != nil {
		return nil, s.conn.Explain(err)
	}
	return &Reader{stream: s, consumer: consumer.CachedInfo().Name, messages: messages}, nil
}

// Next waits for the next whole run, and returns it with the number of its last
// message. A damaged message gives an error that wraps codec.ErrDamaged, and
// reading may go on behind it.
func (r *Reader) Next(ctx context.Context) (wire.CommitGroup, uint64, error) {
	for {
		var err error
		msg := r.held
		r.held = nil
		if msg == nil {
			if msg, err = r.messages.Next(jetstream.NextContext(ctx)); err != nil {
				return wire.CommitGroup{}, 0, r.stream.conn.Explain(err)
			}
		}
		meta, err := msg.Metadata()
		if err != nil {
			return wire.CommitGroup{}, 0, r.stream.conn.Explain(err)
		}
		seq := meta.Sequence.Stream
		if r.last != 0 && seq != r.last+1 {
			r.held = msg
			r.last = 0
			return wire.CommitGroup{}, 0, ErrSkipped
		}
		r.last = seq
		if run, whole, err := r.unpacker.Add(msg.Data()); err != nil {
			return wire.CommitGroup{}, seq, fmt.Errorf("message %d of %s: %w", seq, r.stream.conn.Address, err)
		} else if whole {
			return run, seq, nil
		}
	}
}

// ErrSkipped says that messages were trimmed, or lost on their way.
var ErrSkipped = errors.New("the broker skipped some of the feed's messages")

// Close ends the Reader.
func (r *Reader) Close() {
	r.messages.Stop()
	// Nobody waits for the answer: an idle consumer goes by itself as well.
	prefix := jetstream.DefaultAPIPrefix
	if domain := r.stream.conn.Domain; domain != "" {
		prefix = "$JS." + domain + ".API."
	}
	nc := r.stream.conn.NATS
	_ = nc.PublishRequest(prefix+"CONSUMER.DELETE."+StreamName(r.stream.conn.Name)+"."+r.consumer, nc.NewInbox(), nil)
}
