package datacmd

import (
	"fmt"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file has the commands that set or replace the value of a plain key.
//
// Tx.Set keeps a key's deadline, as SSDB's commands do. Most of Redis's commands
// remove it, so they call Tx.SetExpiring with noDeadline.

// plainKeys gives plain keys the handlers in keyed.go.
var plainKeys = keyedType{rowType: binlog.KV, errNotInteger: engine.ErrNotInteger}

// plainKey returns the Key of a plain key without allocating. The result is valid
// until the next call.
func (c *Context) plainKey(key []byte) binlog.Key {
	c.keyBuffer = append(c.keyBuffer[:0], byte(binlog.KV))
	c.keyBuffer = append(c.keyBuffer, key...)
	return c.keyBuffer
}

// scanPlainKeys is the rowScan of plain keys.
func scanPlainKeys(view *engine.View, _ []byte, r engine.Range, visit func(binlog.Row) bool) {
	view.ScanKeys(r, visit)
}

func getset(c *Context, args [][]byte) error {
	key := c.plainKey(args[0])
	plainKeys.replyValue(c, key)
	if c.isRedis() {
		c.Tx.SetExpiring(key, args[1], noDeadline)
	} else {
		c.Tx.Set(key, args[1])
	}
	return nil
}

func getdel(c *Context, args [][]byte) error {
	key := c.plainKey(args[0])
	plainKeys.replyValue(c, key)
	c.Tx.Delete(key)
	return nil
}

func mset(c *Context, args [][]byte) error {
	for ; len(args) > 0; args = args[2:] {
		c.Tx.SetExpiring(c.plainKey(args[0]), args[1], noDeadline)
	}
	c.Reply.OK()
	return nil
}

func appendValue(c *Context, args [][]byte) error {
	key := c.plainKey(args[0])
	old, _ := c.View.Value(key)
	size := int64(len(old) + len(args[1]))
	if err := checkGrowth(old, size); err != nil {
		return err
	}

	c.Tx.Set(key, slices.Concat(old, args[1]))
	c.Reply.Int(size)
	return nil
}

// maxSSDBValue is the size of the largest value that SSDB can hold. Its setbit
// makes such a value at the highest offset.
const maxSSDBValue = 128<<20 + 1

var errLongValue = fmt.Errorf("a value may have at most %d MiB", spec.MaxValue>>20)

// checkGrowth returns an error if APPEND or SETBIT may not grow the value old to
// size bytes. A value that is already above spec.MaxValue has come from SSDB, and
// keeps SSDB's limit.
func checkGrowth(old []byte, size int64) error {
	switch {
	case len(old) <= spec.MaxValue && size > spec.MaxValue:
		return errLongValue
	case size > max(maxSSDBValue, int64(len(old))):
		return fmt.Errorf("a value from SSDB may grow to at most %d MiB", maxSSDBValue>>20)
	}
	return nil
}

// setOptions are the options of Redis's SET.
type setOptions struct {
	nx      bool // Set only a key that does not exist.
	xx      bool // Set only a key that exists.
	get     bool // Answer with the old value.
	keepTTL bool // Keep the key's deadline.

	// format is that of EX, PX, EXAT or PXAT, and is zero if none was given.
	format timeFormat
	// time is the argument of that option.
	time []byte
}

func parseSetOptions(args [][]byte) (setOptions, error) {
	var options setOptions
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case spec.IsWord(arg, "nx") && !options.xx:
			options.nx = true
		case spec.IsWord(arg, "xx") && !options.nx:
			options.xx = true
		case spec.IsWord(arg, "get"):
			options.get = true
		case spec.IsWord(arg, "keepttl") && options.format.isZero():
			options.keepTTL = true
		default:
			// As in Redis, an expiry option may be repeated, but not mixed with another.
			format := timeFormatOfOption(arg)
			conflicts := options.keepTTL || !options.format.isZero() && options.format != format
			i++
			if format.isZero() || conflicts || i == len(args) {
				return options, reply.ErrSyntax
			}
			options.format = format
			options.time = args[i]
		}
	}
	return options, nil
}

func redisSet(c *Context, args [][]byte) error {
	options, err := parseSetOptions(args[2:])
	if err != nil {
		return err
	}
	deadline := noDeadline
	if !options.format.isZero() {
		deadline, err = options.format.parseDeadline(c, options.time, "set", onlyPositive)
		if err != nil {
			return err
		}
	}

	// A SET without conditions does not read the old value.
	key := c.plainKey(args[0])
	var old []byte
	var exists bool
	if options.nx || options.xx || options.get {
		old, exists = c.View.Value(key)
	}
	skip := options.nx && exists || options.xx && !exists

	switch {
	case options.get:
		reply.BulkOrNull(c.Reply, old, exists)
	case skip:
		c.Reply.Null()
	default:
		c.Reply.OK()
	}

	switch {
	case skip:
	case options.keepTTL:
		c.Tx.Set(key, args[1])
	default:
		c.Tx.SetExpiring(key, args[1], deadline)
	}
	return nil
}
