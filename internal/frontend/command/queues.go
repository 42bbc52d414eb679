package command

import (
	"bytes"
	"errors"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// An end is one end of a queue or of a sorted set.
type end bool

const (
	front end = false
	back  end = true
)

func popOp(back bool) binlog.Op {
	if back {
		return binlog.OpQPopBack
	}
	return binlog.OpQPopFront
}

func (e end) push(s *Session, args [][]byte) error {
	var size int64
	for _, item := range args[1:] {
		size = s.tx.Push(args[0], item, e == front)
	}
	s.w.Int(size)
	return nil
}

// item visits the item at index, which if negative counts from the back, and
// reports whether there is one.
func (s *Session) item(name []byte, index int64, visit func(binlog.Row)) (found bool) {
	reverse := index < 0
	if reverse {
		index = ^index
	}
	s.v.ScanQueue(name, index, reverse, func(row binlog.Row) bool {
		visit(row)
		found = true
		return false
	})
	return found
}

func (e end) index() int64 {
	if e == back {
		return -1
	}
	return 0
}

// showItem answers with the item at index, and returns its Key or nil.
func (s *Session) showItem(name []byte, index int64) (key binlog.Key) {
	if !s.item(name, index, func(row binlog.Row) {
		s.w.Bulk(row.Value)
		key = bytes.Clone(row.Key)
	}) {
		s.w.Null()
	}
	return key
}

func (e end) peek(s *Session, args [][]byte) error {
	s.showItem(args[0], e.index())
	return nil
}

func qget(s *Session, args [][]byte) error {
	index, err := s.integer(args[1])
	if err == nil {
		s.showItem(args[0], index)
	}
	return err
}

func qset(s *Session, args [][]byte) error {
	index, err := s.integer(args[1])
	if err != nil {
		return err
	}
	var key binlog.Key
	if !s.item(args[0], index, func(row binlog.Row) { key = bytes.Clone(row.Key) }) {
		return errIndex
	}
	s.tx.Set(key, args[2])
	s.w.OK()
	return nil
}

func lset(s *Session, args [][]byte) error {
	if s.v.Size(binlog.Queue, args[0]) == 0 {
		return errors.New("no such key")
	}
	return qset(s, args)
}

func (e end) popOne(s *Session, name []byte) error {
	if key := s.showItem(name, e.index()); key != nil {
		s.tx.Remove(popOp(bool(e)), key)
	}
	return nil
}

func (e end) popList(s *Session, name []byte, count int64) error {
	if count = min(count, s.v.Size(binlog.Queue, name)); count > MaxArgs {
		return errPopMany
	}
	return s.w.List(func() error {
		var rows engine.RemovalList
		if count > 0 {
			s.v.ScanQueue(name, 0, bool(e), func(row binlog.Row) bool {
				s.w.Item(row.Value)
				rows.Add(row)
				return rows.Len() < count && s.more()
			})
		}
		if s.more() {
			s.removeAll(popOp(bool(e)), &rows)
		}
		return nil
	})
}

func (e end) qpop(s *Session, args [][]byte) error {
	count, err := optionalLimit(args, 1)
	switch {
	case err != nil:
		return err
	case count == 1:
		return e.popOne(s, args[0])
	}
	return e.popList(s, args[0], count)
}

func (e end) redisPop(s *Session, args [][]byte) error {
	if len(args) == 1 {
		return e.popOne(s, args[0])
	}
	count, err := s.integer(args[1])
	switch {
	case err != nil || count < 0:
		return errPositive
	case s.v.Size(binlog.Queue, args[0]) == 0:
		s.w.NullArray()
		return nil
	}
	return e.popList(s, args[0], count)
}

func (e end) qtrim(s *Session, args [][]byte) (err error) {
	if w := &s.sweep; !w.begun {
		if w.left, err = optionalLimit(args, 1); err != nil {
			return err
		}
		w.begun = true
	}
	return s.finish(s.trim(args[0], bool(e)))
}

// popBytes is the least that a pop logs, apart from the name of its queue.
const popBytes = 24

// ltrim takes no steps: between two of them, another client's push, pop or trim
// would make its indexes mean other items.
func ltrim(s *Session, args [][]byte) error {
	start, stop, err := s.twoInts(args, 1, 0)
	if err != nil {
		return err
	}
	size := s.v.Size(binlog.Queue, args[0])
	keep := clamped(start, stop, size)
	if size-keep.count > MaxArgs {
		return errTrimMany
	}
	if !s.tx.MayLog(int(size-keep.count) * (popBytes + len(args[0]))) {
		return s.tx.Err()
	}
	// Both scans come first, since a scan after many writes has to sort those.
	before := front.pick(s, args[0], keep.offset, size)
	after := back.pick(s, args[0], size-keep.offset-keep.count, size)
	s.tx.RemoveAll(binlog.OpQPopFront, before)
	s.tx.RemoveAll(binlog.OpQPopBack, after)
	s.w.OK()
	return nil
}

// pick returns the count items at this end of a queue of this size.
func (e end) pick(s *Session, name []byte, count, size int64) *engine.RemovalList {
	rows := new(engine.RemovalList)
	offset := int64(0)
	reverse := bool(e)
	if e == back && count > size/2 {
		// LevelDB scans forwards about three times as fast as backwards.
		offset = size - count
		reverse = false
		rows.Reverse()
	}
	if count > 0 {
		s.v.ScanQueue(name, offset, reverse, func(row binlog.Row) bool {
			rows.Add(row)
			return rows.Len() < count
		})
	}
	return rows
}

// slice lists the items that two indexes pick.
func slice(pick func(start, stop, size int64) window) handler {
	return func(s *Session, args [][]byte) error {
		start, stop, err := s.twoInts(args, 1, 0)
		if err != nil {
			return err
		}
		return s.listItems(args[0], pick(start, stop, s.v.Size(binlog.Queue, args[0])))
	}
}

// qrange turns an offset and a limit into qslice's last index, as SSDB does,
// even where that index changes sign and so counts from the other end.
func qrange(s *Session, args [][]byte) error {
	offset, err := s.integer(args[1])
	if err != nil {
		return err
	}
	count, err := limit(args[2])
	if err != nil {
		return err
	}
	stop := int64(-1)
	if count < unlimited-max(offset, 0) {
		stop = offset + count - 1
	}
	return s.listItems(args[0], sliced(offset, stop, s.v.Size(binlog.Queue, args[0])))
}

func (s *Session) listItems(name []byte, w window) error {
	return s.w.List(func() error {
		if left := w.count; left > 0 {
			s.v.ScanQueue(name, w.offset, false, func(row binlog.Row) bool {
				s.w.Item(row.Value)
				left--
				return left > 0 && s.more()
			})
		}
		return nil
	})
}
