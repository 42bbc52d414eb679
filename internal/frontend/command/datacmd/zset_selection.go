package datacmd

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A selection is some consecutive members of a sorted set. Range bounds them in
// the engine's index, which is ordered by score and then by member. The window
// then skips offset members of that range, and takes the next count. The zero
// selection is empty.
//
// Every command on a range of members first turns its arguments into a selection.
type selection struct {
	engine.Range
	window
}

// each visits the selected members of the sorted set name.
func (s selection) each(c *Context, name []byte, visit func(member []byte, score int64)) {
	if s.count <= 0 {
		return
	}
	c.View.ScanScores(name, s.Range, func(member []byte, score int64) bool {
		if s.offset > 0 {
			s.offset--
			return true
		}
		visit(member, score)
		s.count--
		return s.count > 0 && c.canContinue()
	})
}

// list answers with the selected members, and with their scores if show has values.
func (s selection) list(c *Context, name []byte, show columns) error {
	kind := reply.Values
	if show.hasValues() {
		kind = reply.Scored
	}

	return c.Reply.List(kind, func() error {
		s.each(c, name, func(member []byte, score int64) {
			c.Reply.Item(member)
			if show.hasValues() {
				c.Reply.ItemScore(score)
			}
		})
		return nil
	})
}

// countMembers counts the members in r, but stops at limit.
func (c *Context) countMembers(name []byte, r engine.Range, limit int64) int64 {
	var count int64
	selected := selection{Range: r, window: window{count: limit}}
	selected.each(c, name, func([]byte, int64) { count++ })
	return count
}

// selectRanks selects a window of ranks in a sorted set of the given size. With
// reverse, rank 0 is the highest score.
//
// There is no index by rank, so it walks to the first selected member from the
// nearer end of the set, and starts the selection's Range at that member.
func (c *Context) selectRanks(name []byte, ranks window, size int64, reverse bool) selection {
	count := max(min(ranks.count, size-ranks.offset), 0)
	selected := selection{Range: engine.Range{Reverse: reverse}, window: window{count: count}}
	if ranks.offset == 0 || count == 0 {
		return selected
	}

	first := selection{Range: engine.Range{Reverse: reverse}, window: window{offset: ranks.offset, count: 1}}
	if ranks.offset > size/2 {
		first.Reverse = !reverse
		first.offset = size - 1 - ranks.offset
	}
	first.each(c, name, func(member []byte, score int64) {
		if reverse {
			selected.Below = engine.Above(engine.ScoreBound(score, member))
		} else {
			selected.From = engine.ScoreBound(score, member)
		}
	})
	return selected
}

// parseRankRange parses the arguments "name start stop", in which -1 is the last
// rank. It also returns the size of the sorted set.
func (c *Context) parseRankRange(args [][]byte) (ranks window, size int64, err error) {
	start, stop, err := c.parseIntPair(args, 1, 0)
	if err != nil {
		return window{}, 0, err
	}
	size = c.View.Size(binlog.ZSet, args[0])
	return redisWindow(start, stop, size), size, nil
}
