package datacmd

import (
	"fmt"
	"math"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

// This file has the commands that set, remove and report the deadline of a plain
// key. A deadline is a Unix time in milliseconds.

// noDeadline is the deadline of a key that does not expire.
const noDeadline int64 = 0

const millisPerSecond = 1000

// The replies of TTL that are not a time.
const (
	ttlNoDeadline = -1
	ttlNoKey      = -2 // SSDB does not use this one.
)

// A timeFormat says how a command's argument states a deadline.
type timeFormat struct {
	// unit is the argument's unit, in milliseconds.
	unit int64
	// absolute says that the argument is a Unix time, and not a time from now.
	absolute bool
}

var (
	inSeconds = timeFormat{unit: millisPerSecond}
	inMillis  = timeFormat{unit: 1}
	atSecond  = timeFormat{unit: millisPerSecond, absolute: true}
	atMilli   = timeFormat{unit: 1, absolute: true}
)

func (f timeFormat) isZero() bool { return f == timeFormat{} }

// timeFormatOfOption returns the format of one of SET's expiry options, or zero if
// arg is not one of them.
func timeFormatOfOption(arg []byte) timeFormat {
	switch {
	case spec.IsWord(arg, "ex"):
		return inSeconds
	case spec.IsWord(arg, "px"):
		return inMillis
	case spec.IsWord(arg, "exat"):
		return atSecond
	case spec.IsWord(arg, "pxat"):
		return atMilli
	}
	return timeFormat{}
}

// The values of parseDeadline's mustBePositive.
const (
	onlyPositive = true
	anySign      = false
)

// parseDeadline returns the deadline that arg states. command is the name for the
// error's text. A time at or before the Unix epoch becomes 1, so that the result
// is never mistaken for noDeadline.
func (f timeFormat) parseDeadline(c *Context, arg []byte, command string, mustBePositive bool) (int64, error) {
	n, err := c.Family.ParseInt(arg)
	if err != nil {
		return 0, err
	}
	var base int64
	if !f.absolute {
		base = c.View.Now()
	}

	overflows := n > (math.MaxInt64-base)/f.unit || n < math.MinInt64/f.unit
	if overflows || mustBePositive && n <= 0 {
		return 0, reply.BadRequestf("invalid expire time in '%s' command", command)
	}
	return max(base+n*f.unit, 1), nil
}

func setx(c *Context, args [][]byte) error {
	deadline, err := inSeconds.parseDeadline(c, args[2], "setx", anySign)
	if err != nil {
		return err
	}
	c.Tx.SetExpiring(c.plainKey(args[0]), args[1], deadline)
	c.Reply.Int(1)
	return nil
}

// set returns the handler of SETEX or PSETEX.
func (f timeFormat) set(command string) handler {
	return func(c *Context, args [][]byte) error {
		deadline, err := f.parseDeadline(c, args[1], command, onlyPositive)
		if err != nil {
			return err
		}
		c.Tx.SetExpiring(c.plainKey(args[0]), args[2], deadline)
		c.Reply.OK()
		return nil
	}
}

// expireOptions are the conditions of Redis's EXPIRE.
type expireOptions struct {
	nx bool // The key must have no deadline.
	xx bool // The key must have a deadline.
	gt bool // The new deadline must be later than the old one.
	lt bool // The new deadline must be earlier than the old one.
}

func parseExpireOptions(args [][]byte) (expireOptions, error) {
	var options expireOptions
	for _, arg := range args {
		switch {
		case spec.IsWord(arg, "nx"):
			options.nx = true
		case spec.IsWord(arg, "xx"):
			options.xx = true
		case spec.IsWord(arg, "gt"):
			options.gt = true
		case spec.IsWord(arg, "lt"):
			options.lt = true
		default:
			return options, reply.BadRequestf("Unsupported option %.64s", arg)
		}
	}

	switch {
	case options.nx && (options.xx || options.gt || options.lt):
		return options, reply.BadRequestf("NX and XX, GT or LT options at the same time are not compatible")
	case options.gt && options.lt:
		return options, reply.BadRequestf("GT and LT options at the same time are not compatible")
	}
	return options, nil
}

// allow reports whether deadline may replace old. For GT and LT, a key without a
// deadline counts as expiring infinitely late.
func (o expireOptions) allow(old, deadline int64) bool {
	if old == noDeadline {
		return !o.xx && !o.gt
	}
	return !o.nx && (!o.gt || deadline > old) && (!o.lt || deadline < old)
}

// expire returns the handler of EXPIRE, PEXPIRE, EXPIREAT or PEXPIREAT.
func (f timeFormat) expire(command string) handler {
	return func(c *Context, args [][]byte) error {
		options, err := parseExpireOptions(args[2:])
		if err != nil {
			return err
		}
		deadline, err := f.parseDeadline(c, args[1], command, anySign)
		if err != nil {
			return err
		}

		key := c.plainKey(args[0])
		row, exists := c.View.Get(key)
		if !exists {
			return expireMissingKey(c, key, args[0])
		}

		allowed := options.allow(row.Deadline, deadline)
		switch {
		case !allowed:
		case deadline <= c.View.Now():
			c.Tx.Delete(key)
		default:
			c.Tx.Expire(key, deadline)
		}
		reply.Bool(c.Reply, allowed)
		return nil
	}
}

// expireMissingKey answers an EXPIRE of a name that is not a plain key.
func expireMissingKey(c *Context, key binlog.Key, name []byte) error {
	// Redis can expire a container, and the engine cannot. Answering 0 would let
	// the client believe that the container does not exist.
	if c.isRedis() {
		if t, found := c.containerType(name); found {
			return fmt.Errorf("only strings can expire here, and this key is a %s", rowtype.Of(t).RedisName)
		}
	}

	// The key may be stored still, but expired. A mirror must then delete it now,
	// or a peer's renewal could bring it back as if this command had not run.
	c.Tx.DeleteIfExpiredOnMirror(key)
	c.Reply.Int(0)
	return nil
}

func persist(c *Context, args [][]byte) error {
	key := c.plainKey(args[0])
	row, exists := c.View.Get(key)
	if !exists {
		c.Tx.DeleteIfExpiredOnMirror(key) // See expireMissingKey.
	}

	removed := false
	if row.Deadline != noDeadline {
		removed = c.Tx.Expire(key, noDeadline)
	}
	reply.Bool(c.Reply, removed)
	return nil
}

// ssdbTTL rounds the time left down to whole seconds.
func ssdbTTL(c *Context, args [][]byte) error {
	row, _ := c.View.Get(c.plainKey(args[0]))
	if row.Deadline == noDeadline {
		c.Reply.Int(ttlNoDeadline)
	} else {
		c.Reply.Int((row.Deadline - c.View.Now()) / millisPerSecond)
	}
	return nil
}

// ttl is Redis's TTL and PTTL, which round the time left to the nearest unit. A
// container counts as a key without a deadline.
func (f timeFormat) ttl(c *Context, args [][]byte) error {
	row, exists := c.View.Get(c.plainKey(args[0]))
	if !exists {
		_, exists = c.containerType(args[0])
	}

	switch {
	case !exists:
		c.Reply.Int(ttlNoKey)
	case row.Deadline == noDeadline:
		c.Reply.Int(ttlNoDeadline)
	default:
		c.Reply.Int((row.Deadline - c.View.Now() + f.unit/2) / f.unit)
	}
	return nil
}
