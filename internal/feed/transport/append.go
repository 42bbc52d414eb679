package transport

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file is how a source publishes to its stream.

// Append publishes one message, on the condition that the stream still ends at Last.
// This condition fences a stale writer: once another has appended, its appends fail.
//
// After any error the message may or may not be stored, and the caller must open the
// stream again.
func (s *Stream) Append(ctx context.Context, msg []byte) error {
	if err := s.recheckSettings(ctx); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, s.appendTimeout(len(msg)))
	defer cancel()
	ack, err := s.conn.JS.Publish(ctx, s.Subjects.Log(), msg,
		jetstream.WithExpectLastSequence(s.Last),
		jetstream.WithRetryAttempts(0))
	if err != nil {
		return s.explainAppendError(err)
	}
	s.Last = ack.Sequence
	return nil
}

// appendTimeout grows in proportion to a message's size, from the timeout of a small
// request up to longTimeout for the largest message.
func (s *Stream) appendTimeout(size int) time.Duration {
	extra := (longTimeout - s.smallRequestTimeout) * time.Duration(size) / wire.MaxMessage
	return s.smallRequestTimeout + extra
}

// The time until the next check of the settings is settingsCheckSpacing times what
// the last check took, within the two limits. So on a slow network the checks take
// about 1% of the writer's time.
const (
	settingsCheckSpacing     = 100
	minSettingsCheckInterval = time.Second
	maxSettingsCheckInterval = 30 * time.Second
)

// recheckSettings checks the stream's settings again if that is due. An operator may
// change them at any time, and a busy writer has no other reason to reopen the stream.
func (s *Stream) recheckSettings(ctx context.Context) error {
	start := time.Now()
	if start.Before(s.nextSettingsCheck) {
		return nil
	}

	js, err := s.conn.lookUpStream(ctx, s.smallRequestTimeout)
	interval := max(settingsCheckSpacing*time.Since(start), minSettingsCheckInterval)
	s.nextSettingsCheck = time.Now().Add(min(interval, maxSettingsCheckInterval))
	if err != nil {
		return nil // The publish that follows runs into the same problem, and explains it.
	}
	return s.conn.checkSettings(js.CachedInfo().Config)
}

// explainAppendError names the limit that made the broker refuse a message. If that
// was a quota, it records the fact, so that the next EnsureStream can shrink the stream.
func (s *Stream) explainAppendError(err error) error {
	name := StreamName(s.conn.Name)
	switch {
	case IsQuotaError(err):
		s.conn.hitQuota.Store(true)
		return fmt.Errorf("the broker has no room for more of stream %s (%w): %s", name, err, quotaAdvice)
	case ErrorCode(err) == CodeMessageTooLarge:
		return fmt.Errorf("stream %s refuses a large write (%w): set its max_msg_size to at least %d",
			name, err, maxStoredMessage)
	case ErrorCode(err) == CodeStoreFailed && s.config().Discard == jetstream.DiscardNew:
		return fmt.Errorf("stream %s takes no more messages (%w): set its discard policy to old", name, err)
	}
	return s.conn.Explain(err)
}
