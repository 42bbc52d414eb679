package datacmd

import (
	"bytes"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

// This file has the commands that delete rows of any type. Both work in steps.

// redisDel deletes each name from every type, and answers with the number of
// names that existed.
func redisDel(c *Context, names [][]byte) error {
	progress := &c.Progress
	for ; progress.nameIndex < len(names); progress.nameIndex++ {
		if progress.budget <= 0 {
			return ErrUnfinished
		}
		done := c.deleteNameStep(names[progress.nameIndex])
		if !done {
			return ErrUnfinished
		}
		if progress.nameExisted {
			progress.deleted++
			progress.nameExisted = false
		}
	}
	return c.endStep(true)
}

// deleteNameStep deletes as many rows under one name as this step allows, and
// reports whether none is left. It sets Progress.nameExisted if it deletes any.
func (c *Context) deleteNameStep(name []byte) (done bool) {
	progress := &c.Progress

	row, _ := c.View.Stored(c.plainKey(name))
	progress.charge(len(row.Value))
	if existed := c.Tx.Delete(row.Key); existed {
		progress.nameExisted = true
	}

	// clearStep adds rows to Progress.deleted, in which DEL counts names.
	namesDeleted := progress.deleted
	for _, t := range containerTypes {
		empty := c.clearStep(t, name)
		if progress.deleted > namesDeleted {
			progress.nameExisted = true
		}
		progress.deleted = namesDeleted
		if !empty {
			return false
		}
	}
	return true
}

// flushdb deletes every row, in key order. Each row is an ordinary delete in the
// binlog, so that sinks follow it like any other write.
func flushdb(c *Context, args [][]byte) error {
	if len(args) > 0 {
		isMode := spec.IsWord(args[0], "sync") || spec.IsWord(args[0], "async")
		if !isMode || len(args) > 1 {
			return reply.ErrSyntax
		}
	}

	progress := &c.Progress
	var keys []binlog.Key
	c.View.ScanRows(progress.remaining.From, binlog.EndKey(), false, func(row binlog.Row) bool {
		keys = append(keys, bytes.Clone(row.Key))
		return progress.charge(len(row.Key) + len(row.Value))
	})
	for _, key := range keys {
		c.Tx.Delete(key)
		progress.remaining.From = key // ScanRows begins after this key in the next step.
	}

	if progress.budget <= 0 {
		return ErrUnfinished
	}
	c.Reply.OK()
	return nil
}
