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

// entry is a message of the stream, without its data.
type entry struct {
	wire.Header
	seq uint64
	// first and last number the messages of its run; last may not be there.
	first, last uint64
}

// maxDamaged is how many unreadable messages in a row a search steps over.
const maxDamaged = 64

// at returns the nearest readable message at or below seq.
func (s *Stream) at(ctx context.Context, seq uint64) (e entry, ok bool, err error) {
	for skipped := 0; seq >= s.First && skipped < maxDamaged; seq, skipped = seq-1, skipped+1 {
		ctx, cancel := context.WithTimeout(ctx, 3*patience)
		msg, err := s.js.GetMsg(ctx, seq)
		cancel()
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			// Stepping back would give an old tail with the true last number, and a
			// writer that went on from it would pass the stream's condition.
			if seq == s.end.seq && s.unbroken {
				return e, false, fmt.Errorf("a NATS server that is behind answered for %s: it may be electing a leader", s.conn.Address)
			}
			continue
		} else if err != nil {
			return e, false, s.conn.Explain(err)
		}
		h, part, err := wire.ParseLog(msg.Data)
		if errors.Is(err, codec.ErrVersion) {
			return e, false, s.conn.Explain(err)
		} else if err == nil && part.Index < seq {
			return entry{h, seq, seq - part.Index, seq - part.Index + part.Count - 1}, true, nil
		}
	}
	return e, false, nil
}

// Tail is the last complete commit of a stream.
type Tail struct {
	Dataset  binlog.DatasetID
	Edition  binlog.Edition
	Writer   binlog.NodeID
	Relayed  bool
	Base     uint64
	Position binlog.Position
	// Next is the first message that lies beyond Position.
	Next uint64
}

// Tail returns the stream's tail, and false if it has none.
func (s *Stream) Tail(ctx context.Context) (Tail, bool, error) {
	if known := s.conn.tail.Load(); known != nil && known.end == s.end && s.First <= s.Last {
		return known.Tail, true, nil
	}
	e, ok, err := s.at(ctx, s.end.seq)
	if !ok {
		return Tail{}, false, err
	}
	tail := Tail{e.Dataset, e.Edition, e.Writer, e.Relayed, e.Base, e.End, e.last + 1}
	if e.seq < e.last {
		tail.Position = e.Prev
		tail.Next = e.first
	}
	s.conn.tail.Store(&knownTail{tail, s.end})
	return tail, true, nil
}

// streamEnd identifies a stream's last message. A stream that was rewound or
// made again uses the same number for another, but not at the same instant.
type streamEnd struct {
	seq   uint64
	nanos int64
}

// knownTail spares a connection fetching a message, which may be large, again.
type knownTail struct {
	Tail
	end streamEnd
}

// lastWhere returns the last message that satisfies early, which must hold for
// some first part of the stream and not after it.
func (s *Stream) lastWhere(ctx context.Context, early func(entry) bool) (last entry, found bool, err error) {
	for low, high := s.First, s.Last+1; low < high; {
		middle := low + (high-low)/2
		e, ok, err := s.at(ctx, middle)
		switch {
		case err != nil:
			return last, false, err
		case ok && !early(e):
			high = middle
		default:
			low = middle + 1
			if ok {
				last = e
				found = true
			}
		}
	}
	return last, found, nil
}

// Locate returns the message from which a store at p reads on, and false if the
// stream does not hold p, or only on a branch that it has left. It looks at hint first.
func (s *Stream) Locate(ctx context.Context, dataset binlog.DatasetID, p binlog.Position, hint uint64) (uint64, bool, error) {
	tail, ok, err := s.Tail(ctx)
	if !ok {
		return 0, false, err
	}
	branch := *s
	branch.First = max(s.First, tail.Base)
	return branch.locate(ctx, dataset, p, hint)
}

func (s *Stream) locate(ctx context.Context, dataset binlog.DatasetID, p binlog.Position, hint uint64) (uint64, bool, error) {
	if hint > 0 && hint+1 < s.First {
		return 0, false, nil // the message after the hint is gone
	}
	if hint > 0 && hint <= s.Last {
		if seq, ok, err := s.walkTo(ctx, dataset, p, max(hint, s.First), 4); ok || err != nil {
			return seq, ok, err
		}
	}
	before, _, err := s.lastWhere(ctx, func(e entry) bool { return e.End.Seq < p.Seq })
	if err != nil {
		return 0, false, err
	}
	// Every restart of an idle master adds a run at the same seq.
	return s.walkTo(ctx, dataset, p, max(before.seq+1, s.First), 1024)
}

func (s *Stream) walkTo(ctx context.Context, dataset binlog.DatasetID, p binlog.Position, seq uint64, steps int) (uint64, bool, error) {
	for ; seq <= s.Last && steps > 0; seq, steps = seq+1, steps-1 {
		e, ok, err := s.at(ctx, seq)
		switch {
		case err != nil:
			return 0, false, err
		case !ok || e.Dataset != dataset:
		case e.Prev.Seq > p.Seq:
			return 0, false, nil
		case e.End == p && e.seq == e.last:
			return e.last + 1, true, nil
		case e.Contains(p) && e.first >= s.First:
			return e.first, true, nil
		}
	}
	return 0, false, nil
}
