package syncserver

import (
	"bytes"
	"cmp"
	"errors"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// dumper answers `dump START END LIMIT` from one snapshot. It sends the keys and
// values that SSDB would have in its LevelDB for the same data, in key order.
//
// ssdb-dump writes them straight into a new LevelDB. So they must include what SSDB
// derives from its rows: sizes, the pointers to each queue's ends, the score index,
// and the sorted set of deadlines.
//
// The methods that return a bool return false once the dump is over, whether it has
// reached END or LIMIT or has failed.
type dumper struct {
	view *engine.View
	out  *packetWriter
	// The dump has the keys above start, up to and including end. An empty end is open.
	start, end []byte
	// limit is the most keys to send, and sent counts them.
	limit, sent uint64
	// keyBuffer is reused for every key.
	keyBuffer []byte
	// err is the reason for a failure, unless it was the connection or the view that failed.
	err error
}

// defaultDumpLimit is the LIMIT of a request that has none.
const defaultDumpLimit = "10"

// serveDump sends a "begin" packet, a "set" packet for each key, and an "end" packet.
// The client can tell an incomplete dump by its missing "end".
func (s *Server) serveDump(out *packetWriter, start, end, limitArg string) error {
	limit, err := strconv.ParseInt(cmp.Or(limitArg, defaultDumpLimit), 10, 64)
	if err != nil {
		return errors.New("dump takes START END LIMIT, and LIMIT is a number")
	}

	incarnation := s.store.State().Incarnation
	return out.client.View(func(v *engine.View) error {
		// A negative limit converts to a huge one, and so means no limit.
		d := &dumper{view: v, out: out, start: []byte(start), end: []byte(end), limit: uint64(limit)}
		out.send([]byte("begin"))
		d.emitAll()
		if d.err != nil {
			return d.err
		}
		if s.store.State().Incarnation != incarnation {
			return errors.New("the store was reopened or copied again during the dump, " +
				"and may lack rows that were sent: run the dump again")
		}
		if v.Err() == nil {
			out.send([]byte("end"), strconv.AppendUint(nil, d.sent, 10))
		}
		return nil
	})
}

// emitAll emits each section of SSDB's key space, in the order of their first bytes.
func (d *dumper) emitAll() {
	sections := []struct {
		firstByte byte
		rowType   binlog.Type
		emit      func(binlog.Type) bool
	}{
		{firstByte: 'H', rowType: binlog.Hash, emit: d.emitSizes},
		{firstByte: 'Q', rowType: binlog.Queue, emit: d.emitSizes},
		{firstByte: 'Z', rowType: binlog.ZSet, emit: d.emitSizes},
		{firstByte: 'h', rowType: binlog.Hash, emit: d.emitRows},
		{firstByte: 'k', rowType: binlog.KV, emit: d.emitRows},
		{firstByte: 'q', rowType: binlog.Queue, emit: d.emitQueues},
		{firstByte: 's', rowType: binlog.ZSet, emit: d.emitRows},
		{firstByte: 'z', rowType: binlog.ZSet, emit: d.emitScoreIndex},
	}
	for _, section := range sections {
		if len(d.start) > 0 && section.firstByte < d.start[0] {
			continue
		}
		if !section.emit(section.rowType) {
			return
		}
	}
}

// emit sends one of SSDB's keys, if it lies in the requested range. The key must have
// been appended to d.keyBuffer[:0], and becomes the buffer for the next one.
func (d *dumper) emit(key, value []byte) bool {
	d.keyBuffer = key
	if bytes.Compare(key, d.start) <= 0 {
		return true
	}
	pastEnd := len(d.end) > 0 && bytes.Compare(key, d.end) > 0
	if pastEnd || d.sent == d.limit {
		return false
	}
	d.sent++
	return d.out.send([]byte("set"), key, value)
}

// requireStorable fails the dump at a row that SSDB cannot hold.
func (d *dumper) requireStorable(key binlog.Key) bool {
	d.err = checkStorable(key)
	return d.err == nil
}

// emitSizes emits the size of each container of a type.
func (d *dumper) emitSizes(t binlog.Type) bool {
	emitSize := func(name []byte, size int64) bool {
		if size == 0 {
			return true
		}
		return d.emit(format.AppendSizeKey(d.keyBuffer[:0], t, name), format.AppendNumber(nil, uint64(size)))
	}
	expiry := expirySetEmitter{
		pending: t == binlog.ZSet,
		emit:    func() bool { return emitSize(expirySet, d.view.State().Deadlines) },
	}

	more := true
	d.view.ScanNames(t, engine.Range{}, func(name []byte, size int64) bool {
		more = expiry.emitIf(bytes.Compare(name, expirySet) > 0) && emitSize(name, size)
		return more
	})
	return more && expiry.finish()
}

// emitRows emits the plain keys, the fields of hashes, or the members of sorted sets.
func (d *dumper) emitRows(t binlog.Type) bool {
	after := beforeRowsOf(t)
	if startKey, kind, _ := format.ParseKey(d.start); kind == format.Row && startKey.Type() == t {
		after = startKey
	}
	expiryPrefix := binlog.Prefix(binlog.ZSet, expirySet)
	expiry := expirySetEmitter{pending: t == binlog.ZSet, emit: d.emitDeadlines}

	more := true
	d.view.ScanRows(after, afterRowsOf(t), false, func(row binlog.Row) bool {
		more = d.requireStorable(row.Key) &&
			expiry.emitIf(row.Key.Compare(expiryPrefix) > 0) &&
			d.emit(format.AppendKey(d.keyBuffer[:0], row.Key), row.Visible())
		return more
	})
	return more && expiry.finish()
}

// emitQueues emits the two pointers and the items of each queue. It numbers the items
// from FirstIndex, because SSDB needs numbers without gaps and the store's indexes
// may have some.
func (d *dumper) emitQueues(t binlog.Type) bool {
	return d.forEachContainer(t, func(firstRow binlog.Key) bool {
		name := firstRow.Name()
		emitAt := func(index uint64, value []byte) bool {
			return d.emit(format.AppendItemKey(d.keyBuffer[:0], name, index), value)
		}

		front := uint64(format.FirstIndex)
		back := front + uint64(d.view.Size(t, name)) - 1
		more := emitAt(format.FrontPointer, format.AppendNumber(nil, front)) &&
			emitAt(format.BackPointer, format.AppendNumber(nil, back))

		index := front
		d.view.ScanQueue(name, 0, false, func(row binlog.Row) bool {
			more = more && emitAt(index, row.Visible())
			index++
			return more
		})
		return more
	})
}

// emitScoreIndex emits SSDB's index of each sorted set's members by their score.
func (d *dumper) emitScoreIndex(t binlog.Type) bool {
	more := true
	visitorFor := func(name []byte) func(member []byte, score int64) bool {
		return func(member []byte, score int64) bool {
			more = d.emit(format.AppendScoreKey(d.keyBuffer[:0], name, member, score), nil)
			return more
		}
	}
	expiryPrefix := binlog.Prefix(t, expirySet)
	expiry := expirySetEmitter{pending: true, emit: func() bool {
		d.view.ScanDeadlines(visitorFor(expirySet))
		return more
	}}

	finished := d.forEachContainer(t, func(firstRow binlog.Key) bool {
		if expiry.emitIf(firstRow.Compare(expiryPrefix) > 0) {
			d.view.ScanScores(firstRow.Name(), engine.Range{}, visitorFor(firstRow.Name()))
		}
		return more
	})
	return finished && expiry.finish()
}

// forEachContainer calls visit with the key of the first row of each container of a
// type. It goes in the order of the rows, where shorter names come first. ScanNames
// would not do, because it sorts names bytewise.
func (d *dumper) forEachContainer(t binlog.Type, visit func(firstRow binlog.Key) bool) bool {
	after := binlog.Key{byte(t)}
	for {
		var firstRow binlog.Key
		d.view.ScanRows(after, afterRowsOf(t), false, func(row binlog.Row) bool {
			firstRow = bytes.Clone(row.Key)
			return false
		})
		if firstRow == nil {
			return true
		}
		if !d.requireStorable(firstRow) || !visit(firstRow) {
			return false
		}
		// This key sorts after every row of the container that SSDB could hold.
		after = append(binlog.Prefix(t, firstRow.Name()), 0xff, 0xff, 0xff)
	}
}

// beforeRowsOf returns a key that sorts before every row of a type. The type's tag
// alone would not do: ScanRows leaves out its lower bound, and that is the row of the
// empty plain key.
func beforeRowsOf(t binlog.Type) binlog.Key { return binlog.Key{byte(t) - 1, 0xff} }

// afterRowsOf returns a key that sorts after every row of a type.
func afterRowsOf(t binlog.Type) binlog.Key { return binlog.Key{byte(t) + 1} }
