package datacmd

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file has the commands that look up or list names of any type.
//
// Redis has one namespace for all keys. The store, like SSDB, has one for each
// type, so one name can be a string and a hash at once. These commands look in
// every type, and the first type that has a name counts as the name's type.

var (
	// allTypes has every row type, in the order in which commands look for a name.
	allTypes = rowtype.All[binlog.Type]()
	// containerTypes has the container types in that same order, which is not the
	// order of rowtype.Containers.
	containerTypes = slices.DeleteFunc(slices.Clone(allTypes), func(t binlog.Type) bool {
		return !rowtype.Of(t).IsContainer()
	})
)

// hasName reports whether the type t has a plain key or a container of this name.
func (c *Context) hasName(t binlog.Type, name []byte) bool {
	if rowtype.Of(t).IsContainer() {
		return c.View.Size(t, name) > 0
	}
	_, found := c.View.Get(c.plainKey(name))
	return found
}

// firstTypeWith returns the first of types that has the name, and whether there is one.
func (c *Context) firstTypeWith(name []byte, types []binlog.Type) (binlog.Type, bool) {
	for _, t := range types {
		if c.hasName(t, name) {
			return t, true
		}
	}
	return 0, false
}

// typeOf returns the type of a name, and whether the name exists.
func (c *Context) typeOf(name []byte) (binlog.Type, bool) { return c.firstTypeWith(name, allTypes) }

// containerType is typeOf for a caller that has already looked for a plain key.
func (c *Context) containerType(name []byte) (binlog.Type, bool) {
	return c.firstTypeWith(name, containerTypes)
}

func redisType(c *Context, args [][]byte) error {
	if t, exists := c.typeOf(args[0]); exists {
		c.Reply.Status(rowtype.Of(t).RedisName)
	} else {
		c.Reply.Status("none")
	}
	return nil
}

func redisExists(c *Context, names [][]byte) error {
	var count int64
	for _, name := range names {
		if _, exists := c.typeOf(name); exists {
			count++
		}
	}
	c.Reply.Int(count)
	return nil
}

// ScanNames visits the names in r that the type t has: plain keys, or the names of
// containers. It stops when visit returns false.
func ScanNames(view *engine.View, t binlog.Type, r engine.Range, visit func(name []byte) bool) {
	if rowtype.Of(t).IsContainer() {
		view.ScanNames(t, r, func(name []byte, _ int64) bool { return visit(name) })
	} else {
		view.ScanKeys(r, func(row binlog.Row) bool { return visit(row.Key.Field()) })
	}
}

// eachMatchingName visits the names that match pattern. It visits a name once,
// however many types have it.
func (c *Context) eachMatchingName(pattern []byte, visit func(name []byte)) {
	for i, t := range allTypes {
		ScanNames(c.View, t, patternRange(pattern), func(name []byte) bool {
			if !c.match(pattern, name) {
				return true
			}
			if _, visitedBefore := c.firstTypeWith(name, allTypes[:i]); !visitedBefore {
				visit(name)
			}
			return c.canContinue()
		})
	}
}

func redisKeys(c *Context, args [][]byte) error {
	pattern := args[0]
	if err := checkPattern(pattern); err != nil {
		return err
	}
	return c.Reply.List(reply.Values, func() error {
		c.eachMatchingName(pattern, c.Reply.Item)
		return nil
	})
}

func redisDBSize(c *Context, _ [][]byte) error {
	var count int64
	c.eachMatchingName(matchAll, func([]byte) { count++ })
	c.Reply.Int(count)
	return nil
}

// redisScan goes through the types one after another. It returns a name once for
// each type that has it, which SCAN's contract allows.
func redisScan(c *Context, args [][]byte) error {
	page, err := c.openScanPage("k", args, withTypeOption)
	if err != nil {
		return err
	}

	for page.typeIndex < len(allTypes) {
		t := allTypes[page.typeIndex]
		if page.typeName == nil || spec.IsWord(page.typeName, rowtype.Of(t).RedisName) {
			ScanNames(c.View, t, page.remaining(), func(name []byte) bool { return page.add(name) })
		}
		if page.isFull() {
			break
		}
		page.typeIndex++
		page.resumed = false // The next type is scanned from its first name.
	}
	return page.reply()
}
