package datacmd

import (
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

// This file has Redis's ZADD and ZINCRBY.

// zaddOptions are the options of ZADD.
type zaddOptions struct {
	nx   bool // Only add new members.
	xx   bool // Only update existing members.
	gt   bool // Update a score only if that raises it.
	lt   bool // Update a score only if that lowers it.
	ch   bool // Count changed members in the reply, and not only new ones.
	incr bool // Add to the score, and answer with the sum.
}

// set turns on the option that arg names, and reports whether it names one.
func (o *zaddOptions) set(arg []byte) bool {
	switch {
	case spec.IsWord(arg, "nx"):
		o.nx = true
	case spec.IsWord(arg, "xx"):
		o.xx = true
	case spec.IsWord(arg, "gt"):
		o.gt = true
	case spec.IsWord(arg, "lt"):
		o.lt = true
	case spec.IsWord(arg, "ch"):
		o.ch = true
	case spec.IsWord(arg, "incr"):
		o.incr = true
	default:
		return false
	}
	return true
}

// parseZaddOptions splits args into the options and the pairs of a score and a
// member that follow them.
func parseZaddOptions(args [][]byte) (options zaddOptions, pairs [][]byte, err error) {
	pairs = args
	for len(pairs) > 0 && options.set(pairs[0]) {
		pairs = pairs[1:]
	}

	switch {
	case len(pairs) == 0 || len(pairs)%2 != 0:
		err = reply.ErrSyntax
	case options.nx && options.xx:
		err = reply.BadRequestf("XX and NX options at the same time are not compatible")
	case options.nx && (options.gt || options.lt), options.gt && options.lt:
		err = reply.BadRequestf("GT, LT, and/or NX options at the same time are not compatible")
	case options.incr && len(pairs) > 2:
		err = reply.BadRequestf("INCR option supports a single increment-element pair")
	}
	return options, pairs, err
}

// needOldScore reports whether the options make it necessary to read a member
// before writing it.
func (o zaddOptions) needOldScore() bool { return o.nx || o.xx || o.gt || o.lt || o.ch }

// allow reports whether the conditions let a member get the given score.
func (o zaddOptions) allow(exists bool, old, score int64) bool {
	if !exists {
		return !o.xx
	}
	if o.incr {
		old = 0 // score is an increment, so its sign says whether the score rises.
	}
	return !o.nx && (!o.gt || score > old) && (!o.lt || score < old)
}

func zadd(c *Context, args [][]byte) error {
	options, pairs, err := parseZaddOptions(args[1:])
	if err != nil {
		return err
	}
	return options.addMembers(c, args[0], pairs)
}

func zincrby(c *Context, args [][]byte) error {
	return zaddOptions{incr: true}.addMembers(c, args[0], args[1:])
}

// addMembers writes pairs of a score and a member, and answers as ZADD does.
func (o zaddOptions) addMembers(c *Context, name []byte, pairs [][]byte) error {
	var count int64
	var digits [len("-9223372036854775808")]byte
	for ; len(pairs) > 0; pairs = pairs[2:] {
		score, err := c.parseScore(pairs[0])
		if err != nil {
			return err
		}
		// ZADD's members follow its options, so the dispatcher cannot check them.
		member := pairs[1]
		if err := spec.CheckName(member); err != nil {
			return err
		}

		allowed := true
		changed := false
		if o.needOldScore() {
			old, exists := c.scoreOf(name, member)
			allowed = o.allow(exists, old, score)
			changed = old != score
		}

		key := binlog.ZSetKey(name, member)
		if o.incr { // INCR allows only one pair.
			return incrementScore(c, key, score, allowed)
		}
		if !allowed {
			continue
		}
		added := c.Tx.Set(key, strconv.AppendInt(digits[:0], score, 10))
		if added || o.ch && changed {
			count++
		}
	}
	c.Reply.Int(count)
	return nil
}

// incrementScore adds to a score and answers with the sum. If the options do not
// allow that, it answers with a null.
func incrementScore(c *Context, key binlog.Key, amount int64, allowed bool) error {
	if !allowed {
		c.Reply.Null()
		return nil
	}
	sum, err := c.Tx.Incr(key, amount)
	if err != nil {
		return err
	}
	c.Reply.Score(sum)
	return nil
}
