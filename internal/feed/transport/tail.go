package transport

import (
	"context"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Tail describes where a feed ends: the position after its last complete commit
// group, and who wrote the last message. A source continues from the tail, and a sink
// compares its own position with it.
type Tail struct {
	// These come from the wire.Header of the stream's last readable message.
	Dataset binlog.DatasetID
	Edition binlog.Edition
	Writer  binlog.NodeID
	Relayed bool
	Base    uint64

	Position binlog.Position
	// Next is the number of the first message after Position.
	Next uint64
}

// Tail returns the tail that the stream had when it was opened. It returns false if
// the stream had no readable message at its end.
func (s *Stream) Tail(ctx context.Context) (Tail, bool, error) {
	cached := s.conn.cachedTail.Load()
	if cached != nil && cached.lastMessage == s.lastAtOpen && s.First <= s.Last {
		return cached.tail, true, nil
	}

	last, found, err := s.entryAtOrBefore(ctx, s.lastAtOpen.seq)
	if !found {
		return Tail{}, false, err
	}
	tail := Tail{
		Dataset:  last.Dataset,
		Edition:  last.Edition,
		Writer:   last.Writer,
		Relayed:  last.Relayed,
		Base:     last.Base,
		Position: last.End,
		Next:     last.groupLast + 1,
	}
	if last.seq < last.groupLast {
		// The writer has not published all messages of this group, so the group's
		// commits are not in the feed.
		tail.Position = last.Prev
		tail.Next = last.groupFirst
	}

	s.conn.cachedTail.Store(&cachedTail{tail: tail, lastMessage: s.lastAtOpen})
	return tail, true, nil
}

// cachedTail is the tail that a connection read last. While the stream's last message
// is the same, the cache saves fetching that message again, which may be large.
type cachedTail struct {
	tail        Tail
	lastMessage messageID
}

// messageID identifies a message in a stream. Its number alone does not: a stream
// that was rolled back or created again gives the same number to another message. But
// it does not store that message at the same instant.
type messageID struct {
	seq      uint64
	storedAt int64 // Unix nanoseconds
}
