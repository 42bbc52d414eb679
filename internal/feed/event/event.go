// Package event turns the batches that a sink receives into the JSON events that
// the tail command and the NATS target write. It does no I/O.
//
// All lists the events of a batch, and Event.Append encodes one of them.
// docs/reference/events.md describes the format for its consumers.
package event

import (
	"iter"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Kind says what an event reports.
type Kind byte

// The kinds of event.
const (
	// Changed is a write or a delete from a commit. It has a seq of its own.
	Changed Kind = iota
	// Copied is a row from a COPY, as it was at the event's position.
	Copied
	// Reset says that a COPY begins. It has no row.
	Reset
	// Synced says that a COPY has ended. It has no row.
	Synced
)

// Event is one change, one copied row, or the beginning or end of a COPY.
type Event struct {
	Kind     Kind
	Position binlog.Position
	// Time is in Unix nanoseconds.
	Time int64
	// Origin is the node that first made a change. For the other kinds it is the
	// node that the COPY was read from.
	Origin binlog.NodeID
	Op     binlog.Op
	Row    binlog.Row
	// Before is, for a Changed event, the position before its commit.
	Before binlog.Position
	// ValueRef, if set, says where the value is stored. It is encoded instead of the
	// value.
	ValueRef string
}

// HasRow reports whether the event is about a row.
func (e *Event) HasRow() bool { return e.Kind == Changed || e.Kind == Copied }

// OpName returns the value of the event's "op" field.
func (e *Event) OpName() string {
	switch e.Kind {
	case Reset:
		return "reset"
	case Synced:
		return "synced"
	}
	return e.Op.String()
}

// changeEvent returns the event for one change of a commit.
func changeEvent(commit *binlog.Commit, change *binlog.Change) Event {
	origin := change.Origin
	if origin == 0 {
		origin = commit.Node
	}
	return Event{
		Kind:     Changed,
		Position: binlog.Position{Epoch: commit.End.Epoch, Seq: change.Seq},
		Time:     commit.Time,
		Origin:   origin,
		Op:       change.Op,
		Row:      change.Row,
		Before:   commit.Prev,
	}
}

// AppendChange appends one change of a commit as a JSON object and a newline.
func AppendChange(dst []byte, feed string, commit binlog.Commit, change binlog.Change) []byte {
	e := changeEvent(&commit, &change)
	dst = e.Append(dst, feed)
	return append(dst, '\n')
}

// All yields the events of a batch in order: Reset, the changes, the copied rows,
// and Synced. It reuses one Event, so each is valid only until the next is yielded.
// Reset and Synced have no time of their own, and get now.
//
// Two kinds of copied row yield no event: tombstones, and the expired keys that a
// mirrored dataset keeps for a grace period. Leaving out such a key is safe, because
// a change that renews it carries the entire row.
func All(batch binlog.Batch, now time.Time) iter.Seq[*Event] {
	return func(yield func(*Event) bool) {
		var e Event
		end := batch.Checkpoint.Position

		if batch.Reset {
			start := end
			if len(batch.Commits) > 0 {
				start = batch.Commits[0].Prev
			}
			e = Event{Kind: Reset, Position: start, Time: now.UnixNano(), Origin: batch.Node}
			if !yield(&e) {
				return
			}
		}

		for i := range batch.Commits {
			commit := &batch.Commits[i]
			for j := range commit.Changes {
				e = changeEvent(commit, &commit.Changes[j])
				if !yield(&e) {
					return
				}
			}
		}

		for _, span := range batch.Spans {
			for _, row := range span.Rows {
				inGracePeriod := batch.Checkpoint.Mirrored && row.Expired(now.UnixMilli())
				if !row.Exists() || inGracePeriod {
					continue
				}
				e = Event{Kind: Copied, Position: end, Time: row.Newest(), Origin: batch.Node, Op: row.Op(), Row: row}
				if !yield(&e) {
					return
				}
			}
		}

		if batch.Synced {
			e = Event{Kind: Synced, Position: end, Time: now.UnixNano(), Origin: batch.Node}
			yield(&e)
		}
	}
}
