package datacmd

import (
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file has the commands that delete items at the ends of a queue. A pop
// answers with the items, and a trim does not.

// popOp returns the operation with which the binlog records a removal at this end.
func (e end) popOp() binlog.Op {
	if e == back {
		return binlog.OpQPopBack
	}
	return binlog.OpQPopFront
}

// ssdbPop answers with one item if the limit is 1, and otherwise with a list.
func (e end) ssdbPop(c *Context, args [][]byte) error {
	count, err := optionalLimit(args, 1)
	switch {
	case err != nil:
		return err
	case count == 1:
		return e.popOne(c, args[0])
	}
	return e.popMany(c, args[0], count)
}

// redisPop answers with one item if the request has no count, and otherwise with a list.
func (e end) redisPop(c *Context, args [][]byte) error {
	if len(args) == 1 {
		return e.popOne(c, args[0])
	}

	count, err := c.Family.ParseInt(args[1])
	switch {
	case err != nil || count < 0:
		return errNegativeCount
	case c.View.Size(binlog.Queue, args[0]) == 0:
		c.Reply.NullArray()
		return nil
	}
	return e.popMany(c, args[0], count)
}

func (e end) popOne(c *Context, name []byte) error {
	key := c.replyItem(name, e.index())
	if key != nil {
		c.Tx.Remove(e.popOp(), key)
	}
	return nil
}

func (e end) popMany(c *Context, name []byte, count int64) error {
	count = min(count, c.View.Size(binlog.Queue, name))
	if count > spec.MaxArgs {
		return errPopTooMany
	}

	return c.Reply.List(reply.Values, func() error {
		var rows engine.RemovalList
		if count > 0 {
			c.View.ScanQueue(name, 0, e.reverse(), func(row binlog.Row) bool {
				c.Reply.Item(row.Value)
				rows.Add(row)
				return rows.Len() < count && c.canContinue()
			})
		}
		if c.canContinue() {
			c.Tx.RemoveAll(e.popOp(), &rows)
		}
		return nil
	})
}

// qtrim deletes items at this end in steps, and answers with their number.
func (e end) qtrim(c *Context, args [][]byte) error {
	progress := &c.Progress
	if !progress.started {
		limit, err := optionalLimit(args, 1)
		if err != nil {
			return err
		}
		progress.started = true
		progress.left = limit
	}

	done := c.trimQueueStep(args[0], e)
	return c.endStep(done)
}

// trimQueueStep deletes Progress.left items at one end, or as many of them as this
// step allows. It reports whether none is left to delete.
func (c *Context) trimQueueStep(name []byte, from end) (done bool) {
	progress := &c.Progress
	progress.left = min(progress.left, c.View.Size(binlog.Queue, name))
	if progress.left == 0 {
		return true
	}

	var rows engine.RemovalList
	c.View.ScanQueue(name, 0, from.reverse(), func(row binlog.Row) bool {
		rows.Add(row)
		hasBudget := progress.charge(len(row.Key) + len(row.Value))
		return hasBudget && rows.Len() < progress.left
	})
	c.Tx.RemoveAll(from.popOp(), &rows)
	progress.countDeleted(rows.Len())
	return progress.left == 0
}

// minPopLogBytes is the least that one pop adds to the binlog, not counting the
// name of its queue.
const minPopLogBytes = 24

var errTrimTooMany = fmt.Errorf(
	"LTRIM may drop at most %d items; qtrim_front and qtrim_back take any number", spec.MaxArgs)

// ltrim keeps a window of the queue and deletes the rest. It cannot work in steps:
// another client's push, pop or trim between two steps would make its indexes mean
// other items.
func ltrim(c *Context, args [][]byte) error {
	start, stop, err := c.parseIntPair(args, 1, 0)
	if err != nil {
		return err
	}
	name := args[0]
	size := c.View.Size(binlog.Queue, name)
	keep := redisWindow(start, stop, size)

	toDelete := size - keep.count
	if toDelete > spec.MaxArgs {
		return errTrimTooMany
	}
	if !c.Tx.MayLog(int(toDelete) * (minPopLogBytes + len(name))) {
		return c.Tx.Err()
	}

	// Both scans come before the removals, because a scan that follows many writes
	// in the same Tx has to sort those writes first.
	before := front.collectItems(c, name, keep.offset, size)
	after := back.collectItems(c, name, toDelete-keep.offset, size)
	c.Tx.RemoveAll(front.popOp(), before)
	c.Tx.RemoveAll(back.popOp(), after)
	c.Reply.OK()
	return nil
}

// collectItems returns the count items at this end of a queue of the given size,
// ready to be removed from the end inwards.
func (e end) collectItems(c *Context, name []byte, count, size int64) *engine.RemovalList {
	rows := new(engine.RemovalList)
	if count <= 0 {
		return rows
	}

	var offset int64
	reverse := e.reverse()
	if e == back && count > size/2 {
		// LevelDB scans forwards about three times as fast as backwards.
		offset = size - count
		reverse = false
		rows.Reverse()
	}
	c.View.ScanQueue(name, offset, reverse, func(row binlog.Row) bool {
		rows.Add(row)
		return rows.Len() < count
	})
	return rows
}
