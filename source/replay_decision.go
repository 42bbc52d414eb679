package source

import (
	"errors"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file has the rule for what a replay does with each commit group that it reads
// from the stream. A replay gives the store the commits that the stream has beyond it.

// replayInput is all that the rule depends on.
type replayInput struct {
	// dataset is the store's, and position is how far the store has got.
	dataset  binlog.DatasetID
	position binlog.Position
	// takeover is Config.Takeover.
	takeover bool

	// These are the results of one read. With readErr, streamSeq is the number of the
	// message that could not be decoded, or 0 if no message arrived.
	group     wire.CommitGroup
	streamSeq uint64
	readErr   error
}

// replayStep is the outcome of the rule. With its zero value, the replay just reads on.
type replayStep struct {
	// commits are to be given to the store. They lead from its position to the group's end.
	commits []binlog.Commit
	// gap says that the group does not continue the store, which ends the replay.
	gap bool
	// err makes the replay fail.
	err error
}

// decide applies the rule.
func (in replayInput) decide() replayStep {
	switch {
	// A later release wrote the message. To skip it could lose the last writer's commits.
	case errors.Is(in.readErr, codec.ErrVersion) && in.takeover:
		return replayStep{err: &FencedError{Reason: "this node cannot read the rest of the feed: " + in.readErr.Error()}}

	case in.readErr != nil && in.streamSeq == 0:
		return replayStep{err: in.readErr}

	// A damaged message matters only if the next one does not follow.
	case in.readErr != nil:
		return replayStep{}

	case in.group.Dataset != in.dataset:
		return replayStep{gap: true}
	}

	firstNew := slices.IndexFunc(in.group.Commits, func(c binlog.Commit) bool { return c.Prev == in.position })
	if firstNew >= 0 {
		return replayStep{commits: in.group.Commits[firstNew:]}
	}
	// A group that ends at the store's position has nothing new, and is no gap.
	return replayStep{gap: in.group.End != in.position}
}
