package syncserver

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// sortedAtOnce deadlines are put in SSDB's order in each pass over all of them.
const sortedAtOnce = 1 << 19

var expirySet = []byte(format.ExpirySet)

// A dumper makes the keys that SSDB would store for a snapshot, in their order.
// Its methods return false once the dump is over.
type dumper struct {
	v            *engine.View
	out          *packetWriter
	start, end   []byte
	count, limit uint64
	key          []byte
	err          error
}

func (s *Server) dump(out *packetWriter, start, end, limit string) error {
	n, err := strconv.ParseInt(cmp.Or(limit, "10"), 10, 64)
	if err != nil {
		return errors.New("dump takes START END LIMIT, and LIMIT is a number")
	}
	incarnation := s.store.State().Incarnation
	return out.client.View(func(v *engine.View) error {
		d := &dumper{v: v, out: out, start: []byte(start), end: []byte(end), limit: uint64(n)}
		out.send([]byte("begin"))
		for _, section := range []struct {
			letter byte
			dump   func(binlog.Type) bool
			of     binlog.Type
		}{
			{'H', d.sizes, binlog.Hash}, {'Q', d.sizes, binlog.Queue}, {'Z', d.sizes, binlog.ZSet},
			{'h', d.rows, binlog.Hash}, {'k', d.rows, binlog.KV}, {'q', d.queues, binlog.Queue},
			{'s', d.rows, binlog.ZSet}, {'z', d.scores, binlog.ZSet},
		} {
			if (start == "" || section.letter >= start[0]) && !section.dump(section.of) {
				break
			}
		}
		if d.err == nil && s.store.State().Incarnation != incarnation {
			return errors.New("the store was reopened or copied anew during the dump, and may lack rows that were sent: run the dump again")
		}
		if d.err == nil && v.Err() == nil {
			out.send([]byte("end"), strconv.AppendUint(nil, d.count, 10))
		}
		return d.err
	})
}

func (d *dumper) emit(key, value []byte) bool {
	d.key = key
	if bytes.Compare(key, d.start) <= 0 {
		return true
	}
	if d.count == d.limit || len(d.end) > 0 && bytes.Compare(key, d.end) > 0 {
		return false
	}
	d.count++
	return d.out.send([]byte("set"), key, value)
}

func (d *dumper) fits(key binlog.Key) bool {
	d.err = checkStorable(key)
	return d.err == nil
}

func checkStorable(key binlog.Key) error {
	if key.Type() == binlog.ZSet && bytes.Equal(key.Name(), expirySet) {
		return errors.New("a sorted set has the name under which SSDB keeps deadlines: rename it")
	}
	return format.CheckStorable(key)
}

// once returns a function that calls fn at its first call with due set.
func once(fn func() bool) func(due bool) bool {
	done := false
	return func(due bool) bool {
		if done || !due {
			return true
		}
		done = true
		return fn()
	}
}

func (d *dumper) sizes(t binlog.Type) bool {
	size := func(name []byte, n int64) bool {
		return n == 0 || d.emit(format.AppendSizeKey(d.key[:0], t, name), format.AppendNumber(nil, uint64(n)))
	}
	more := true
	deadlines := once(func() bool { return t != binlog.ZSet || size(expirySet, d.v.State().Deadlines) })
	d.v.ScanNames(t, engine.Range{}, func(name []byte, n int64) bool {
		more = deadlines(bytes.Compare(name, expirySet) > 0) && size(name, n)
		return more
	})
	return more && deadlines(true)
}

func lastOf(t binlog.Type) binlog.Key { return binlog.Key{byte(t) + 1} }

func (d *dumper) rows(t binlog.Type) bool {
	// ScanRows leaves out its first bound, which for a plain key could be a row.
	after := append(binlog.Key{byte(t) - 1}, 0xff)
	if key, kind, _ := format.ParseKey(d.start); kind == format.Row && key.Type() == t {
		after = key
	}
	expiry := binlog.Prefix(binlog.ZSet, expirySet)
	more := true
	deadlines := once(d.deadlines)
	d.v.ScanRows(after, lastOf(t), false, func(row binlog.Row) bool {
		more = d.fits(row.Key) && deadlines(row.Key.Compare(expiry) > 0) && d.emit(format.AppendKey(d.key[:0], row.Key), row.Visible())
		return more
	})
	return more && deadlines(t == binlog.ZSet)
}

