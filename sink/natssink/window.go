package natssink

import (
	"context"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A window is sent when it reaches either of these limits.
	maxWindowMessages = 2048
	maxWindowBytes    = 2 << 20
	// sendHeaderRoom is room for the headers that are added to a message when it is sent.
	sendHeaderRoom = 140
)

// window collects messages, and then sends them together, without waiting for an answer
// to each. NATS must store them in order, directly after the Target's lastSeq. If one of
// them fails, NATS must store none that comes after it.
//
// That is safe only if NATS treats them as a batch, which it ends at the first message
// that fails. The two simpler ways do not work:
//
//   - An expected sequence number on each message is not enough. If another sink has
//     published a few messages, the first of the window fail, but a later one finds the
//     number that it expects, and is stored.
//   - Nats-Expected-Last-Msg-Id is checked by each replica of a stream separately, and
//     a replica on which it does not match stops for good.
type window struct {
	target   *Target
	messages []*nats.Msg
	// bodies is one buffer for the data of all the messages.
	bodies []byte
}

func (w *window) flushIfFull(ctx context.Context) error {
	if len(w.messages) >= maxWindowMessages || len(w.bodies) >= maxWindowBytes {
		return w.flush(ctx)
	}
	return nil
}

// flush stores the window's messages in the fastest way that the stream allows, and
// empties the window. After an error, the first few messages may have been stored.
func (w *window) flush(ctx context.Context) error {
	t := w.target
	var err error
	switch {
	case len(w.messages) == 1:
		err = t.sendOneByOne(ctx, w.messages)
	case t.info.Config.AllowBatchPublish:
		err = t.sendFastBatch(ctx, w.messages)
	case t.info.Config.AllowAtomicPublish:
		err = t.sendAtomicBatches(ctx, w.messages)
	default:
		err = t.sendOneByOne(ctx, w.messages)
	}
	if err != nil {
		return t.explain(err)
	}

	w.messages = w.messages[:0]
	w.bodies = w.bodies[:0]
	return nil
}

// sendOneByOne waits for the answer to each message before it sends the next.
func (t *Target) sendOneByOne(ctx context.Context, messages []*nats.Msg) error {
	for _, msg := range messages {
		expectLastSeq(msg, t.lastSeq)
		if err := t.publishAndAwaitAck(ctx, msg, 1); err != nil {
			return err
		}
	}
	return nil
}

// expectLastSeq makes NATS store msg only if the stream's last message is number seq.
func expectLastSeq(msg *nats.Msg, seq uint64) {
	msg.Header.Set(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(seq, 10))
}

// publishAndAwaitAck publishes msg and waits for its acknowledgement, which covers
// count messages: msg itself, and those before it in the same atomic batch.
func (t *Target) publishAndAwaitAck(ctx context.Context, msg *nats.Msg, count int) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ack, err := t.conn.JS.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
	if err != nil {
		return err
	}
	return t.recordAck(ack, count)
}

// recordAck advances lastSeq by count, if ack shows that the stream has stored exactly
// that many new messages.
func (t *Target) recordAck(ack *jetstream.PubAck, count int) error {
	expected := t.lastSeq + uint64(count)
	if ack.Duplicate || ack.Sequence != expected {
		return fmt.Errorf("NATS has answered with message %d, not with a new message %d: "+
			"events were lost on their way, or there is more than one sink for this prefix", ack.Sequence, expected)
	}
	t.lastSeq = expected
	return nil
}
