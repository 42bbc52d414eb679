package command

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

func getset(s *Session, args [][]byte) error {
	key := s.kv(args[0])
	s.value(s.v.Value(key))
	if s.w.Dialect == protocol.Redis {
		s.tx.SetExpiring(key, args[1], 0)
	} else {
		s.tx.Set(key, args[1])
	}
	return nil
}

func getdel(s *Session, args [][]byte) error {
	key := s.kv(args[0])
	s.value(s.v.Value(key))
	s.tx.Delete(key)
	return nil
}

func mset(s *Session, args [][]byte) error {
	for ; len(args) > 0; args = args[2:] {
		s.tx.SetExpiring(s.kv(args[0]), args[1], 0)
	}
	s.w.OK()
	return nil
}

// maxSSDBValue is the largest value that SSDB can hold, as its setbit makes it.
const maxSSDBValue = 128<<20 + 1

// mayGrow returns why a value cannot be changed in place to have so many bytes, or
// nil. A value above MaxValue has come from SSDB, and keeps SSDB's limit.
func mayGrow(old []byte, size int64) error {
	switch {
	case len(old) <= MaxValue && size > MaxValue:
		return errLongValue
	case size > max(maxSSDBValue, int64(len(old))):
		return fmt.Errorf("a value from SSDB may grow to at most %d MiB", maxSSDBValue>>20)
	}
	return nil
}

func appendValue(s *Session, args [][]byte) error {
	key := s.kv(args[0])
	old, _ := s.v.Value(key)
	if err := mayGrow(old, int64(len(old)+len(args[1]))); err != nil {
		return err
	}
	s.tx.Set(key, slices.Concat(old, args[1]))
	s.w.Int(int64(len(old) + len(args[1])))
	return nil
}

type setOptions struct {
	nx, xx, get, keepTTL bool
	expiry               expiry // zero without EX, PX, EXAT or PXAT
	time                 []byte
}

func parseSetOptions(args [][]byte) (o setOptions, err error) {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case is(arg, "nx") && !o.xx:
			o.nx = true
		case is(arg, "xx") && !o.nx:
			o.xx = true
		case is(arg, "get"):
			o.get = true
		case is(arg, "keepttl") && o.expiry == expiry{}:
			o.keepTTL = true
		default:
			e := expiryOption(arg)
			i++
			if e == (expiry{}) || i == len(args) || o.keepTTL || o.expiry != e && o.expiry != (expiry{}) {
				return o, errSyntax
			}
			o.expiry = e
			o.time = args[i]
		}
	}
	return o, nil
}

func redisSet(s *Session, args [][]byte) error {
	o, err := parseSetOptions(args[2:])
	var deadline int64
	if err == nil && o.expiry != (expiry{}) {
		deadline, err = o.expiry.deadline(s, o.time, "set", true)
	}
	if err != nil {
		return err
	}
	key := s.kv(args[0])
	var old []byte
	var exists bool
	if o.nx || o.xx || o.get {
		old, exists = s.v.Value(key)
	}
	skip := o.nx && exists || o.xx && !exists
	if o.get || skip {
		s.value(old, o.get && exists)
	} else {
		s.w.OK()
	}
	switch {
	case skip:
	case o.keepTTL:
		s.tx.Set(key, args[1])
	default:
		s.tx.SetExpiring(key, args[1], deadline)
	}
	return nil
}

func (s *Session) bitOffset(arg []byte) (index int64, mask byte, err error) {
	offset, err := s.integer(arg)
	if err != nil || offset < 0 {
		return 0, 0, misuse("bit offset is not an integer or out of range")
	}
	return offset / 8, 0x80 >> (offset % 8), nil
}

func getbit(s *Session, args [][]byte) error {
	i, mask, err := s.bitOffset(args[1])
	value, _ := s.v.Value(s.kv(args[0]))
	s.w.Bool(i < int64(len(value)) && value[i]&mask != 0)
	return err
}

func setbit(s *Session, args [][]byte) error {
	i, mask, err := s.bitOffset(args[1])
	if err != nil {
		return err
	}
	key := s.kv(args[0])
	old, _ := s.v.Value(key)
	if err := mayGrow(old, i+1); err != nil {
		return misuse("bit offset is out of range: %v", err)
	}
	if !is(args[2], "0") && !is(args[2], "1") {
		return misuse("bit is not an integer or out of range")
	}
	size := max(len(old), int(i)+1)
	if !s.tx.MayLog(size) {
		return s.tx.Err()
	}
	value := make([]byte, size)
	copy(value, old)
	s.w.Bool(value[i]&mask != 0)
	value[i] &^= mask
	if is(args[2], "1") {
		value[i] |= mask
	}
	s.tx.Set(key, value)
	return nil
}

// A cut picks bytes from a value of some length by two numbers.
type cut struct {
	window    func(a, b, length int64) window
	otherwise int64 // the second number, if it is not given
}

var (
	bySize  = cut{sized, unlimited}
	byEnd   = cut{sliced, -1}
	asRedis = cut{redisBytes, -1}
)

// sized takes size bytes from start on; a negative size leaves that many at the end.
func sized(start, size, length int64) window {
	w := sliced(start, -1, length)
	if size < 0 {
		size = max(w.count+size, 0)
	}
	return window{w.offset, min(w.count, size)}
}

// redisBytes differs from clamped in that an end before the beginning means the first byte.
func redisBytes(start, end, length int64) window {
	if start < 0 && end < start {
		return window{}
	}
	return clamped(start, max(end, -length), length)
}

func (c cut) take(s *Session, args [][]byte) ([]byte, error) {
	a, b, err := s.twoInts(args, 1, c.otherwise)
	if err != nil {
		return nil, err
	}
	value, _ := s.v.Value(s.kv(args[0]))
	return c.window(a, b, int64(len(value))).of(value), nil
}

func (c cut) get(s *Session, args [][]byte) error {
	part, err := c.take(s, args)
	s.w.Bulk(part)
	return err
}

func (c cut) countBits(s *Session, args [][]byte) error {
	part, err := c.take(s, args)
	s.w.Int(ones(part))
	return err
}

func ones(b []byte) (n int64) {
	for _, c := range b {
		n += int64(bits.OnesCount8(c))
	}
	return n
}

func redisBitcount(s *Session, args [][]byte) error {
	switch {
	case len(args) == 1 || len(args) == 3 || len(args) == 4 && is(args[3], "byte"):
		return asRedis.countBits(s, args)
	case len(args) != 4 || !is(args[3], "bit"):
		return errSyntax
	}
	start, end, err := s.twoInts(args, 1, -1)
	value, _ := s.v.Value(s.kv(args[0]))
	var n int64
	if w := redisBytes(start, end, 8*int64(len(value))); w.count > 0 {
		first := w.offset
		last := w.offset + w.count - 1
		outside := []byte{value[first/8] >> (8 - first%8), value[last/8] << (1 + last%8)}
		n = ones(value[first/8:last/8+1]) - ones(outside)
	}
	s.w.Int(n)
	return err
}