func (d *dumper) deadlines() bool {
	type entry struct {
		key      string
		deadline int64
	}
	order := func(a, b entry) int { return cmp.Or(len(a.key)-len(b.key), cmp.Compare(a.key, b.key)) }
	const entryBytes = 48 // with the room by which the list grows
	defer d.out.client.Reserve(bufferSize)
	for after := (entry{}); ; {
		var next []entry
		held := 0
		reserved := 0
		cut := func() {
			slices.SortFunc(next, order)
			next = next[:min(len(next), sortedAtOnce)]
			clear(next[len(next):cap(next)])
			held = 0
			for _, e := range next {
				held += entryBytes + len(e.key)
			}
		}
		d.v.ScanDeadlines(func(key []byte, deadline int64) bool {
			if e := (entry{string(key), deadline}); order(e, after) > 0 {
				held += entryBytes + len(key)
				if next = append(next, e); len(next) == 2*sortedAtOnce {
					cut()
				}
			}
			if held > reserved {
				reserved = held + bufferSize
				if !d.out.client.Reserve(bufferSize + reserved) {
					d.err = errNoMemory
				}
			}
			return d.err == nil
		})
		if d.err != nil {
			return false
		}
		cut()
		for _, after = range next {
			key := []byte(after.key)
			if !d.fits(binlog.KVKey(key)) || !d.emit(format.AppendMemberKey(d.key[:0], expirySet, key), strconv.AppendInt(nil, after.deadline, 10)) {
				return false
			}
		}
		if len(next) < sortedAtOnce {
			return true
		}
	}
}

// eachContainer visits the names of a type in the order of their rows.
func (d *dumper) eachContainer(t binlog.Type, visit func(first binlog.Key) bool) bool {
	for after := (binlog.Key{byte(t)}); ; {
		var first binlog.Key
		d.v.ScanRows(after, lastOf(t), false, func(row binlog.Row) bool {
			first = bytes.Clone(row.Key)
			return false
		})
		if first == nil {
			return true
		}
		if !d.fits(first) || !visit(first) {
			return false
		}
		after = append(binlog.Prefix(t, first.Name()), 0xff, 0xff, 0xff)
	}
}

// queues numbers each queue afresh, as SSDB needs numbers without gaps.
func (d *dumper) queues(t binlog.Type) bool {
	return d.eachContainer(t, func(first binlog.Key) bool {
		name := first.Name()
		index := uint64(format.FirstIndex)
		item := func(index uint64, value []byte) bool {
			return d.emit(format.AppendItemKey(d.key[:0], name, index), value)
		}
		more := item(format.FrontPointer, format.AppendNumber(nil, index)) &&
			item(format.BackPointer, format.AppendNumber(nil, index+uint64(d.v.Size(t, name))-1))
		d.v.ScanQueue(name, 0, false, func(row binlog.Row) bool {
			more = more && item(index, row.Visible())
			index++
			return more
		})
		return more
	})
}

func (d *dumper) scores(t binlog.Type) bool {
	more := true
	index := func(name []byte) func([]byte, int64) bool {
		return func(member []byte, score int64) bool {
			more = d.emit(format.AppendScoreKey(d.key[:0], name, member, score), nil)
			return more
		}
	}
	deadlines := once(func() bool {
		d.v.ScanDeadlines(index(expirySet))
		return more
	})
	return d.eachContainer(t, func(first binlog.Key) bool {
		if deadlines(first.Compare(binlog.Prefix(t, expirySet)) > 0) {
			d.v.ScanScores(first.Name(), engine.Range{}, index(first.Name()))
		}
		return more
	}) && deadlines(true)
}
