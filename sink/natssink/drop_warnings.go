package natssink

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A stream that is full stays so, which is no news. A consumer that misses
	// events is more urgent.
	fullWarningEvery     = time.Hour
	consumerWarningEvery = time.Minute
)

// dropWatch is what a Target remembers in order to warn of dropped events.
type dropWatch struct {
	// reset is the message that opened the latest COPY, or 0 if this Target did
	// not publish it.
	reset uint64
	// first is the stream's first message when the consumers were last looked at.
	first uint64

	warnedFull       time.Time
	checkedConsumers time.Time
}

// isFull reports whether the next message may make a stream drop its oldest.
func isFull(info *jetstream.StreamInfo, maxPayload int64) bool {
	config := &info.Config
	byCount := config.MaxMsgs > 0 && int64(info.State.Msgs) >= config.MaxMsgs
	bySize := config.MaxBytes > 0 && int64(info.State.Bytes)+maxPayload > config.MaxBytes
	return config.Discard == jetstream.DiscardOld && (byCount || bySize)
}

// hasDropped reports whether a stream's limits have cost it events, as opposed to
// events that it let go because they were acknowledged.
func hasDropped(info *jetstream.StreamInfo, maxPayload int64) bool {
	lacksStart := info.State.FirstSeq > max(1, info.Config.FirstSeq)
	return lacksStart && (info.Config.Retention == jetstream.LimitsPolicy || isFull(info, maxPayload))
}

// warnOfDrops logs that the stream drops events, and which consumers they were
// dropped ahead of.
func (t *Target) warnOfDrops(ctx context.Context) {
	maxPayload := t.conn.NATS.MaxPayload()
	state := &t.info.State
	if !hasDropped(t.info, maxPayload) {
		return
	}
	if isFull(t.info, maxPayload) && time.Since(t.drops.warnedFull) >= fullWarningEvery {
		t.drops.warnedFull = time.Now()
		t.log.Warn("the stream is full and drops its oldest events, read or not: raise its limits, or give it discard: new to make the sink wait",
			"stream", t.info.Config.Name, "size", formatSize(int64(state.Bytes)), "oldest", state.FirstTime)
	}
	if state.Consumers == 0 || state.FirstSeq == t.drops.first || time.Since(t.drops.checkedConsumers) < consumerWarningEvery {
		return
	}
	t.drops.checkedConsumers = time.Now()
	t.drops.first = state.FirstSeq
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	consumers := t.stream.ListConsumers(ctx)
	for consumer := range consumers.Info() {
		if consumer.NumPending > 0 && consumer.Delivered.Stream+1 < state.FirstSeq {
			t.log.Warn("the stream has dropped events that a consumer had not reached: if it needs them, start the sink with --resync",
				"stream", t.info.Config.Name, "consumer", consumer.Name)
		}
	}
	if err := consumers.Err(); err != nil {
		t.log.Debug("the stream's consumers cannot be listed", "error", t.explain(err))
	}
}

// warnOfCutCopy logs if the COPY that has just ended no longer has its beginning.
func (t *Target) warnOfCutCopy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, briefPatience)
	defer cancel()
	info, err := t.stream.Info(ctx)
	if err != nil {
		t.log.Debug("the stream cannot be looked at after COPY", "error", t.explain(err))
		return
	}
	if t.drops.reset > 0 && info.State.FirstSeq > t.drops.reset && hasDropped(info, t.conn.NATS.MaxPayload()) {
		t.log.Warn("the stream does not hold the whole COPY, so a subscriber that starts now cannot rebuild the data: raise its limits, and start the sink with --resync",
			"stream", info.Config.Name, "dropped", info.State.FirstSeq-t.drops.reset)
	}
}
