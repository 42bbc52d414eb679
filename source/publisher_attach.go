package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// refusal is why the source leaves a feed alone.
type refusal struct{ error }

// leadError is a failure of the store to lead, which ends Run.
type leadError struct{ error }

// attach reads the stream's tail, and settles where to publish from. It runs
// at the start and after any doubt.
func (p *publisher) attach(ctx context.Context) error {
	for {
		stream, err := p.conn.EnsureStream(ctx, transport.StreamOptions{
			Retention: p.config.Retention,
			Replicas:  p.config.Replicas,
			Durable:   p.config.Strict && p.config.Prompt,
			Logger:    p.log,
		})
		p.roamer.Observe(p.conn, err)
		if err != nil {
			return err
		}
		p.mu.Lock()
		p.subjects = stream.Subjects
		p.mu.Unlock()
		s, from, err := p.survey(ctx, stream)
		if err != nil {
			return err
		}
		if s.hasTail {
			p.tail = s.tail.Position
		}
		switch s.decide() {
		case attachReplay:
			if err := p.replay(ctx, stream, from, s); err != nil {
				return err
			}
			continue
		case attachRefuse:
			return refusal{p.explainRefusal(s)}
		case attachFence:
			return p.explainFence(s)
		case attachOverwrite:
			p.log.Warn("the feed does not match this store, which is published as the truth; sinks will see the gap",
				"feed_dataset", s.tail.Dataset, "feed_position", s.tail.Position, "position", s.store.Position)
			p.rewound = s.tail.Dataset == s.store.Dataset
			p.beginAfresh(stream, s.store)
			if p.rewound && p.leading {
				p.stepDown() // to lead again, as a store that has gone back in time
			}
		case attachResume:
			// A stream that only aged out has lost nothing that this source sent.
			aged := p.stream != nil && stream.Created.Equal(p.stream.Created) && stream.Last == p.stream.Last
			if s.hasTail {
				p.at = s.tail.Position
			} else if !aged {
				p.at = s.store.Oldest
			}
			p.marked = s.hasTail && s.tail.Next == stream.Last+1
			p.base = s.tail.Base
		}
		if s.needsNewBase() {
			p.beginAfresh(stream, s.store)
		}
		p.stream = stream
		p.dataset = s.store.Dataset
		p.edition = s.store.Edition
		p.acks.forgetRecent()
		if p.marked {
			p.acks.add(p.at, stream.Last)
		}
		return nil
	}
}

// beginAfresh goes on from the store's position, and makes every sink that has
// read the stream so far copy again.
func (p *publisher) beginAfresh(stream *transport.Stream, store State) {
	p.at = store.Position
	p.marked = false
	p.base = stream.Last + 1
	p.acks.forgetRecent()
}

// survey gathers what a verdict needs, and the message to replay from.
func (p *publisher) survey(ctx context.Context, stream *transport.Stream) (s attachInput, from uint64, err error) {
	c := p.config
	s = attachInput{leading: p.leading, ownedFeed: p.wrote, relay: c.Leader == nil, strict: c.Strict, takeover: c.Takeover && !p.wrote, mirrored: c.Mirrored}
	s.predecessor = c.Predecessor
	p.mu.Lock()
	s.override = p.override
	p.mu.Unlock()
	if !p.desk.isSubscribed() && !s.takeover {
		ask, cancel := context.WithTimeout(ctx, time.Second)
		_, err := p.conn.RequestHeartbeat(ask, stream.Subjects.HeartbeatRequest(), wire.HeartbeatRequest{})
		cancel()
		s.hasRival = err == nil
	}
	if s.tail, s.hasTail, err = stream.Tail(ctx); err != nil {
		return s, 0, err
	}
	s.store, _ = c.Log.Watch()
	s.editionChanged = p.stream != nil && p.edition != s.store.Edition
	s.tailIsOwnClaim = slices.Contains(p.claimed, s.tail.Position.Epoch)
	if s.hasTail && !s.ownedFeed && c.Predecessor != nil && !c.Predecessor.Seen {
		info, err := p.streamInfo(ctx)
		if err != nil {
			return s, 0, err
		}
		s.tailTime = info.State.LastTime
	}
	if s.hasTail && !s.relay && !s.leading && s.tail.Dataset == s.store.Dataset && !s.store.contains(s.tail.Position) {
		from, s.replayable, err = stream.Locate(ctx, s.store.Dataset, s.store.Position, s.store.StreamSeq)
		s.replayable = s.replayable && !p.broken
	}
	return s, from, err
}

