package command

import (
	"bytes"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	// stepRows bounds the rows that a bulk delete takes before other writes get
	// a turn. A row counts once more for every rowBytes in it.
	stepRows = 1024
	rowBytes = 4 << 10
)

// A sweep is the progress of a bulk delete, kept from one step to the next.
type sweep struct {
	room    int64 // rows that this step may still take
	begun   bool
	removed int64
	left    int64        // rows still to take, where a number was asked for
	size    int64        // of the container when the last step ended
	rest    engine.Range // what is still to be visited
	arg     int          // DEL: the name that it has reached
	found   bool         // DEL: that name held something
}

// take spends room on a row of this size, and reports whether room is left.
func (w *sweep) take(size int) bool {
	w.room -= 1 + int64(size/rowBytes)
	return w.room > 0
}

func (s *Session) remove(op binlog.Op, keys []binlog.Key) {
	for _, key := range keys {
		s.tx.Remove(op, key)
	}
	s.sweep.removed += int64(len(keys))
	s.sweep.left -= int64(len(keys))
}

func (s *Session) removeAll(op binlog.Op, rows *engine.RemovalList) {
	s.tx.RemoveAll(op, rows)
	s.sweep.removed += rows.Len()
	s.sweep.left -= rows.Len()
}

// finish answers with the number of rows removed, or asks for another step.
func (s *Session) finish(done bool) error {
	if !done {
		return errUnfinished
	}
	s.w.Int(s.sweep.removed)
	return nil
}

// empty takes a step towards emptying a container, and reports whether it is empty.
func (s *Session) empty(t binlog.Type, name []byte) bool {
	w := &s.sweep
	size := s.v.Size(t, name)
	if size == 0 {
		return true
	}
	if w.size > 0 {
		w.room += max(size-w.size, 0) // so that writers cannot keep it going for ever
	}
	w.left = size
	w.rest = engine.Range{}
	switch t {
	case binlog.Queue:
		s.trim(name, false)
	case binlog.ZSet:
		s.removeMembers(name)
	default:
		var rows engine.RemovalList
		s.v.ScanHash(name, engine.Range{}, func(row binlog.Row) bool {
			rows.Add(row)
			return w.take(len(row.Key)+len(row.Value)) && rows.Len() < size
		})
		s.removeAll(binlog.OpHDel, &rows)
	}
	w.size = w.left
	return w.left == 0
}

// trim takes a step towards popping sweep.left items, and reports whether it is done.
func (s *Session) trim(name []byte, back bool) bool {
	w := &s.sweep
	if w.left = min(w.left, s.v.Size(binlog.Queue, name)); w.left == 0 {
		return true
	}
	var rows engine.RemovalList
	s.v.ScanQueue(name, 0, back, func(row binlog.Row) bool {
		rows.Add(row)
		return w.take(len(row.Key)+len(row.Value)) && rows.Len() < w.left
	})
	s.removeAll(popOp(back), &rows)
	return w.left == 0
}

// removeMembers takes a step towards removing the first sweep.left members in
// sweep.rest, and reports whether it is done.
func (s *Session) removeMembers(name []byte) bool {
	w := &s.sweep
	if w.left == 0 {
		return true
	}
	var keys []binlog.Key
	done := true
	s.v.ScanScores(name, w.rest, func(member []byte, score int64) bool {
		keys = append(keys, binlog.ZSetKey(name, member))
		more := int64(len(keys)) < w.left
		if !w.take(len(name)+len(member)) && more {
			w.rest.From = engine.Above(engine.ScoreBound(score, member))
			done = false
		}
		return more && done
	})
	s.remove(binlog.OpZDel, keys)
	return done
}

func clearAll(t binlog.Type) handler {
	return func(s *Session, args [][]byte) error { return s.finish(s.empty(t, args[0])) }
}

// redisDel deletes names from all four namespaces.
func redisDel(s *Session, names [][]byte) error {
	for w := &s.sweep; w.arg < len(names); w.arg++ {
		if w.room <= 0 {
			return errUnfinished
		}
		name := names[w.arg]
		deleted := w.removed
		row, _ := s.v.Stored(s.kv(name))
		w.take(len(row.Value))
		w.found = s.tx.Delete(row.Key) || w.found
		for _, t := range containers {
			done := s.empty(t, name)
			w.found = w.found || w.removed > deleted
			w.removed = deleted
			if !done {
				return errUnfinished
			}
		}
		if w.found {
			w.removed++
			w.found = false
		}
	}
	return s.finish(true)
}

func flushdb(s *Session, args [][]byte) error {
	if len(args) > 1 || len(args) == 1 && !is(args[0], "sync") && !is(args[0], "async") {
		return errSyntax
	}
	w := &s.sweep
	var keys []binlog.Key
	s.v.ScanRows(w.rest.From, binlog.EndKey(), false, func(row binlog.Row) bool {
		keys = append(keys, bytes.Clone(row.Key))
		return w.take(len(row.Key) + len(row.Value))
	})
	for _, key := range keys {
		s.tx.Delete(key)
		w.rest.From = key
	}
	if w.room <= 0 {
		return errUnfinished
	}
	s.w.OK()
	return nil
}
