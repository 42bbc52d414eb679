package datacmd

import (
	"errors"
	"math"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

// A keyedType is a row type in which a client addresses each row by a name of its
// choosing: a plain key, a hash's field or a sorted set's member. This file calls
// all of those a field.
//
// The methods of keyedType are the handlers that such types share. For example,
// get serves GET, HGET and ZSCORE. Their arguments begin with the container's
// name, if the type has containers, and go on with the fields.
type keyedType struct {
	rowType binlog.Type
	// rowKey returns the Key of a field in a container. It is nil for plain keys.
	rowKey func(name, field []byte) binlog.Key
	// errNotInteger is Redis's error for incrementing a value that is no integer.
	errNotInteger error
}

func (t *keyedType) isContainer() bool { return rowtype.Of(t.rowType).IsContainer() }

func (t *keyedType) holdsScores() bool { return rowtype.Of(t.rowType).Value == rowtype.Score }

// splitName separates the container's name, which is nil for plain keys, from the
// other arguments.
func (t *keyedType) splitName(args [][]byte) (name []byte, rest [][]byte) {
	if !t.isContainer() {
		return nil, args
	}
	return args[0], args[1:]
}

// key returns the Key of a field. It is valid only until the next call.
func (t *keyedType) key(c *Context, name, field []byte) binlog.Key {
	if !t.isContainer() {
		return c.plainKey(field)
	}
	return t.rowKey(name, field)
}

// splitKey returns the Key of the row that args begin with, and the arguments after it.
func (t *keyedType) splitKey(c *Context, args [][]byte) (binlog.Key, [][]byte) {
	name, rest := t.splitName(args)
	return t.key(c, name, rest[0]), rest[1:]
}

// asScore returns the score that a stored value is, if the type holds scores. A
// score that was stored with an unusual spelling, such as "07", does not count, so
// that the client gets the bytes that were stored.
func (t *keyedType) asScore(value []byte) (int64, bool) {
	if !t.holdsScores() {
		return 0, false
	}
	return spec.CanonicalInt(value)
}

// replyValue answers with the value or score at key, or with a null.
func (t *keyedType) replyValue(c *Context, key binlog.Key) {
	value, found := c.View.Value(key)
	if !found {
		c.Reply.Null()
	} else if score, isScore := t.asScore(value); isScore {
		c.Reply.Score(score)
	} else {
		c.Reply.Bulk(value)
	}
}

func (t *keyedType) get(c *Context, args [][]byte) error {
	key, _ := t.splitKey(c, args)
	t.replyValue(c, key)
	return nil
}

func (t *keyedType) exists(c *Context, args [][]byte) error {
	key, _ := t.splitKey(c, args)
	_, found := c.View.Get(key)
	reply.Bool(c.Reply, found)
	return nil
}

// valueLength answers with the length of a value, which is 0 if there is none.
func (t *keyedType) valueLength(c *Context, args [][]byte) error {
	key, _ := t.splitKey(c, args)
	value, _ := c.View.Value(key)
	c.Reply.Int(int64(len(value)))
	return nil
}

// getExisting is SSDB's multi_get. It lists each field that exists with its value,
// and leaves out the others.
func (t *keyedType) getExisting(c *Context, args [][]byte) error {
	name, fields := t.splitName(args)
	return c.Reply.List(reply.Map, func() error {
		for i := 0; i < len(fields) && c.canContinue(); i++ {
			value, found := c.View.Value(t.key(c, name, fields[i]))
			if !found {
				continue
			}

			c.Reply.Item(fields[i])
			if score, isScore := t.asScore(value); isScore {
				c.Reply.ItemScore(score)
			} else {
				c.Reply.Item(value)
			}
		}
		return nil
	})
}

// getEach is Redis's MGET. It answers with a value or a null for each field.
func (t *keyedType) getEach(c *Context, args [][]byte) error {
	name, fields := t.splitName(args)
	c.Reply.Array(len(fields))
	for i := 0; i < len(fields) && c.canContinue(); i++ {
		t.replyValue(c, t.key(c, name, fields[i]))
	}
	return nil
}

// existsEach lists each field with 1 if it exists, and with 0 if not.
func (t *keyedType) existsEach(c *Context, args [][]byte) error {
	name, fields := t.splitName(args)
	return c.Reply.List(reply.Map, func() error {
		for i := 0; i < len(fields) && c.canContinue(); i++ {
			var exists int64
			if _, found := c.View.Get(t.key(c, name, fields[i])); found {
				exists = 1
			}
			c.Reply.Item(fields[i])
			c.Reply.ItemInt(exists)
		}
		return nil
	})
}

// setPairs stores pairs of a field and a value, and answers with storePairs's count.
func (t *keyedType) setPairs(c *Context, args [][]byte) error {
	count, err := t.storePairs(c, args)
	if err != nil {
		return err
	}
	c.Reply.Int(count)
	return nil
}

// storePairs stores pairs of a field and a value. It counts as SSDB does: in a
// container only the new fields, and for plain keys every pair.
func (t *keyedType) storePairs(c *Context, args [][]byte) (count int64, err error) {
	name, pairs := t.splitName(args)
	for ; len(pairs) > 0; pairs = pairs[2:] {
		value := pairs[1]
		if t.holdsScores() {
			score, err := c.parseScore(value)
			if err != nil {
				return 0, err
			}
			value = strconv.AppendInt(nil, score, 10)
		}

		added := c.Tx.Set(t.key(c, name, pairs[0]), value)
		if added || !t.isContainer() {
			count++
		}
	}
	return count, nil
}

// setIfAbsent stores a value unless the field exists, and answers with 1 if it did so.
func (t *keyedType) setIfAbsent(c *Context, args [][]byte) error {
	key, rest := t.splitKey(c, args)
	_, exists := c.View.Get(key)
	if !exists {
		c.Tx.Set(key, rest[0])
	}
	reply.Bool(c.Reply, !exists)
	return nil
}

// delete removes fields, and answers with their number. It counts as SSDB does: in
// a container only the fields that existed, and for plain keys every argument.
func (t *keyedType) delete(c *Context, args [][]byte) error {
	name, fields := t.splitName(args)
	var count int64
	for _, field := range fields {
		existed := c.Tx.Delete(t.key(c, name, field))
		if existed || !t.isContainer() {
			count++
		}
	}
	c.Reply.Int(count)
	return nil
}

func (t *keyedType) incr(c *Context, args [][]byte) error { return t.add(c, args, 1) }

func (t *keyedType) decr(c *Context, args [][]byte) error { return t.add(c, args, -1) }

// add adds the request's amount, or 1 if it has none, times sign to a value, and
// answers with the sum.
func (t *keyedType) add(c *Context, args [][]byte, sign int64) error {
	key, rest := t.splitKey(c, args)
	amount, err := c.Family.OptionalInt(rest, 0, 1)
	if err != nil {
		return err
	}
	if sign < 0 && amount == math.MinInt64 {
		return errors.New("decrement would overflow")
	}

	// The engine follows SSDB, which takes "", "+1" and "01" for numbers. Redis
	// does not, so its commands check the old value themselves.
	if c.isRedis() {
		if value, found := c.View.Value(key); found {
			if _, isInteger := spec.CanonicalInt(value); !isInteger {
				return t.errNotInteger
			}
		}
	}

	sum, err := c.Tx.Incr(key, sign*amount)
	if err != nil {
		return err
	}
	c.Reply.Int(sum)
	return nil
}
