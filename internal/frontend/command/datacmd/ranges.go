package datacmd

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file has what the commands that list a range of rows share.

// The directions of a scan, as values of engine.Range.Reverse.
const (
	forward  = false
	backward = true
)

// columns says which parts of each row a listing shows.
type columns uint8

const (
	// namesOnly shows the key, field or member.
	namesOnly columns = 1 << iota
	// valuesOnly shows the value or score.
	valuesOnly
	namesAndValues = namesOnly | valuesOnly
)

func (show columns) hasNames() bool { return show&namesOnly != 0 }

func (show columns) hasValues() bool { return show&valuesOnly != 0 }

// parseSSDBRange parses the arguments "start end limit". They mean the names after
// start, up to and including end, in the direction of the scan. An empty bound is
// open.
//
// The empty name, which only Redis's commands can store, is in no range. A client
// passes the last name of a page as the next start, and an empty start would begin
// the scan again.
func parseSSDBRange(args [][]byte, reverse bool) (r engine.Range, limit int64, err error) {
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

	limit, err = parseLimit(args[2])
	return r, limit, err
}

// A rowScan visits the rows in r. name is their container, and is nil for plain keys.
type rowScan func(view *engine.View, name []byte, r engine.Range, visit func(binlog.Row) bool)

// listRange returns the handler of one of SSDB's scans, such as "scan" or "hkeys".
func (t *keyedType) listRange(scan rowScan, show columns, reverse bool) handler {
	return func(c *Context, args [][]byte) error {
		name, rest := t.splitName(args)
		r, limit, err := parseSSDBRange(rest, reverse)
		if err != nil {
			return err
		}
		return c.listRows(scan, name, r, limit, show)
	}
}

// listRows answers with the first limit rows that scan finds in r.
func (c *Context) listRows(scan rowScan, name []byte, r engine.Range, limit int64, show columns) error {
	kind := reply.Values
	if show == namesAndValues {
		kind = reply.Map
	}

	return c.Reply.List(kind, func() error {
		if limit == 0 {
			return nil
		}
		left := limit
		scan(c.View, name, r, func(row binlog.Row) bool {
			if show.hasNames() {
				c.Reply.Item(row.Key.Field())
			}
			if show.hasValues() {
				c.Reply.Item(row.Visible())
			}
			left--
			return left > 0 && c.canContinue()
		})
		return nil
	})
}

// IsSSDBScan reports whether a request for a name that both families have is one
// of SSDB's scans. Programs written for SSDB send those over RESP with SSDB's
// arguments. Redis would reject every request for which this is true, so giving it
// SSDB's meaning breaks no Redis client.
//
// The number of arguments must fit SSDB's syntax for the name.
func IsSSDBScan(name string, args [][]byte) bool {
	switch name {
	case "keys", "hkeys", "hvals":
		// Redis's commands of these names take fewer arguments.
	case "scan":
		if looksLikeRedisScan(args) {
			return false
		}
	case "hscan", "zscan":
		if looksLikeRedisScan(args[1:]) {
			return false
		}
	default:
		return false
	}

	_, err := parseLimit(args[len(args)-1])
	return err == nil
}

// looksLikeRedisScan reports whether args begin with a cursor and a word that could
// be an option, as in "0 COUNT 10".
func looksLikeRedisScan(args [][]byte) bool {
	_, firstIsNumber := parseCursor(args[0])
	_, secondIsNumber := parseCursor(args[1])
	return firstIsNumber && !secondIsNumber && len(args[1]) > 0
}
