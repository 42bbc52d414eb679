package source

import (
	"context"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file has the calls with which a writer waits until its commit is in the stream,
// or until the source has shown that it has not been deposed.

// confirmationLifetime is how long a confirmation that the feed is this source's stays
// true. A successor waits longer than that, for the lease or for an answer, before it
// takes the feed.
const confirmationLifetime = 100 * time.Millisecond

// oldestValidConfirmation returns the time after which a confirmation must have been
// made, in order to hold now.
func oldestValidConfirmation() time.Time { return time.Now().Add(-confirmationLifetime) }

// WaitPublished returns once the stream has stored the commit that ends at the store's
// position p. It returns ErrGap if the stream has gone on without that commit, and
// another error if ctx or Run ends first.
func (s *Source) WaitPublished(ctx context.Context, p binlog.Position) error {
	return s.awaitStored(ctx, p, p)
}

// Flush returns once the stream has all that the store had at the call. It returns
// ErrGap if the stream has gone on without a commit that was waiting.
func (s *Source) Flush(ctx context.Context) error {
	published := s.acks.latest()
	return s.awaitStored(ctx, published, s.storeState().Position)
}

// Confirm does what WaitPublished does, and also makes sure that the feed was still this
// source's at the call. A write that changed nothing needs that: its position may
// have been published long ago, by a source that has been deposed since.
func (s *Source) Confirm(ctx context.Context, p binlog.Position) error {
	since := oldestValidConfirmation()
	if err := s.WaitPublished(ctx, p); err != nil {
		return err
	}
	return s.awaitOwnership(ctx, since)
}

// ConfirmWriter returns once the stream has shown that the feed was still this
// source's at the call. It returns an error if ctx or Run ends first.
func (s *Source) ConfirmWriter(ctx context.Context) error {
	return s.awaitOwnership(ctx, oldestValidConfirmation())
}

// LastConfirmed returns the latest time at which the feed is known to have been
// this source's. A Strict source renews it at least once a second.
func (s *Source) LastConfirmed() time.Time { return s.acks.lastConfirmed() }

// awaitStored waits until the stream has reached p, and returns ErrGap if it lacks the
// commit that ends at p or any commit between after and p.
func (s *Source) awaitStored(ctx context.Context, after, p binlog.Position) error {
	if _, err := s.awaitAck(ctx, p); err != nil {
		return err
	}
	return s.acks.checkStored(s.storeState(), after, p)
}

// awaitAck waits until the stream has reached p, and returns the message that did.
func (s *Source) awaitAck(ctx context.Context, p binlog.Position) (streamSeq uint64, err error) {
	for {
		store := s.storeState()
		streamSeq, changed := s.acks.find(store, p)
		if changed == nil {
			return streamSeq, nil
		}

		select {
		case <-changed:
		case <-s.ended:
			// The acknowledgement may have come just before the end.
			if streamSeq, changed = s.acks.find(store, p); changed == nil {
				return streamSeq, nil
			}
			return 0, errStopped
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// awaitOwnership waits for a confirmation, later than since, that the feed is this source's.
func (s *Source) awaitOwnership(ctx context.Context, since time.Time) error {
	for {
		changed := s.acks.requestOwnershipCheck(since)
		if changed == nil {
			return nil
		}
		s.wakeup.Notify()

		select {
		case <-changed:
		case <-s.ended:
			return errStopped
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
