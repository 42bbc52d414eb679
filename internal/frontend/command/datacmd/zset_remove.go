package datacmd

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file has the commands that delete members of a sorted set by score or by rank.

// deleteSelection returns a handler that deletes members in steps. It calls
// selectMembers once, in the first step, to learn which.
func deleteSelection(selectMembers func(c *Context, args [][]byte) (selection, error)) handler {
	return func(c *Context, args [][]byte) error {
		progress := &c.Progress
		if !progress.started {
			selected, err := selectMembers(c, args)
			if err != nil {
				return err
			}
			progress.started = true
			progress.remaining = selected.Range
			progress.left = selected.count
		}

		done := c.deleteMembersStep(args[0])
		return c.endStep(done)
	}
}

func selectScoresToDelete(c *Context, args [][]byte) (selection, error) {
	return c.parseScoreRange(args[1], args[2])
}

// selectRanksToDelete ends the selection's Range at the member that has the last
// rank now. A count alone would not be safe: if another client removed a selected
// member between two steps, the delete would run on into members that must stay.
func selectRanksToDelete(c *Context, args [][]byte) (selection, error) {
	ranks, size, err := c.parseRankRange(args)
	if err != nil {
		return selection{}, err
	}

	name := args[0]
	selected := c.selectRanks(name, ranks, size, forward)
	if ranks.count > 0 {
		last := c.selectRanks(name, window{offset: ranks.last(), count: 1}, size, forward)
		last.each(c, name, func(member []byte, score int64) {
			selected.Below = engine.Above(engine.ScoreBound(score, member))
		})
	}
	return selected, nil
}

// deleteMembersStep deletes the first Progress.left members in Progress.remaining,
// or as many of them as this step allows. It reports whether none is left to delete.
func (c *Context) deleteMembersStep(name []byte) (done bool) {
	progress := &c.Progress
	if progress.left == 0 {
		return true
	}

	var keys []binlog.Key
	done = true
	c.View.ScanScores(name, progress.remaining, func(member []byte, score int64) bool {
		keys = append(keys, binlog.ZSetKey(name, member))
		wantsMore := int64(len(keys)) < progress.left
		hasBudget := progress.charge(len(name) + len(member))
		if wantsMore && !hasBudget {
			progress.remaining.From = engine.Above(engine.ScoreBound(score, member))
			done = false
		}
		return wantsMore && hasBudget
	})

	c.removeMembers(keys)
	progress.countDeleted(int64(len(keys)))
	return done
}

// removeMembers follows the scan that found the keys, because a scan's visitor
// must not write.
func (c *Context) removeMembers(keys []binlog.Key) {
	for _, key := range keys {
		c.Tx.Remove(binlog.OpZDel, key)
	}
}

// zpop deletes members at this end, and answers with them and their scores.
func (e end) zpop(c *Context, args [][]byte) error {
	count, err := c.parseZpopCount(args)
	if err != nil {
		return err
	}
	name := args[0]
	count = min(count, c.View.Size(binlog.ZSet, name))
	if count > spec.MaxArgs {
		return errPopTooMany
	}

	return c.Reply.List(reply.Scored, func() error {
		keys := make([]binlog.Key, 0, count)
		selected := selection{Range: engine.Range{Reverse: e.reverse()}, window: window{count: count}}
		selected.each(c, name, func(member []byte, score int64) {
			c.Reply.Item(member)
			c.Reply.ItemScore(score)
			keys = append(keys, binlog.ZSetKey(name, member))
		})
		if c.canContinue() {
			c.removeMembers(keys)
		}
		return nil
	})
}

// parseZpopCount parses the number of members to pop, which is 1 by default. A
// negative one means all in SSDB, and is an error in Redis.
func (c *Context) parseZpopCount(args [][]byte) (int64, error) {
	if !c.isRedis() {
		return optionalLimit(args, 1)
	}
	count, err := c.Family.OptionalInt(args, 1, 1)
	if err != nil || count < 0 {
		return 0, errNegativeCount
	}
	return count, nil
}
