package natssink

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// A stream that has reached its limits drops its oldest events, whether or not anyone
// has read them. That is no error for the Target, but subscribers may lose data. This
// file logs warnings about it.

const (
	// A full stream stays full, so that warning is rare. A consumer that misses events
	// is more urgent.
	fullWarningInterval   = time.Hour
	consumerCheckInterval = time.Minute

	listConsumersTimeout = time.Second
)

// dropWarningState is what a Target remembers in order to warn of dropped events.
type dropWarningState struct {
	// copyStartSeq is the number of the reset message that began the latest COPY, or 0
	// if this Target did not publish it.
	copyStartSeq uint64

	lastFullWarning time.Time

	// lastConsumerCheck is when the consumers were last listed, and firstSeqAtCheck
	// was the number of the stream's oldest message then.
	lastConsumerCheck time.Time
	firstSeqAtCheck   uint64
}

// isFull reports whether the next message may make a stream drop its oldest.
func isFull(info *jetstream.StreamInfo, maxPayload int64) bool {
	config := &info.Config
	byCount := config.MaxMsgs > 0 && int64(info.State.Msgs) >= config.MaxMsgs
	bySize := config.MaxBytes > 0 && int64(info.State.Bytes)+maxPayload > config.MaxBytes
	return config.Discard == jetstream.DiscardOld && (byCount || bySize)
}

// hasDropped reports whether a stream has dropped events because of its limits. Events
// that a stream removes because they were acknowledged do not count.
func hasDropped(info *jetstream.StreamInfo, maxPayload int64) bool {
	lacksOldest := info.State.FirstSeq > max(1, info.Config.FirstSeq)
	removesOnlyByLimits := info.Config.Retention == jetstream.LimitsPolicy
	return lacksOldest && (removesOnlyByLimits || isFull(info, maxPayload))
}

// warnOfDrops logs that the stream is dropping events, and which consumers have missed
// some. It limits how often it does either.
func (t *Target) warnOfDrops(ctx context.Context) {
	maxPayload := t.conn.NATS.MaxPayload()
	if !hasDropped(t.info, maxPayload) {
		return
	}

	state := &t.info.State
	if isFull(t.info, maxPayload) && time.Since(t.drops.lastFullWarning) >= fullWarningInterval {
		t.drops.lastFullWarning = time.Now()
		t.log.Warn("the stream is full and drops its oldest events, read or not: "+
			"raise its limits, or give it discard: new to make the sink wait",
			"stream", t.info.Config.Name, "size", transport.FormatSize(int64(state.Bytes)), "oldest", state.FirstTime)
	}

	droppedMore := state.FirstSeq != t.drops.firstSeqAtCheck
	checkDue := time.Since(t.drops.lastConsumerCheck) >= consumerCheckInterval
	if state.Consumers != 0 && droppedMore && checkDue {
		t.drops.lastConsumerCheck = time.Now()
		t.drops.firstSeqAtCheck = state.FirstSeq
		t.warnOfConsumersBehind(ctx, state.FirstSeq)
	}
}

// warnOfConsumersBehind logs each consumer whose next message would have been older
// than the stream's oldest, which is number firstSeq.
func (t *Target) warnOfConsumersBehind(ctx context.Context, firstSeq uint64) {
	ctx, cancel := context.WithTimeout(ctx, listConsumersTimeout)
	defer cancel()
	consumers := t.stream.ListConsumers(ctx)
	for consumer := range consumers.Info() {
		if consumer.NumPending > 0 && consumer.Delivered.Stream+1 < firstSeq {
			t.log.Warn("the stream has dropped events that a consumer had not reached: "+
				"if it needs them, start the sink with --resync",
				"stream", t.info.Config.Name, "consumer", consumer.Name)
		}
	}
	if err := consumers.Err(); err != nil {
		t.log.Debug("the stream's consumers cannot be listed", "error", t.explain(err))
	}
}

// warnIfCopyTruncated logs a warning if the stream has already dropped the beginning of
// the COPY that has just ended.
func (t *Target) warnIfCopyTruncated(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, shortTimeout)
	defer cancel()
	info, err := t.stream.Info(ctx)
	if err != nil {
		t.log.Debug("the stream's state cannot be read after COPY", "error", t.explain(err))
		return
	}

	copyStart := t.drops.copyStartSeq
	if copyStart > 0 && info.State.FirstSeq > copyStart && hasDropped(info, t.conn.NATS.MaxPayload()) {
		t.log.Warn("the stream does not hold the whole COPY, so a subscriber that starts now cannot rebuild the data: "+
			"raise its limits, and start the sink with --resync",
			"stream", info.Config.Name, "dropped", info.State.FirstSeq-copyStart)
	}
}
