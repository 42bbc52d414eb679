package transport

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file finds the message of a stream that holds a given position, so that a
// store can continue from its checkpoint. Every message has its commit group's
// positions in its header, and their seqs never fall, which allows a binary search.

const (
	// maxUnreadable is how many deleted or damaged messages in a row a search skips.
	maxUnreadable = 64
	// hintScanLimit is how many messages are tried from the caller's hint on, before
	// the binary search is used.
	hintScanLimit = 4
	// sameSeqScanLimit is how many messages are tried after the binary search. The
	// search compares only seqs, and many groups can have the same one, because every
	// restart of an idle master publishes a new epoch without a change.
	sameSeqScanLimit = 1024
)

// entry describes one message of the stream, without its data.
type entry struct {
	wire.Header
	seq uint64
	// groupFirst and groupLast are the numbers of the first and the last message of
	// its commit group. The last may never have been published.
	groupFirst, groupLast uint64
}

// Locate returns the number of the message from which a store at position continues
// to read. It returns false if the stream does not hold that position, or holds it
// only before its Base, in a history that the feed has abandoned.
//
// hint is the number of a message at or just before the position, or 0 if none is known.
func (s *Stream) Locate(
	ctx context.Context, dataset binlog.DatasetID, position binlog.Position, hint uint64,
) (uint64, bool, error) {
	tail, found, err := s.Tail(ctx)
	if !found {
		return 0, false, err
	}
	sinceBase := *s
	sinceBase.First = max(s.First, tail.Base)
	return sinceBase.search(ctx, dataset, position, hint)
}

// search is Locate over all messages from First to Last.
func (s *Stream) search(
	ctx context.Context, dataset binlog.DatasetID, position binlog.Position, hint uint64,
) (uint64, bool, error) {
	if hint > 0 && hint+1 < s.First {
		return 0, false, nil // The message after the hint is gone.
	}
	if hint > 0 && hint <= s.Last {
		seq, found, err := s.scanForward(ctx, dataset, position, max(hint, s.First), hintScanLimit)
		if found || err != nil {
			return seq, found, err
		}
	}

	before, err := s.lastMessageBefore(ctx, position.Seq)
	if err != nil {
		return 0, false, err
	}
	return s.scanForward(ctx, dataset, position, max(before+1, s.First), sameSeqScanLimit)
}

// lastMessageBefore does a binary search for the last message whose commit group ends
// below positionSeq. It returns that message's number, or 0 if there is none.
func (s *Stream) lastMessageBefore(ctx context.Context, positionSeq uint64) (uint64, error) {
	var last uint64
	low := s.First
	high := s.Last + 1
	for low < high {
		middle := low + (high-low)/2
		e, found, err := s.entryAtOrBefore(ctx, middle)
		switch {
		case err != nil:
			return 0, err
		case !found:
			low = middle + 1
		case e.End.Seq < positionSeq:
			low = middle + 1
			last = e.seq
		default:
			high = middle
		}
	}
	return last, nil
}

// scanForward looks for position in up to limit messages, starting at message seq.
// Its results are those of Locate.
func (s *Stream) scanForward(
	ctx context.Context, dataset binlog.DatasetID, position binlog.Position, seq, limit uint64,
) (uint64, bool, error) {
	for end := seq + limit; seq < end && seq <= s.Last; seq++ {
		e, found, err := s.entryAtOrBefore(ctx, seq)
		switch {
		case err != nil:
			return 0, false, err
		case !found || e.Dataset != dataset:
			continue
		case e.Prev.Seq > position.Seq:
			// The scan has passed the place where the position would be.
			return 0, false, nil
		case e.End == position && e.seq == e.groupLast:
			// The store has all of this group.
			return e.groupLast + 1, true, nil
		case e.Contains(position) && e.groupFirst >= s.First:
			// A group can only be decoded from its first message on.
			return e.groupFirst, true, nil
		}
	}
	return 0, false, nil
}

// entryAtOrBefore reads message seq. If that is deleted or damaged, it reads the
// nearest readable message before it.
func (s *Stream) entryAtOrBefore(ctx context.Context, seq uint64) (e entry, found bool, err error) {
	for range maxUnreadable {
		if seq < s.First {
			break
		}
		e, found, err = s.readEntry(ctx, seq)
		if found || err != nil {
			return e, found, err
		}
		seq--
	}
	return entry{}, false, nil
}

// readEntry reads message seq. It returns false if that is deleted or damaged.
func (s *Stream) readEntry(ctx context.Context, seq uint64) (entry, bool, error) {
	ctx, cancel := context.WithTimeout(ctx, longTimeout)
	defer cancel()
	msg, err := s.js.GetMsg(ctx, seq)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		// If the last message is missing although the stream reported no deletion, the
		// answer came from a server that is behind. Skipping the message would pair an
		// old tail with the true Last. A writer that continued from that tail would
		// then pass Append's condition, and fork the feed.
		if seq == s.lastAtOpen.seq && s.contiguous {
			return entry{}, false, fmt.Errorf(
				"a NATS server that is behind answered for %s: it may be electing a leader", s.conn.Address)
		}
		return entry{}, false, nil
	}
	if err != nil {
		return entry{}, false, s.conn.Explain(err)
	}

	header, part, err := wire.ParseLog(msg.Data)
	if errors.Is(err, codec.ErrVersion) {
		// A later release wrote this message. It is not damaged, so it must not be skipped.
		return entry{}, false, s.conn.Explain(err)
	}
	if damaged := err != nil || part.Index >= seq; damaged {
		return entry{}, false, nil
	}
	groupFirst := seq - part.Index
	return entry{Header: header, seq: seq, groupFirst: groupFirst, groupLast: groupFirst + part.Count - 1}, true, nil
}
