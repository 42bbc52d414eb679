package natssink

import (
	"encoding/base64"
	"errors"
	"strconv"
	"strings"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/event"
)

const (
	// placeHeader holds a place: a checkpoint in its versioned form, and within a
	// commit the epoch and seq of the last change published.
	placeHeader = "Ssdbjet-Checkpoint"
	// maxCursor keeps the headers well within JetStream's limit.
	maxCursor = 4096
)

// place is where to go on from if a message is the stream's last.
type place struct {
	binlog.Checkpoint
	// done is the last change published of the commit that follows Checkpoint.
	done binlog.Position
	// void says that the stream holds changes that the feed has since lost.
	void bool
}

// anew is the place from which only a new COPY leads on.
func anew(at binlog.Checkpoint) place {
	return place{Checkpoint: binlog.Checkpoint{Dataset: at.Dataset, Gaps: at.Gaps}}
}

// after returns the place behind an event that is not the last of its batch.
func (p place) after(e *event.Event, b *binlog.Batch) place {
	switch e.Kind {
	case event.Changed:
		p.Position, p.done = e.Before, e.Position
		return p
	case event.Copied:
		p = place{Checkpoint: b.Checkpoint}
		p.Cursor = e.Row.Key
		return p
	}
	return anew(b.Checkpoint)
}

// leadsTo reports whether b goes on with the commit that p is in the middle of.
func (p place) leadsTo(b *binlog.Batch) bool {
	if b.Reset || p.done == (binlog.Position{}) {
		return true
	}
	for _, c := range b.Commits {
		if c.End != c.Prev {
			return c.End.Epoch == p.done.Epoch && c.End.Seq >= p.done.Seq
		}
	}
	return len(b.Spans) == 0
}

// has reports whether the stream holds e already.
func (p place) has(e *event.Event) bool {
	return e.Kind == event.Changed && e.Position.Epoch == p.done.Epoch && e.Position.Seq <= p.done.Seq
}

func (p place) String() string {
	if len(p.Cursor) > maxCursor {
		p = anew(p.Checkpoint)
	}
	stored, _ := p.MarshalBinary()
	text := base64.RawURLEncoding.EncodeToString(stored)
	if p.done != (binlog.Position{}) {
		text += ":" + p.done.String()
	}
	return text
}

var errForeign = errors.New("is no event that this release can go on from")

func parsePlace(text string) (p place, err error) {
	text, done, within := strings.Cut(text, ":")
	stored, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || p.UnmarshalBinary(stored) != nil {
		return place{}, errForeign
	}
	if within {
		epoch, seq, _ := strings.Cut(done, ":")
		if p.done.Seq, err = strconv.ParseUint(seq, 10, 64); err != nil || p.done.Epoch.UnmarshalText([]byte(epoch)) != nil {
			return place{}, errForeign
		}
	}
	return p, nil
}
