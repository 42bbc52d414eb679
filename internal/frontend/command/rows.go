package command

import (
	"errors"
	"math"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A space is a type whose rows are found by name. The handlers that keys, hashes
// and sorted sets share are its methods.
type space binlog.Type

const (
	keys    = space(binlog.KV)
	fields  = space(binlog.Hash)
	members = space(binlog.ZSet)
)

// kv returns the Key of a plain key, which is valid until the next call.
func (s *Session) kv(key []byte) binlog.Key {
	s.scratch = append(append(s.scratch[:0], byte(binlog.KV)), key...)
	return s.scratch
}

// split parts the name of the container, if there is one, from the other arguments.
func (sp space) split(args [][]byte) (name []byte, rest [][]byte) {
	if sp == keys {
		return nil, args
	}
	return args[0], args[1:]
}

func (sp space) key(s *Session, name, field []byte) binlog.Key {
	switch sp {
	case fields:
		return binlog.HashKey(name, field)
	case members:
		return binlog.ZSetKey(name, field)
	}
	return s.kv(field)
}

// row returns the Key that args begin with, and the arguments after it.
func (sp space) row(s *Session, args [][]byte) (binlog.Key, [][]byte) {
	name, rest := sp.split(args)
	return sp.key(s, name, rest[0]), rest[1:]
}

// value answers with a value that may be absent.
func (s *Session) value(value []byte, ok bool) {
	if ok {
		s.w.Bulk(value)
	} else {
		s.w.Null()
	}
}

func (sp space) get(s *Session, args [][]byte) error {
	key, _ := sp.row(s, args)
	s.value(s.v.Value(key))
	return nil
}

func (sp space) exists(s *Session, args [][]byte) error {
	key, _ := sp.row(s, args)
	_, ok := s.v.Get(key)
	s.w.Bool(ok)
	return nil
}

func (sp space) length(s *Session, args [][]byte) error {
	key, _ := sp.row(s, args)
	value, _ := s.v.Value(key)
	s.w.Int(int64(len(value)))
	return nil
}

// getPairs lists the rows that exist, each after its name.
func (sp space) getPairs(s *Session, args [][]byte) error {
	name, wanted := sp.split(args)
	return s.w.List(func() error {
		for i := 0; i < len(wanted) && s.more(); i++ {
			if value, ok := s.v.Value(sp.key(s, name, wanted[i])); ok {
				s.w.Item(wanted[i])
				s.w.Item(value)
			}
		}
		return nil
	})
}

// getEach is Redis's way: a value or a null for each name.
func (sp space) getEach(s *Session, args [][]byte) error {
	name, wanted := sp.split(args)
	s.w.Array(len(wanted))
	for i := 0; i < len(wanted) && s.more(); i++ {
		s.value(s.v.Value(sp.key(s, name, wanted[i])))
	}
	return nil
}

func (sp space) existsEach(s *Session, args [][]byte) error {
	name, wanted := sp.split(args)
	return s.w.List(func() error {
		for _, field := range wanted {
			if !s.more() {
				break
			}
			var n int64
			if _, ok := s.v.Get(sp.key(s, name, field)); ok {
				n = 1
			}
			s.w.Item(field)
			s.w.ItemInt(n)
		}
		return nil
	})
}

// setPairs answers with the number of new fields or members, or of all keys.
func (sp space) setPairs(s *Session, args [][]byte) error {
	name, pairs := sp.split(args)
	var n int64
	for ; len(pairs) > 0; pairs = pairs[2:] {
		value := pairs[1]
		if sp == members {
			score, err := s.score(value)
			if err != nil {
				return err
			}
			value = strconv.AppendInt(nil, score, 10)
		}
		if s.tx.Set(sp.key(s, name, pairs[0]), value) || sp == keys {
			n++
		}
	}
	s.w.Int(n)
	return nil
}

func (sp space) setIfAbsent(s *Session, args [][]byte) error {
	key, rest := sp.row(s, args)
	_, exists := s.v.Get(key)
	if !exists {
		s.tx.Set(key, rest[0])
	}
	s.w.Bool(!exists)
	return nil
}

// delete answers with the number of fields or members removed, or of all keys.
func (sp space) delete(s *Session, args [][]byte) error {
	name, doomed := sp.split(args)
	var n int64
	for _, field := range doomed {
		if s.tx.Delete(sp.key(s, name, field)) || sp == keys {
			n++
		}
	}
	s.w.Int(n)
	return nil
}

func (sp space) incr(s *Session, args [][]byte) error { return sp.add(s, args, 1) }

func (sp space) decr(s *Session, args [][]byte) error { return sp.add(s, args, -1) }

func (sp space) add(s *Session, args [][]byte, sign int64) error {
	key, rest := sp.row(s, args)
	by, err := s.optionalInt(rest, 0, 1)
	if err != nil {
		return err
	}
	if sign < 0 && by == math.MinInt64 {
		return errors.New("decrement would overflow")
	}
	if s.w.Dialect == protocol.Redis {
		// The engine counts as SSDB does, for which "", "+1" and "01" are numbers.
		if value, ok := s.v.Value(key); ok {
			if _, ok := canonicalInt(value); !ok && sp == fields {
				return errors.New("hash value is not an integer")
			} else if !ok {
				return engine.ErrNotInteger
			}
		}
	}
	sum, err := s.tx.Incr(key, sign*by)
	s.w.Int(sum)
	return err
}

func size(t binlog.Type) handler {
	return func(s *Session, args [][]byte) error {
		s.w.Int(s.v.Size(t, args[0]))
		return nil
	}
}

func sizeEach(t binlog.Type) handler {
	return func(s *Session, names [][]byte) error {
		return s.w.List(func() error {
			for i := 0; i < len(names) && s.more(); i++ {
				s.w.Item(names[i])
				s.w.ItemInt(s.v.Size(t, names[i]))
			}
			return nil
		})
	}
}

// quietly answers OK in place of what h says.
func quietly(h handler) handler {
	return func(s *Session, args [][]byte) error {
		mark := s.w.Savepoint()
		err := h(s, args)
		s.w.Rollback(mark)
		s.w.OK()
		return err
	}
}
