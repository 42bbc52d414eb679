package datacmd

import (
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file has the handlers that work alike on every type of container. Each
// function returns the handler for the type that it is given.

var errPopTooMany = fmt.Errorf("one command may pop at most %d items; ask for fewer", spec.MaxArgs)

// containerSize answers with the number of rows in a container.
func containerSize(t binlog.Type) handler {
	return func(c *Context, args [][]byte) error {
		c.Reply.Int(c.View.Size(t, args[0]))
		return nil
	}
}

// containerSizes lists each name with the number of rows in its container.
func containerSizes(t binlog.Type) handler {
	return func(c *Context, names [][]byte) error {
		return c.Reply.List(reply.Map, func() error {
			for i := 0; i < len(names) && c.canContinue(); i++ {
				c.Reply.Item(names[i])
				c.Reply.ItemInt(c.View.Size(t, names[i]))
			}
			return nil
		})
	}
}

// listContainers lists the names of the containers in a range, as "hlist" does.
func listContainers(t binlog.Type, reverse bool) handler {
	return func(c *Context, args [][]byte) error {
		r, limit, err := parseSSDBRange(args, reverse)
		if err != nil {
			return err
		}

		return c.Reply.List(reply.Values, func() error {
			if limit == 0 {
				return nil
			}
			left := limit
			c.View.ScanNames(t, r, func(name []byte, _ int64) bool {
				c.Reply.Item(name)
				left--
				return left > 0 && c.canContinue()
			})
			return nil
		})
	}
}

// clearContainer deletes all rows of a container in steps, and answers with their number.
func clearContainer(t binlog.Type) handler {
	return func(c *Context, args [][]byte) error {
		done := c.clearStep(t, args[0])
		return c.endStep(done)
	}
}

// clearStep deletes as many rows of a container as this step allows, and reports
// whether the container is now empty.
func (c *Context) clearStep(t binlog.Type, name []byte) (done bool) {
	size := c.View.Size(t, name)
	if size == 0 {
		return true
	}

	// Other clients may have added rows since the last step. This step deletes that
	// many more, so that they cannot keep the command running for ever.
	progress := &c.Progress
	if progress.lastSize > 0 {
		progress.budget += max(size-progress.lastSize, 0)
	}

	progress.left = size
	progress.remaining = engine.Range{}
	switch rowtype.Of(t).Layout {
	case rowtype.NameAndField:
		c.deleteFieldsStep(t, name)
	case rowtype.NameAndSizedField: // Only sorted sets have this layout.
		c.deleteMembersStep(name)
	case rowtype.NameAndItemID: // Only queues have this layout.
		c.trimQueueStep(name, front)
	case rowtype.PlainKey:
		panic("datacmd: a plain key is not a container")
	}

	progress.lastSize = progress.left
	return progress.left == 0
}

// deleteFieldsStep deletes the first Progress.left rows of a container, or as many of
// them as this step allows. The type must be laid out like a hash.
func (c *Context) deleteFieldsStep(t binlog.Type, name []byte) {
	progress := &c.Progress
	var rows engine.RemovalList
	c.View.ScanFields(t, name, engine.Range{}, func(row binlog.Row) bool {
		rows.Add(row)
		hasBudget := progress.charge(len(row.Key) + len(row.Value))
		return hasBudget && rows.Len() < progress.left
	})
	c.Tx.RemoveAll(t.DeleteOp(), &rows)
	progress.countDeleted(rows.Len())
}
