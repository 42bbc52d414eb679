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

// This file turns a batch into NATS messages. window.go sends them.

// Apply publishes a batch's events, and returns once the stream has stored them all.
//
// A batch without events publishes nothing. After a restart, Checkpoint may therefore
// return the checkpoint of an earlier batch.
func (t *Target) Apply(ctx context.Context, b binlog.Batch) error {
	if !t.resume.continuesWith(&b) {
		t.resume = restartCopy(t.resume.Checkpoint)
		t.resume.diverged = true
		return errors.New("the stream ends within a commit that the feed no longer has, so a new COPY follows")
	}

	start := t.resume
	if b.Reset {
		start = restartCopy(b.Checkpoint)
		t.drops.copyStartSeq = t.lastSeq + 1
	}
	if err := t.publishEvents(ctx, &b, start); err != nil {
		return err
	}

	t.resume = resumePoint{Checkpoint: b.Checkpoint}
	if b.Checkpoint.Position == start.Position && len(b.Spans) == 0 {
		// The batch made no progress, so a partly published commit is still to come.
		t.resume.lastPublished = start.lastPublished
	}
	if b.Synced {
		t.warnIfCopyTruncated(ctx)
	}
	return nil
}

// publishEvents publishes those events of batch that come after the resume point start.
func (t *Target) publishEvents(ctx context.Context, batch *binlog.Batch, start resumePoint) error {
	w := window{target: t}

	// The last event carries the batch's own checkpoint. So each event is held back
	// until it is known whether another follows.
	var pending event.Event
	hasPending := false
	for e := range event.All(*batch, time.Now()) {
		if start.alreadyPublished(e) {
			continue
		}
		if hasPending {
			if err := w.add(ctx, &pending, start.after(&pending, batch)); err != nil {
				return err
			}
			if err := w.flushIfFull(ctx); err != nil {
				return err
			}
		}
		pending = *e
		hasPending = true
	}
	if !hasPending {
		return nil
	}

	if err := w.add(ctx, &pending, resumePoint{Checkpoint: batch.Checkpoint}); err != nil {
		return err
	}
	return w.flush(ctx)
}

// add encodes an event as the window's next message. If the event's value makes the
// message too large, the value goes to the object store and the event refers to it.
func (w *window) add(ctx context.Context, e *event.Event, resume resumePoint) error {
	t := w.target
	seq := t.lastSeq + uint64(len(w.messages)) + 1

	bodyStart := len(w.bodies)
	w.bodies = e.Append(w.bodies, t.config.Feed)
	msg := &nats.Msg{
		Subject: t.subject(e),
		Header: nats.Header{
			jetstream.MsgIDHeader: {t.messageID(e, seq)},
			checkpointHeader:      {resume.String()},
		},
		Data: w.bodies[bodyStart:],
	}

	maxWithValue, maxWithoutValue := messageLimits(t.conn.NATS.MaxPayload(), &t.info.Config)
	size := int64(msg.Size())
	if size > maxWithValue && e.HasRow() && e.Row.Exists() {
		ref, err := t.storeLargeValue(ctx, seq, e.Row.Visible())
		if err != nil {
			return fmt.Errorf("cannot store the large value of %.200s: %w", e.Row.Key, err)
		}
		e.ValueRef = ref
		w.bodies = e.Append(w.bodies[:bodyStart], t.config.Feed)
		msg.Data = w.bodies[bodyStart:]
		size = int64(msg.Size())
	}
	if size > maxWithoutValue {
		return fmt.Errorf("the event for %.200s takes %d bytes even without its value, and a message holds %d: "+
			"raise the broker's max_payload, or the stream's max_msg_size", e.Row.Key, size, maxWithoutValue)
	}

	w.messages = append(w.messages, msg)
	return nil
}

// subject returns PREFIX.<type>.<op>. Events without a row have "feed" for the type.
func (t *Target) subject(e *event.Event) string {
	typeName := "feed"
	if e.HasRow() {
		typeName = e.Row.Key.Type().String()
	}
	return t.prefix + "." + typeName + "." + e.OpName()
}

// messageID returns the Nats-Msg-Id of an event that becomes message seq.
//
// Two different events must never have the same id, because a fast batch skips a
// duplicate and carries on. A change is identified by its position. The events of a
// COPY share positions, so their ids also name the message and this Target.
func (t *Target) messageID(e *event.Event, seq uint64) string {
	id := e.Position.String()
	if e.Kind != event.Changed {
		id += ":" + strconv.FormatUint(seq, 10) + ":" + t.instanceID
	}
	return id
}

// messageLimits returns the largest message in which an event keeps its value, and the
// largest message that can be published at all.
//
// The first limit is lower so that the message can be read back. JetStream's API
// returns a stored message as base64 within JSON, and a leaf node connection closes if
// that reply exceeds max_payload.
func messageLimits(maxPayload int64, stream *jetstream.StreamConfig) (maxWithValue, maxWithoutValue int64) {
	publishable := maxPayload
	if stream.MaxMsgSize > 0 {
		publishable = min(publishable, int64(stream.MaxMsgSize))
	}
	if stream.MaxBytes > 0 {
		publishable = min(publishable, stream.MaxBytes)
	}

	const replyOverhead = 512 // The JSON around the base64.
	fetchable := min(publishable, (maxPayload-replyOverhead)/4*3)
	return fetchable - sendHeaderRoom, publishable - sendHeaderRoom
}
