package command

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// The directions of a scan.
const (
	forward  = false
	backward = true
)

// parts says what a listing gives of each row.
type parts uint8

const (
	names parts = 1 << iota
	values
	pairs = names | values
)

// ssdbRange reads `start end limit`: the names after start, up to and including
// end, in the direction of the scan. An empty bound is open. The empty name,
// which only RESP can store, is in no range, since no page could follow it.
func ssdbRange(args [][]byte, reverse bool) (r engine.Range, count int64, err error) {
	start := args[0]
	end := args[1]
	r = engine.Range{From: engine.Above(nil), Reverse: reverse}
	switch {
	case len(start) == 0:
	case reverse:
		r.Below = start
	default:
		r.From = engine.Above(start)
	}
	switch {
	case len(end) == 0:
	case reverse:
		r.From = end
	default:
		r.Below = engine.Above(end)
	}
	count, err = limit(args[2])
	return r, count, err
}

// scan is SSDB's scans of plain keys and of a hash.
func (sp space) scan(show parts, reverse bool) handler {
	return func(s *Session, args [][]byte) error {
		name, rest := sp.split(args)
		r, count, err := ssdbRange(rest, reverse)
		if err != nil {
			return err
		}
		return sp.list(s, name, r, count, show)
	}
}

func wholeHash(show parts) handler {
	return func(s *Session, args [][]byte) error {
		return fields.list(s, args[0], engine.Range{}, unlimited, show)
	}
}

func (sp space) list(s *Session, name []byte, r engine.Range, count int64, show parts) error {
	return s.w.List(func() error {
		left := count
		visit := func(row binlog.Row) bool {
			if show&names != 0 {
				s.w.Item(row.Key.Field())
			}
			if show&values != 0 {
				s.w.Item(row.Visible())
			}
			left--
			return left > 0 && s.more()
		}
		switch {
		case count == 0:
		case sp == keys:
			s.v.ScanKeys(r, visit)
		default:
			s.v.ScanHash(name, r, visit)
		}
		return nil
	})
}

// listNames is hlist and its kin.
func listNames(t binlog.Type, reverse bool) handler {
	return func(s *Session, args [][]byte) error {
		r, count, err := ssdbRange(args, reverse)
		if err != nil {
			return err
		}
		return s.w.List(func() error {
			if left := count; left > 0 {
				s.v.ScanNames(t, r, func(name []byte, _ int64) bool {
					s.w.Item(name)
					left--
					return left > 0 && s.more()
				})
			}
			return nil
		})
	}
}
