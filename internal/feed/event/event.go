// Package event turns a feed's batches into the JSON events that docs/events.md
// describes. It does no I/O.
package event

import (
	"iter"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Kind says what an event stands for.
type Kind byte

// The kinds of event.
const (
	// Changed is a write or delete, with a seq of its own.
	Changed Kind = iota
	// Copied is a row as it was at the event's position.
	Copied
	// Reset opens a COPY, and Synced ends it. Neither has a row.
	Reset
	Synced
)

// Event is one line of a feed's story.
type Event struct {
	Kind     Kind
	Position binlog.Position
	// Time is in Unix nanoseconds.
	Time   int64
	Origin binlog.NodeID
	Op     binlog.Op
	Row    binlog.Row
	// Before is the position that a Changed event's commit follows.
	Before binlog.Position
	// ValueRef, if set, says where the value is, and is encoded in its place.
	ValueRef string
}

// HasRow reports whether the event is about a row.
func (e *Event) HasRow() bool { return e.Kind == Changed || e.Kind == Copied }

// OpName returns the event's "op".
func (e *Event) OpName() string {
	switch e.Kind {
	case Reset:
		return "reset"
	case Synced:
		return "synced"
	}
	return e.Op.String()
}

func changed(c *binlog.Commit, change *binlog.Change) Event {
	origin := change.Origin
	if origin == 0 {
		origin = c.Node
	}
	return Event{
		Position: binlog.Position{Epoch: c.End.Epoch, Seq: change.Seq}, Before: c.Prev,
		Time: c.Time, Origin: origin, Op: change.Op, Row: change.Row,
	}
}

// AppendChange appends a commit's change as one JSON object and a newline.
func AppendChange(dst []byte, feed string, c binlog.Commit, change binlog.Change) []byte {
	e := changed(&c, &change)
	return append(e.Append(dst, feed), '\n')
}

// All yields a batch's events in order, each valid until the next. Reset and
// Synced get the time now. Spans lose their tombstones, and the expired keys that
// a mirrored dataset keeps for its grace: a renewal brings the whole row again.
func All(b binlog.Batch, now time.Time) iter.Seq[*Event] {
	return func(yield func(*Event) bool) {
		at := b.Checkpoint.Position
		e := Event{Kind: Reset, Position: at, Time: now.UnixNano(), Origin: b.Node}
		if len(b.Commits) > 0 {
			e.Position = b.Commits[0].Prev
		}
		if b.Reset && !yield(&e) {
			return
		}
		for i := range b.Commits {
			c := &b.Commits[i]
			for j := range c.Changes {
				if e = changed(c, &c.Changes[j]); !yield(&e) {
					return
				}
			}
		}
		for _, span := range b.Spans {
			for _, row := range span.Rows {
				e = Event{Kind: Copied, Position: at, Time: row.Newest(), Origin: b.Node, Op: row.Op(), Row: row}
				hidden := b.Checkpoint.Mirrored && row.Expired(now.UnixMilli())
				if row.Exists() && !hidden && !yield(&e) {
					return
				}
			}
		}
		e = (Event{Kind: Synced, Position: at, Time: now.UnixNano(), Origin: b.Node})
		if b.Synced {
			yield(&e)
		}
	}
}
