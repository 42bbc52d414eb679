package datacmd

import (
	"errors"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file has the handlers that only hashes need. Most commands on hashes use
// the shared handlers in keyed.go, ranges.go and container.go.

// hashFields gives hashes the handlers in keyed.go.
var hashFields = keyedType{
	rowType:       binlog.Hash,
	rowKey:        binlog.HashKey,
	errNotInteger: errors.New("hash value is not an integer"),
}

// scanHash is the rowScan of a hash's fields.
var scanHash rowScan = (*engine.View).ScanHash

// hmset is HSET, but answers with OK and not with a count.
func hmset(c *Context, args [][]byte) error {
	if _, err := hashFields.storePairs(c, args); err != nil {
		return err
	}
	c.Reply.OK()
	return nil
}

// listHash returns the handler that lists a whole hash.
func listHash(show columns) handler {
	return func(c *Context, args [][]byte) error {
		return c.listRows(scanHash, args[0], engine.Range{}, unlimited, show)
	}
}

func redisHscan(c *Context, args [][]byte) error {
	name := args[0]
	page, err := c.openScanPage("h"+string(name), args[1:], withoutTypeOption)
	if err != nil {
		return err
	}
	if c.View.Size(binlog.Hash, name) <= smallContainer {
		page.left = unlimited
	}
	c.View.ScanHash(name, page.remaining(), page.addRow)
	return page.reply()
}