// fetchMost is the most messages that a replay asks for one by one.
const fetchMost = 512

// replay gives the store the commits between its position and the tail.
func (p *publisher) replay(ctx context.Context, stream *transport.Stream, from uint64, s attachInput) error {
	p.log.Info("taking the commits that the feed has beyond this store", "from", s.store.Position, "to", s.tail.Position)
	next := stream.Fetch(from).Next
	if stream.Last > from+fetchMost {
		reader, err := stream.Read(ctx, from)
		if err != nil {
			return err
		}
		defer reader.Close()
		next = reader.Next
	}
	for at := s.store.Position; at != s.tail.Position; {
		wait, cancel := context.WithTimeout(ctx, 10*time.Second)
		run, seq, err := next(wait)
		cancel()
		if errors.Is(err, codec.ErrVersion) && p.config.Takeover {
			return &FencedError{"this node cannot read the rest of the feed: " + err.Error()}
		} else if err != nil && seq == 0 {
			return err
		} else if err != nil {
			continue // a damaged message matters only if the next does not follow
		}
		first := slices.IndexFunc(run.Commits, func(c binlog.Commit) bool { return c.Prev == at })
		if p.broken = first < 0 && run.End != at || run.Dataset != s.store.Dataset; p.broken {
			return nil
		}
		if first >= 0 {
			if err := p.config.Leader.Replay(run.Commits[first:]); err != nil {
				return err
			}
		}
		at = run.End
	}
	return nil
}

func (p *publisher) explainRefusal(s attachInput) error {
	if s.hasTail && s.tail.Dataset != s.store.Dataset {
		return fmt.Errorf("feed %s holds dataset %v, which is not this node's: follow it with --replica-of, choose another --feed, or run `ssdbjet resync --replace` here to publish this node's data in its place",
			p.conn.Address, s.tail.Dataset)
	}
	return fmt.Errorf("feed %s has another writer: stop that node, or choose another --feed", p.conn.Address)
}

func (p *publisher) explainFence(s attachInput) error {
	if s.superseded() {
		return &FencedError{fmt.Sprintf("node %v has taken feed %s since this node was told to", s.tail.Writer, p.conn.Address)}
	}
	if s.hasRival {
		return &FencedError{fmt.Sprintf("feed %s has a live writer", p.conn.Address)}
	}
	return &FencedError{fmt.Sprintf("node %v has written feed %s up to %v, and this store is at %v", s.tail.Writer, p.conn.Address, s.tail.Position, s.store.Position)}
}

func (p *publisher) term() Term {
	store, _ := p.config.Log.Watch()
	return Term{cmp.Or(store.Dataset, binlog.DatasetID(rand.Uint64()|1)), binlog.Epoch(rand.Uint64() | 1), p.rewound}
}

// lead opens a term in the store.
func (p *publisher) lead(t Term) error {
	if err := p.config.Leader.Lead(t); err != nil {
		return leadError{err}
	}
	p.leading = true
	p.rewound = false
	p.dataset = t.Dataset
	return nil
}

// claim opens a term in the feed first, and only then in the store. If another
// writer gets in between, the store is left as it was, fit to follow that one.
func (p *publisher) claim(ctx context.Context, store State) error {
	// A node that was paused after it won the lease must not unseat its successor.
	if p.config.Lease != nil {
		if err := p.config.Lease(); err != nil {
			return &FencedError{err.Error()}
		}
	}
	t := p.term()
	p.dataset = t.Dataset
	if p.config.Predecessor != nil {
		p.claimed = append(p.claimed, t.Epoch)
	}
	opening := binlog.Commit{
		Prev: store.Position, End: binlog.Position{Epoch: t.Epoch, Seq: store.Position.Seq},
		Time: time.Now().UnixNano(), Node: store.Node, Mirrored: store.Mirrored || p.config.Mirrored, Level: store.Level,
	}
	if err := p.send(ctx, store, [][]byte{opening.Append(nil)}); err != nil {
		return err
	}
	return p.lead(t)
}

func (p *publisher) stepDown() {
	if p.leading {
		p.config.Leader.StepDown()
		p.leading = false
	}
}

func fatal(err error) bool {
	var fenced *FencedError
	return errors.As(err, &fenced) || errors.As(err, &leadError{})
}
