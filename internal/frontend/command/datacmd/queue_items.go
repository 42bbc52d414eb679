package datacmd

import (
	"bytes"
	"errors"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
)

// This file has the commands that add, read and replace the items of a queue. An
// index counts from 0 at the front, or if it is negative from -1 at the back.

// push adds items at this end, and answers with the queue's new size.
func (e end) push(c *Context, args [][]byte) error {
	var size int64
	for _, item := range args[1:] {
		size = c.Tx.Push(args[0], item, e == front)
	}
	c.Reply.Int(size)
	return nil
}

// index returns the index of the item at this end.
func (e end) index() int64 {
	if e == back {
		return -1
	}
	return 0
}

// visitItem visits the item at index, and reports whether there is one.
func (c *Context) visitItem(name []byte, index int64, visit func(binlog.Row)) (found bool) {
	fromBack := index < 0
	offset := index
	if fromBack {
		offset = -(index + 1)
	}

	c.View.ScanQueue(name, offset, fromBack, func(row binlog.Row) bool {
		visit(row)
		found = true
		return false
	})
	return found
}

// replyItem answers with the item at index, and returns its Key. If there is no
// such item, it answers with a null and returns nil.
func (c *Context) replyItem(name []byte, index int64) (key binlog.Key) {
	found := c.visitItem(name, index, func(row binlog.Row) {
		c.Reply.Bulk(row.Value)
		key = bytes.Clone(row.Key)
	})
	if !found {
		c.Reply.Null()
	}
	return key
}

// peek answers with the item at this end.
func (e end) peek(c *Context, args [][]byte) error {
	c.replyItem(args[0], e.index())
	return nil
}

func qget(c *Context, args [][]byte) error {
	index, err := c.Family.ParseInt(args[1])
	if err != nil {
		return err
	}
	c.replyItem(args[0], index)
	return nil
}

func qset(c *Context, args [][]byte) error {
	index, err := c.Family.ParseInt(args[1])
	if err != nil {
		return err
	}
	var key binlog.Key
	found := c.visitItem(args[0], index, func(row binlog.Row) { key = bytes.Clone(row.Key) })
	if !found {
		return errors.New("index out of range")
	}

	c.Tx.Set(key, args[2])
	c.Reply.OK()
	return nil
}

// lset is qset, with Redis's own error for a list that does not exist.
func lset(c *Context, args [][]byte) error {
	if c.View.Size(binlog.Queue, args[0]) == 0 {
		return errors.New("no such key")
	}
	return qset(c, args)
}

// listSlice returns the handler for the arguments "name start stop". toWindow says
// how it treats indexes outside the queue.
func listSlice(toWindow windowFunc) handler {
	return func(c *Context, args [][]byte) error {
		start, stop, err := c.parseIntPair(args, 1, 0)
		if err != nil {
			return err
		}
		size := c.View.Size(binlog.Queue, args[0])
		return c.listItems(args[0], toWindow(start, stop, size))
	}
}

// qrange turns an offset and a limit into the two indexes of qslice, as SSDB does.
// It does so even where the last index changes sign, and therefore counts from the
// other end: "qrange q 0 0" has the last index -1, and lists the whole queue.
func qrange(c *Context, args [][]byte) error {
	offset, err := c.Family.ParseInt(args[1])
	if err != nil {
		return err
	}
	limit, err := parseLimit(args[2])
	if err != nil {
		return err
	}

	stop := int64(-1)
	if limit < unlimited-max(offset, 0) { // Otherwise there is no limit, or the sum would overflow.
		stop = offset + limit - 1
	}
	size := c.View.Size(binlog.Queue, args[0])
	return c.listItems(args[0], ssdbWindow(offset, stop, size))
}

// listItems answers with a window of a queue's items.
func (c *Context) listItems(name []byte, items window) error {
	return c.Reply.List(reply.Values, func() error {
		if items.count <= 0 {
			return nil
		}
		left := items.count
		c.View.ScanQueue(name, items.offset, forward, func(row binlog.Row) bool {
			c.Reply.Item(row.Value)
			left--
			return left > 0 && c.canContinue()
		})
		return nil
	})
}
