package datacmd

import (
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file has the commands that list members of a sorted set.

// ssdbZscan returns the handler for the arguments "name member start end [offset]
// limit". The scan covers the scores from start to end. If member is given, it
// begins after that member at the score start, or at the member's own score if
// start is empty.
func ssdbZscan(show columns, reverse bool) handler {
	const argsWithOffset = 6
	return func(c *Context, args [][]byte) error {
		name := args[0]
		member := args[1]
		start := args[2]

		low := start
		high := args[3]
		if reverse {
			low, high = high, low
		}
		selected, err := c.parseScoreRange(low, high)
		if err != nil {
			return err
		}
		selected.Reverse = reverse

		selected.count, err = parseLimit(args[len(args)-1])
		if err == nil && len(args) == argsWithOffset {
			selected.offset, err = parseLimit(args[4])
		}
		if err != nil {
			return err
		}

		switch bound, known := c.zscanResumeBound(name, member, start); {
		case !known:
		case reverse:
			selected.Below = bound
		default:
			selected.From = engine.Above(bound)
		}
		return selected.list(c, name, show)
	}
}

// zscanResumeBound returns the position in the score index after which SSDB's
// zscan begins, and whether the request gives one.
func (c *Context) zscanResumeBound(name, member, start []byte) (bound []byte, known bool) {
	if len(member) == 0 {
		return nil, false
	}
	if len(start) == 0 {
		score, exists := c.scoreOf(name, member)
		return engine.ScoreBound(score, member), exists
	}
	score, err := c.parseScore(start)
	return engine.ScoreBound(score, member), err == nil
}

// ssdbZrange takes the arguments "name offset limit", and counts ranks from this end.
func (e end) ssdbZrange(c *Context, args [][]byte) error {
	offset, err := parseLimit(args[1])
	if err != nil {
		return err
	}
	count, err := parseLimit(args[2])
	if err != nil {
		return err
	}

	name := args[0]
	size := c.View.Size(binlog.ZSet, name)
	selected := c.selectRanks(name, window{offset: offset, count: count}, size, e.reverse())
	return selected.list(c, name, namesAndValues)
}

// zrangeOptions are the options of Redis's ZRANGE.
type zrangeOptions struct {
	byScore bool
	reverse bool
	// legacy is set for ZREVRANGE, ZRANGEBYSCORE and ZREVRANGEBYSCORE. Their names
	// decide byScore and reverse, so they do not accept those as options.
	legacy bool
	// limit holds the arguments of LIMIT. As in Redis, a count of -1 does not set
	// hasLimit.
	limit    window
	hasLimit bool
	show     columns
}

// parse adds a request's options to o.
func (o *zrangeOptions) parse(c *Context, args [][]byte) error {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case spec.IsWord(arg, "withscores"):
			o.show = namesAndValues
		case spec.IsWord(arg, "limit") && i+2 < len(args):
			offset, count, err := c.parseIntPair(args, i+1, 0)
			if err != nil {
				return err
			}
			o.limit = window{offset: offset, count: count}
			o.hasLimit = count != -1
			i += 2
		case spec.IsWord(arg, "rev") && !o.legacy && !o.reverse:
			o.reverse = true
		case spec.IsWord(arg, "byscore") && !o.legacy && !o.byScore:
			o.byScore = true
		case spec.IsWord(arg, "bylex") && !o.legacy:
			return reply.BadRequestf("BYLEX is not supported; page through members of one score with SSDB's zscan")
		default:
			return reply.ErrSyntax
		}
	}

	if o.hasLimit && !o.byScore {
		return reply.BadRequestf("syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	}
	return nil
}

// run is the handler of ZRANGE and its legacy forms. o holds the options that the
// command's name implies. It is a copy, so the request's options can be added to it.
func (o zrangeOptions) run(c *Context, args [][]byte) error {
	if err := o.parse(c, args[3:]); err != nil {
		return err
	}
	name := args[0]
	if !o.byScore {
		ranks, size, err := c.parseRankRange(args)
		if err != nil {
			return err
		}
		return c.selectRanks(name, ranks, size, o.reverse).list(c, name, o.show)
	}

	low := args[1]
	high := args[2]
	if o.reverse {
		low, high = high, low
	}
	selected, err := parseRedisScoreRange(low, high)
	if err != nil {
		return err
	}
	selected.Reverse = o.reverse

	// A negative offset selects nothing, and a negative count means no limit.
	selected.offset = o.limit.offset
	if selected.offset < 0 {
		selected.count = 0
	} else if o.hasLimit && o.limit.count >= 0 {
		selected.count = min(selected.count, o.limit.count)
	}
	return selected.list(c, name, o.show)
}

// redisZscan pages through the members in the order of their keys and not of their
// scores, so that it does not miss a member whose score changes between two pages.
// A small set is returned as one page, in the order of its scores.
func redisZscan(c *Context, args [][]byte) error {
	name := args[0]
	page, err := c.openScanPage("z"+string(name), args[1:], withoutTypeOption)
	if err != nil {
		return err
	}

	if !page.resumed && c.View.Size(binlog.ZSet, name) <= smallContainer {
		c.View.ScanScores(name, engine.Range{}, func(member []byte, score int64) bool {
			// A cursor could not resume this order, so the page must never fill up.
			page.left = unlimited
			page.bytes = 0
			return page.add(member, strconv.AppendInt(nil, score, 10))
		})
		return page.reply()
	}

	after := binlog.Prefix(binlog.ZSet, name)
	through := leveldb.PrefixRange(after).Limit
	if page.resumed {
		after = binlog.ZSetKey(name, []byte(page.after))
	}
	c.View.ScanRows(after, through, false, page.addRow)
	return page.reply()
}
