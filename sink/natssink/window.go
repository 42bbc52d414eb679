package natssink

import (
	"context"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A window of messages goes out before an answer is waited for.
	windowMessages = 2048
	windowBytes    = 2 << 20
	// sendingHeaders is room for the headers that a message gets as it is sent.
	sendingHeaders = 140
)

// window collects messages, and stores them right behind the last that the
// Target knows of.
//
// Several messages may be under way only as a batch that NATS ends at its first
// failure. An expected sequence on each would not do alone, since another sink's
// message may take the number that a later one expects. Nor would
// Nats-Expected-Last-Msg-Id: each copy of a replicated stream checks that header
// by itself, and stops for good if it does not match.
type window struct {
	*Target
	messages []*nats.Msg
	// bodies holds the data of the messages.
	bodies []byte
}

// flush stores the window's messages in the fastest way that the stream allows,
// and empties the window. After an error, the first few may be stored.
func (w *window) flush(ctx context.Context) error {
	var err error
	switch config := &w.info.Config; {
	case len(w.messages) == 1:
		err = w.sendEach(ctx, w.messages)
	case config.AllowBatchPublish:
		err = w.sendFast(ctx, w.messages)
	case config.AllowAtomicPublish:
		err = w.sendAtomic(ctx, w.messages)
	default:
		err = w.sendEach(ctx, w.messages)
	}
	if err != nil {
		return w.explain(err)
	}
	w.messages = w.messages[:0]
	w.bodies = w.bodies[:0]
	return nil
}

// sendEach waits for the answer to each message before it sends the next.
func (t *Target) sendEach(ctx context.Context, messages []*nats.Msg) error {
	for _, msg := range messages {
		expectLast(msg, t.last)
		if err := t.request(ctx, msg, 1); err != nil {
			return err
		}
	}
	return nil
}

func expectLast(msg *nats.Msg, seq uint64) {
	msg.Header.Set(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(seq, 10))
}

// request publishes a message whose answer speaks for count messages.
func (t *Target) request(ctx context.Context, msg *nats.Msg, count int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ack, err := t.conn.JS.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
	if err != nil {
		return err
	}
	return t.advance(ack, count)
}

// advance notes that count more messages are stored, if ack says so.
func (t *Target) advance(ack *jetstream.PubAck, count int) error {
	want := t.last + uint64(count)
	if ack.Duplicate || ack.Sequence != want {
		return fmt.Errorf("NATS has answered with message %d, not with a new message %d: events were lost on their way, or there is more than one sink for this prefix", ack.Sequence, want)
	}
	t.last = want
	return nil
}
