package source

import (
	"slices"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// attachAction is what a source does about the tail that it finds.
type attachAction int

const (
	// attachResume goes on from the tail, or from the oldest record if there is none.
	attachResume attachAction = iota
	// attachReplay takes what the feed has beyond the store, and then looks again.
	attachReplay
	// attachOverwrite publishes from the store's position; sinks see the gap.
	attachOverwrite
	// attachRefuse leaves the feed alone and takes no writes, until that changes.
	attachRefuse
	// attachFence gives the feed up.
	attachFence
)

// attachInput is all that a verdict depends on.
type attachInput struct {
	store   State
	tail    transport.Tail
	hasTail bool
	// replayable says that the stream holds the store's position.
	replayable bool
	// hasRival says that another source answers for the feed.
	hasRival bool
	// leading says that the store has opened its epoch, and wrote that this
	// source has had the feed before.
	leading, ownedFeed bool
	// editionChanged says that the store's edition has changed since the last look.
	editionChanged bool

	// predecessor is Config.Predecessor. claimed says that the tail is in a term
	// that this source has opened, and tailTime is when the broker stored it.
	predecessor    *Predecessor
	tailIsOwnClaim bool
	tailTime       time.Time

	relay, strict, takeover, mirrored, override bool
}

func (s attachInput) decide() attachAction {
	own := s.tail.Writer == s.store.Node
	foreign := s.hasTail && s.tail.Dataset != s.store.Dataset
	known := !s.hasTail || !foreign && s.store.contains(s.tail.Position)
	switch {
	case s.superseded():
		return attachFence
	case s.override && !known:
		return attachOverwrite
	// A relay whose feed is its own upstream must not take it while the master restarts.
	case s.relay && s.hasTail && !s.tail.Relayed && !own && !s.override:
		return attachRefuse
	case s.hasRival && !s.override && !s.takeover:
		if foreign || s.relay || s.store.Dataset == 0 {
			return attachRefuse
		}
		return attachFence
	case known:
		return attachResume
	case foreign:
		// Mirrors only ever merge, so a wiped one can do its peers no harm.
		if own || s.mirrored && !s.ownedFeed {
			return attachOverwrite
		}
		return attachRefuse
	case s.relay:
		if own || !s.ownedFeed {
			return attachOverwrite
		}
		return attachRefuse
	case s.replayable && !s.leading && (own || s.takeover):
		return attachReplay
	// A copy of the data folder has the same node id, so after the start only a
	// tail in one of the store's own epochs is surely its own.
	case own && !s.strict && (!s.ownedFeed || s.store.hasEpoch(s.tail.Position.Epoch)):
		return attachOverwrite
	}
	return attachFence
}

// superseded reports whether another node has begun to write the feed since this
// one was told to take it.
func (s attachInput) superseded() bool {
	if s.predecessor == nil || s.ownedFeed || !s.hasTail || s.tailIsOwnClaim {
		return false
	}
	epoch := s.tail.Position.Epoch
	if s.predecessor.Seen {
		return epoch != s.predecessor.Epoch
	}
	// The old master opens a new epoch if it restarts, but is no later master for that.
	oldWriter := s.tail.Writer == s.predecessor.Writer || s.tail.Relayed
	familiar := oldWriter || s.tail.Writer == s.store.Node || s.store.hasEpoch(epoch)
	return !familiar && !s.tailTime.Before(s.predecessor.Decided)
}

// needsNewBase reports whether sinks may hold other rows than the store at the same
// position, so that the stream must begin afresh whatever the verdict.
func (s attachInput) needsNewBase() bool {
	return s.editionChanged || s.hasTail && s.tail.Edition != s.store.Edition
}

func (s State) hasEpoch(e binlog.Epoch) bool { return s.epochIndex(e) >= 0 }

func (s State) epochIndex(e binlog.Epoch) int {
	return slices.IndexFunc(s.History, func(start binlog.Position) bool { return start.Epoch == e })
}

// covers reports whether whoever has reached the position at has also passed p.
func (s State) covers(at, p binlog.Position) bool {
	if at.Epoch == p.Epoch {
		return at.Seq >= p.Seq
	}
	return s.contains(p) && s.epochIndex(at.Epoch) > s.epochIndex(p.Epoch)
}
