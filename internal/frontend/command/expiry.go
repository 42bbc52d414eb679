package command

import (
	"fmt"
	"math"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// An expiry is a way to state a deadline.
type expiry struct {
	unit     int64 // in milliseconds
	absolute bool
}

var (
	inSeconds = expiry{unit: 1000}
	inMillis  = expiry{unit: 1}
	atSecond  = expiry{unit: 1000, absolute: true}
	atMilli   = expiry{unit: 1, absolute: true}
)

// expiryOption returns what an option of SET means, or zero.
func expiryOption(arg []byte) expiry {
	switch {
	case is(arg, "ex"):
		return inSeconds
	case is(arg, "px"):
		return inMillis
	case is(arg, "exat"):
		return atSecond
	case is(arg, "pxat"):
		return atMilli
	}
	return expiry{}
}

// deadline returns the Unix milliseconds that arg states. It is never 0, which
// would mean no deadline.
func (e expiry) deadline(s *Session, arg []byte, command string, positive bool) (int64, error) {
	n, err := s.integer(arg)
	if err != nil {
		return 0, err
	}
	var base int64
	if !e.absolute {
		base = s.v.Now()
	}
	if positive && n <= 0 || n > (math.MaxInt64-base)/e.unit || n < math.MinInt64/e.unit {
		return 0, misuse("invalid expire time in '%s' command", command)
	}
	return max(base+n*e.unit, 1), nil
}

func setx(s *Session, args [][]byte) error {
	deadline, err := inSeconds.deadline(s, args[2], "setx", false)
	if err != nil {
		return err
	}
	s.tx.SetExpiring(s.kv(args[0]), args[1], deadline)
	s.w.Int(1)
	return nil
}

// set is SETEX and PSETEX.
func (e expiry) set(command string) handler {
	return func(s *Session, args [][]byte) error {
		deadline, err := e.deadline(s, args[1], command, true)
		if err != nil {
			return err
		}
		s.tx.SetExpiring(s.kv(args[0]), args[2], deadline)
		s.w.OK()
		return nil
	}
}

// expireOptions are the conditions of Redis's EXPIRE.
type expireOptions struct{ nx, xx, gt, lt bool }

func parseExpireOptions(args [][]byte) (o expireOptions, err error) {
	for _, arg := range args {
		switch {
		case is(arg, "nx"):
			o.nx = true
		case is(arg, "xx"):
			o.xx = true
		case is(arg, "gt"):
			o.gt = true
		case is(arg, "lt"):
			o.lt = true
		default:
			return o, misuse("Unsupported option %.64s", arg)
		}
	}
	switch {
	case o.nx && (o.xx || o.gt || o.lt):
		err = misuse("NX and XX, GT or LT options at the same time are not compatible")
	case o.gt && o.lt:
		err = misuse("GT and LT options at the same time are not compatible")
	}
	return o, err
}

func (o expireOptions) allow(old, deadline int64) bool {
	if old == 0 {
		return !o.xx && !o.gt
	}
	return !o.nx && (!o.gt || deadline > old) && (!o.lt || deadline < old)
}

func (e expiry) expire(command string) handler {
	return func(s *Session, args [][]byte) error {
		o, err := parseExpireOptions(args[2:])
		if err != nil {
			return err
		}
		deadline, err := e.deadline(s, args[1], command, false)
		if err != nil {
			return err
		}
		key := s.kv(args[0])
		row, ok := s.v.Get(key)
		if !ok && s.w.Dialect == protocol.Redis {
			if t, found := s.container(args[0]); found {
				return fmt.Errorf("only strings can expire here, and this key is a %s", redisType(t))
			}
		}
		if !ok {
			s.tx.ApplyExpiry(key)
		}
		switch ok = ok && o.allow(row.Deadline, deadline); {
		case ok && deadline <= s.v.Now():
			s.tx.Delete(key)
		case ok:
			s.tx.Expire(key, deadline)
		}
		s.w.Bool(ok)
		return nil
	}
}

func persist(s *Session, args [][]byte) error {
	key := s.kv(args[0])
	row, ok := s.v.Get(key)
	if !ok {
		s.tx.ApplyExpiry(key)
	}
	s.w.Bool(row.Deadline != 0 && s.tx.Expire(key, 0))
	return nil
}

func ssdbTTL(s *Session, args [][]byte) error {
	if row, _ := s.v.Get(s.kv(args[0])); row.Deadline != 0 {
		s.w.Int((row.Deadline - s.v.Now()) / 1000)
	} else {
		s.w.Int(-1)
	}
	return nil
}

// ttl is Redis's TTL and PTTL.
func (e expiry) ttl(s *Session, args [][]byte) error {
	row, ok := s.v.Get(s.kv(args[0]))
	if !ok {
		_, ok = s.container(args[0])
	}
	switch {
	case !ok:
		s.w.Int(-2)
	case row.Deadline == 0:
		s.w.Int(-1)
	default:
		s.w.Int((row.Deadline - s.v.Now() + e.unit/2) / e.unit)
	}
	return nil
}
