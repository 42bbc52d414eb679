package source

import (
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

// This file has the rules for what a source does about the tail that it finds in the
// stream. They apply when it starts, and again after every failure.

// attachAction is the outcome of those rules.
type attachAction int

const (
	// attachResume publishes from the tail, or from the start of the log if there is none.
	attachResume attachAction = iota
	// attachReplay gives the store what the stream has beyond it, and then decides again.
	attachReplay
	// attachOverwrite publishes from the store's position. Sinks see a gap, and copy again.
	attachOverwrite
	// attachRefuse leaves the feed alone and takes no writes, but keeps looking.
	attachRefuse
	// attachFence gives the feed up, and ends Run.
	attachFence
)

// attachInput is all that the decision depends on.
type attachInput struct {
	store   State
	tail    transport.Tail
	hasTail bool
	// tailTime is when the broker stored the tail. It is set only if superseded needs it.
	tailTime time.Time
	// tailIsOwnClaim says that the tail is in an epoch that this source has tried to open.
	tailIsOwnClaim bool
	// replayable says that the stream leads from the store's position to the tail.
	replayable bool
	// hasRival says that another source answers requests for the feed.
	hasRival bool

	// leading says that the store has opened its epoch, and takes writes.
	leading bool
	// ownedFeed says that this source has been the feed's writer since Run began.
	ownedFeed bool
	// editionChanged says that the store's edition has changed since the last attach.
	editionChanged bool
	// override says that Source.Override was called.
	override bool

	// These come from the Config.
	predecessor                       *Predecessor
	relay, strict, takeover, mirrored bool
}

// decide applies the rules. The first one that matches wins.
func (in *attachInput) decide() attachAction {
	ownTail := in.tail.Writer == in.store.Node
	foreign := in.tailIsForeign()
	tailInHistory := !in.hasTail || !foreign && in.store.contains(in.tail.Position)
	mastersFeed := in.hasTail && !in.tail.Relayed && !ownTail

	switch {
	case in.superseded():
		return attachFence

	case in.override && !tailInHistory:
		return attachOverwrite

	// A relay may have been given its upstream's feed by mistake. It must not take that
	// feed while the master restarts.
	case in.relay && mastersFeed && !in.override:
		return attachRefuse

	// Only a master of the same dataset is fenced by a live writer, since it can go on as
	// that writer's replica. Any other node was given the wrong feed.
	case in.hasRival && !in.override && !in.takeover:
		if foreign || in.relay || in.store.Dataset == 0 {
			return attachRefuse
		}
		return attachFence

	case tailInHistory:
		return attachResume

	// From here on, the stream has commits that the store lacks.

	// Mirrors only ever merge, so one that was wiped can do its peers no harm.
	case foreign:
		if ownTail || in.mirrored && !in.ownedFeed {
			return attachOverwrite
		}
		return attachRefuse

	// A relay's store is right by its upstream, so the relay overwrites the stream unless
	// another relay has taken the feed from it.
	case in.relay:
		if ownTail || !in.ownedFeed {
			return attachOverwrite
		}
		return attachRefuse

	// The store lost its last commits in a power cut, or it succeeds another writer.
	case in.replayable && !in.leading && (ownTail || in.takeover):
		return attachReplay

	// The store has gone back in time. A copy of the data folder has the same node id, so
	// once this source has had the feed, only a tail in one of the store's own epochs is
	// surely its own.
	case ownTail && !in.strict && (!in.ownedFeed || in.store.hasEpoch(in.tail.Position.Epoch)):
		return attachOverwrite
	}
	return attachFence
}

// tailIsForeign reports whether the stream holds another dataset than the store.
func (in *attachInput) tailIsForeign() bool {
	return in.hasTail && in.tail.Dataset != in.store.Dataset
}

// mightReplay reports whether decide needs replayable, which costs a search of the stream.
func (in *attachInput) mightReplay() bool {
	if !in.hasTail || in.relay || in.leading || in.tailIsForeign() {
		return false
	}
	return !in.store.contains(in.tail.Position)
}

// superseded reports whether another node has begun to write the feed since this one
// was told to take it.
func (in *attachInput) superseded() bool {
	if in.predecessor == nil || in.ownedFeed || !in.hasTail || in.tailIsOwnClaim {
		return false
	}
	epoch := in.tail.Position.Epoch
	if in.predecessor.Seen {
		return epoch != in.predecessor.Epoch
	}

	// The old master opens a new epoch if it restarts, but that does not make it a later one.
	oldWriter := in.tail.Writer == in.predecessor.Writer || in.tail.Relayed
	known := oldWriter || in.tail.Writer == in.store.Node || in.store.hasEpoch(epoch)
	return !known && !in.tailTime.Before(in.predecessor.Decided)
}

// needsNewBase reports whether sinks may hold other rows than the store at the same
// position. They must then copy again, whatever decide returns.
func (in *attachInput) needsNewBase() bool {
	return in.editionChanged || in.hasTail && in.tail.Edition != in.store.Edition
}
