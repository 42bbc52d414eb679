package natssink

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/event"
)

const (
	// A window of messages goes out before one answer is waited for.
	windowMessages = 1024
	windowBytes    = 2 << 20
	// valueLife is how long a new bucket keeps a large value.
	valueLife = 7 * 24 * time.Hour
)

// Apply publishes a batch's events. A batch without any leaves no trace, so the
// checkpoint may be from before it.
func (t *Target) Apply(ctx context.Context, b binlog.Batch) error {
	if !t.at.leadsTo(&b) {
		t.at = anew(t.at.Checkpoint)
		t.at.void = true
		return errors.New("the stream ends within a commit that the feed no longer has, so a new COPY follows")
	}
	from, w := t.at, window{Target: t}
	if b.Reset {
		from = anew(b.Checkpoint)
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
		held, holding = *e, true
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
	return nil
}

// window sends messages of which each names the one before, so that the answer
// to the last speaks for all. A number alone would not do: another sink's message
// may have taken it.
type window struct {
	*Target
	messages, bytes int
	body            []byte
	lastID          string
}

func (w *window) publish(ctx context.Context, e *event.Event, at place, last bool) error {
	msg, err := w.message(ctx, e, at)
	if err != nil {
		return err
	}
	w.last, w.lastID = w.last+1, msg.Header.Get(jetstream.MsgIDHeader)
	w.messages, w.bytes = w.messages+1, w.bytes+len(msg.Data)
	if !last && !w.wary && w.messages < windowMessages && w.bytes < windowBytes {
		return w.explain(w.conn.NATS.PublishMsg(msg))
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ack, err := w.conn.JS.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
	if err == nil && ack.Sequence != w.last {
		err = fmt.Errorf("event %v is message %d of the stream, not %d: run one sink for each prefix", e.Position, ack.Sequence, w.last)
	}
	w.messages, w.bytes, w.wary = 0, 0, err != nil
	return w.explain(err)
}

func (w *window) message(ctx context.Context, e *event.Event, at place) (*nats.Msg, error) {
	group, id := "feed", e.Position.String()
	if e.HasRow() {
		group = e.Row.Key.Type().String()
	}
	if e.Kind != event.Changed {
		id += ":" + strconv.FormatUint(w.last+1, 10) // COPY's events share positions
	}
	w.body = e.Append(w.body[:0], w.config.Feed)
	msg := &nats.Msg{Subject: w.prefix + "." + group + "." + e.OpName(), Data: w.body, Header: nats.Header{
		jetstream.MsgIDHeader:           {id},
		jetstream.ExpectedLastSeqHeader: {strconv.FormatUint(w.last, 10)},
		placeHeader:                     {at.String()},
	}}
	if w.messages > 0 {
		msg.Header.Set(jetstream.ExpectedLastMsgIDHeader, w.lastID)
	}
	limit := int(w.conn.NATS.MaxPayload())
	if w.maxSize > 0 {
		limit = min(limit, w.maxSize)
	}
	if msg.Size() > limit && e.HasRow() && e.Row.Exists() {
		var err error
		if e.ValueRef, err = w.store(ctx, e.Row.Visible()); err != nil {
			return nil, fmt.Errorf("cannot store the large value of %.200s: %w", e.Row.Key, w.conn.Explain(err))
		}
		msg.Data = e.Append(w.body[:0], w.config.Feed)
	}
	if msg.Size() > limit {
		return nil, fmt.Errorf("the event for %.200s takes %d bytes even without its value, and a message holds %d: raise the broker's max_payload, or the stream's max_msg_size", e.Row.Key, msg.Size(), limit)
	}
	return msg, nil
}

// store puts a value into the object store, and returns BUCKET/OBJECT.
func (t *Target) store(ctx context.Context, value []byte) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience+time.Duration(len(value)>>20)*time.Second)
	defer cancel()
	bucket, err := t.conn.JS.ObjectStore(ctx, t.name())
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = t.conn.JS.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{
			Bucket: t.name(), Description: "Values too large for the events on " + t.prefix,
			TTL: valueLife, Replicas: t.stream.CachedInfo().Config.Replicas,
		})
	}
	if err != nil {
		return "", err
	}
	// A name is never used twice, so no put replaces what a reader is fetching.
	name := fmt.Sprintf("%d-%.8x", t.last+1, sha256.Sum256(value))
	_, err = bucket.Put(ctx, jetstream.ObjectMeta{
		Name: name, Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(min(128<<10, t.conn.NATS.MaxPayload()/2))},
	}, bytes.NewReader(value))
	return t.name() + "/" + name, err
}
