package source

import (
	"context"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file has the publisher's requests that turn commits into messages, and append them.

const (
	// maxGroupBytes is about the most bytes of commits in one group, before compression.
	maxGroupBytes = 256 << 10
	// largeMessageBytes is the size above which a message counts as large.
	largeMessageBytes = 16 << 10
	// messageOverhead is more than the broker adds to a message that it stores.
	messageOverhead = 256
	// capacityLifetime is how long the stream's limit is trusted for groups of one message.
	capacityLifetime = 10 * time.Second
)

// streamCapacity is the stream's max_bytes, which is not positive if there is no limit.
type streamCapacity struct {
	bytes  int64
	readAt time.Time
}

// packLog waits until notBefore, and packs the next commit group after a position.
func (p *publisher) packLog(ctx context.Context, header wire.Header, after binlog.Position, notBefore time.Time) event {
	if !notBefore.IsZero() {
		time.Sleep(time.Until(notBefore))
	}

	began := time.Now()
	records, err := p.config.Log.Read(after, maxGroupBytes)
	switch {
	case errors.Is(err, ErrTrimmed):
		return event{kind: logTrimmed, store: p.storeState(), began: began}
	case err != nil:
		return event{kind: sendFailed, err: err}
	case len(records) == 0:
		return event{kind: logEmpty, began: began}
	}

	outcome := p.pack(ctx, header, records)
	outcome.began = began
	return outcome
}

// pack makes p.messages from as many of the encoded commits as can share a group.
func (p *publisher) pack(ctx context.Context, header wire.Header, records [][]byte) event {
	header, messages, err := wire.Pack(header, records)
	if err != nil {
		return failure(err)
	}
	fits, err := p.fitsInStream(ctx, messages)
	if err != nil {
		return failure(err)
	}

	p.messages = messages
	return event{kind: groupPacked, group: packedGroup{
		prev:  header.Prev,
		end:   header.End,
		parts: len(messages),
		large: isLarge(messages),
		fits:  fits,
	}}
}

// isLarge reports whether a commit group is costly to fetch, and might not fit in the stream.
func isLarge(messages [][]byte) bool {
	return len(messages) > 1 || len(messages[0]) > largeMessageBytes
}

// fitsInStream reports whether the stream can hold all of a group's messages at once.
func (p *publisher) fitsInStream(ctx context.Context, messages [][]byte) (bool, error) {
	if !isLarge(messages) {
		return true, nil
	}
	if len(messages) > 1 || time.Since(p.capacity.readAt) > capacityLifetime {
		info, err := p.lookUpStream(ctx)
		if err != nil {
			return false, err
		}
		p.capacity = streamCapacity{bytes: info.Config.MaxBytes, readAt: time.Now()}
	}

	var size int64
	for _, message := range messages {
		size += int64(len(message) + messageOverhead)
	}
	return p.capacity.bytes <= 0 || size <= p.capacity.bytes, nil
}

func (p *publisher) appendPart(ctx context.Context, part int) event {
	began := time.Now()
	err := p.stream.Append(ctx, p.messages[part])
	if err != nil || part == len(p.messages)-1 {
		p.messages = nil // A group may be hundreds of megabytes, and is never sent twice.
	}
	if err != nil {
		return event{kind: sendFailed, err: err}
	}
	return event{kind: appended, streamSeq: p.stream.Last, began: began}
}
