package natssink

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/event"
)

// Apply publishes a batch's events. A batch without any leaves no trace, so the
// checkpoint may be from before it.
func (t *Target) Apply(ctx context.Context, b binlog.Batch) error {
	if !t.at.leadsTo(&b) {
		t.at = anew(t.at.Checkpoint)
		t.at.void = true
		return errors.New("the stream ends within a commit that the feed no longer has, so a new COPY follows")
	}
	from := t.at
	w := window{Target: t}
	if b.Reset {
		from = anew(b.Checkpoint)
		t.drops.reset = t.last + 1
	}
	// An event waits for the next, since the last carries the batch's checkpoint.
	var held event.Event
	holding := false
	for e := range event.All(b, time.Now()) {
		if from.has(e) {
			continue
		}
		if holding {
			if err := w.publish(ctx, &held, from.after(&held, &b), false); err != nil {
				return err
			}
		}
		held = *e
		holding = true
	}
	if holding {
		if err := w.publish(ctx, &held, place{Checkpoint: b.Checkpoint}, true); err != nil {
			return err
		}
	}
	if b.Checkpoint.Position == from.Position && len(b.Spans) == 0 {
		t.at = place{Checkpoint: b.Checkpoint, done: from.done}
	} else {
		t.at = place{Checkpoint: b.Checkpoint}
	}
	if b.Synced {
		t.warnOfCutCopy(ctx)
	}
	return nil
}

// publish adds an event to the window, and sends the window if it is full or the
// event is the batch's last.
func (w *window) publish(ctx context.Context, e *event.Event, at place, last bool) error {
	msg, err := w.message(ctx, e, at)
	if err != nil {
		return err
	}
	w.messages = append(w.messages, msg)
	if last || len(w.messages) >= windowMessages || len(w.bodies) >= windowBytes {
		return w.flush(ctx)
	}
	return nil
}

// message returns the next message of the window. A value that is too large for
// it goes to the object store.
func (w *window) message(ctx context.Context, e *event.Event, at place) (*nats.Msg, error) {
	seq := w.last + uint64(len(w.messages)) + 1
	group := "feed"
	if e.HasRow() {
		group = e.Row.Key.Type().String()
	}
	id := e.Position.String()
	if e.Kind != event.Changed {
		// COPY's events share positions. A fast batch goes on past a duplicate, so
		// only the same event may have the same id.
		id += ":" + strconv.FormatUint(seq, 10) + ":" + w.id
	}
	start := len(w.bodies)
	w.bodies = e.Append(w.bodies, w.config.Feed)
	msg := &nats.Msg{
		Subject: w.prefix + "." + group + "." + e.OpName(),
		Header:  nats.Header{jetstream.MsgIDHeader: {id}, placeHeader: {at.String()}},
		Data:    w.bodies[start:],
	}
	withValue, withoutValue := messageLimits(w.conn.NATS.MaxPayload(), &w.info.Config)
	size := int64(msg.Size())
	if size > withValue && e.HasRow() && e.Row.Exists() {
		ref, err := w.store(ctx, seq, e.Row.Visible())
		if err != nil {
			return nil, fmt.Errorf("cannot store the large value of %.200s: %w", e.Row.Key, err)
		}
		e.ValueRef = ref
		w.bodies = e.Append(w.bodies[:start], w.config.Feed)
		msg.Data = w.bodies[start:]
		size = int64(msg.Size())
	}
	if size > withoutValue {
		return nil, fmt.Errorf("the event for %.200s takes %d bytes even without its value, and a message holds %d: raise the broker's max_payload, or the stream's max_msg_size", e.Row.Key, size, withoutValue)
	}
	return msg, nil
}

// messageLimits returns the size up to which an event keeps its value, and the
// size of the largest event that can be published at all.
//
// JetStream's API returns a stored message as base64 within JSON. A leaf link
// closes if that reply is above max_payload, so the first limit allows for it.
func messageLimits(maxPayload int64, stream *jetstream.StreamConfig) (withValue, withoutValue int64) {
	const replyOverhead = 512
	largest := maxPayload
	if stream.MaxMsgSize > 0 {
		largest = min(largest, int64(stream.MaxMsgSize))
	}
	if stream.MaxBytes > 0 {
		largest = min(largest, stream.MaxBytes)
	}
	readable := min(largest, (maxPayload-replyOverhead)/4*3)
	return readable - sendingHeaders, largest - sendingHeaders
}
