package importer

import (
	"bytes"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/ldbread"
)

// rowReader reads the input's keys in order, and turns them into rows.
type rowReader struct {
	input  *ldbread.DB
	format Format
	// certainlySSDB says that the input has keys that only SSDB writes. A key that
	// cannot be parsed is then a warning. Otherwise it is an error, because the user
	// has probably named the wrong format.
	certainlySSDB bool

	// ranges are the ranges still to be read. keys iterates over the first of them, or
	// is nil if that range has not been opened.
	ranges []keyRange
	keys   *ldbread.Iterator
	// cursor is the lowest key that has not been read.
	cursor []byte

	deadlines deadlineReader
	queue     queueEnds
	warnings  warnings
}

// keyRange is the keys from start up to, but without, limit. A nil bound is open.
type keyRange struct{ start, limit []byte }

// The first bytes of some of SSDB's keys.
const (
	binlogPrefix     = 0x01
	hashPrefix       = 'h'
	plainKeyPrefix   = 'k'
	zsetPrefix       = 's'
	scoreIndexPrefix = 'z'
)

// ssdbRanges are all of an SSDB's keys except its binlog and its score index, which
// can be far larger than its rows. They include ranges in which SSDB stores nothing, so
// that a LevelDB that is not an SSDB gets noticed.
var ssdbRanges = []keyRange{
	{start: nil, limit: []byte{binlogPrefix}},
	{start: []byte{binlogPrefix + 1}, limit: []byte{scoreIndexPrefix}},
	{start: []byte{scoreIndexPrefix + 1}, limit: nil},
}

// newRowReader returns a reader that goes on from p. The caller must close it.
func newRowReader(input *ldbread.DB, p progress) *rowReader {
	r := &rowReader{
		input:     input,
		format:    p.Format,
		cursor:    p.Cursor,
		deadlines: newDeadlineReader(input),
		queue:     p.Queue,
		warnings:  p.Warnings,
	}
	if p.Format == LevelDB {
		r.ranges = []keyRange{{start: nil, limit: nil}}
	} else {
		r.ranges = ssdbRanges
		r.certainlySSDB = looksLikeSSDB(input)
	}
	return r
}

func (r *rowReader) close() {
	if r.keys != nil {
		r.keys.Close()
	}
	r.deadlines.close()
}

// fractionDone estimates the part of the rows that has been read, from 0 to 1, by
// their size on disk.
func (r *rowReader) fractionDone() float64 {
	rows := keyRange{start: []byte{hashPrefix}, limit: []byte{zsetPrefix + 1}}
	if r.format == LevelDB {
		// Size needs a limit, and hardly any key sorts after this one.
		rows = keyRange{start: nil, limit: bytes.Repeat([]byte{0xff}, 64)}
	}
	read := r.input.Size(rows.start, r.cursor)
	total := max(r.input.Size(rows.start, rows.limit), 1)
	return min(float64(read)/float64(total), 1)
}

// readStep returns the rows of the next step, and whether they are the last.
func (r *rowReader) readStep() (rows []binlog.Row, last bool, err error) {
	size := 0
	for keysRead := 0; keysRead < stepRows && size < stepBytes; keysRead++ {
		if ok, err := r.nextKey(); !ok {
			return rows, true, err
		}
		// The lowest key after any key is that key followed by a zero byte.
		r.cursor = append(r.cursor[:0], r.keys.Key...)
		r.cursor = append(r.cursor, 0)

		row, err := r.toRow(r.keys.Key, r.keys.Value)
		if err != nil {
			return nil, false, err
		}
		if row.Key == nil {
			continue
		}
		if len(row.Value) > spec.MaxValue {
			r.warnings.add("%.100v has a value above %d MiB, so a client can read it but cannot send it whole",
				row.Key, spec.MaxValue>>20)
		}
		row.Value = bytes.Clone(row.Value)
		rows = append(rows, row)
		size += len(row.Key) + len(row.Value)
	}
	return rows, false, nil
}

// nextKey moves r.keys to the next key to read. It returns false after the last one.
func (r *rowReader) nextKey() (bool, error) {
	for ; len(r.ranges) > 0; r.ranges = r.ranges[1:] {
		if r.keys == nil {
			unread := r.ranges[0]
			if bytes.Compare(r.cursor, unread.start) > 0 {
				unread.start = bytes.Clone(r.cursor)
			}
			if unread.limit != nil && bytes.Compare(unread.start, unread.limit) >= 0 {
				continue // An earlier run has read all of this range.
			}
			r.keys = r.input.Scan(unread.start, unread.limit)
		}

		if r.keys.Next() {
			return true, nil
		}
		if err := r.keys.Err(); err != nil {
			return false, err
		}
		r.keys.Close()
		r.keys = nil
	}
	return false, nil
}

// toRow converts one key and value of the input. It returns a row without a Key if
// there is nothing to import for that key.
func (r *rowReader) toRow(rawKey, value []byte) (binlog.Row, error) {
	if r.format == SSDB {
		return r.toSSDBRow(rawKey, value)
	}
	if len(rawKey) > binlog.MaxName {
		err := fmt.Errorf("the key %.40q has %d bytes, and a key may have %d", rawKey, len(rawKey), binlog.MaxName)
		return binlog.Row{}, err
	}
	return binlog.Row{Key: binlog.KVKey(rawKey), Value: value}, nil
}

func (r *rowReader) toSSDBRow(rawKey, value []byte) (binlog.Row, error) {
	key, kind, err := format.ParseKey(rawKey)
	switch {
	case err != nil:
		return binlog.Row{}, r.skipUnparsableKey(rawKey, err)
	case kind == format.Derived:
		r.queue.observe(rawKey, value)
		return binlog.Row{}, nil
	case kind == format.Deadline:
		// The deadline was imported along with its key. This only adds any warning.
		r.cleanScore(key, value)
		return binlog.Row{}, nil
	case key.Type() == binlog.Queue && r.queue.excludes(key):
		r.warnOfExcludedItem(key)
		return binlog.Row{}, nil
	case key.Type() == binlog.ZSet:
		return binlog.Row{Key: key, Value: r.cleanScore(key, value)}, nil
	case key.Type() == binlog.KV && len(key.Field()) <= format.MaxName:
		// A longer key has no deadline, since it cannot be a member of the expiry set.
		deadline, err := r.deadlines.lookup(key.Field())
		return binlog.Row{Key: key, Value: value, Deadline: deadline}, err
	default:
		return binlog.Row{Key: key, Value: value}, nil
	}
}

// skipUnparsableKey adds a warning for a key that format.ParseKey has refused. It
// returns an error instead if the input may not be an SSDB at all.
func (r *rowReader) skipUnparsableKey(rawKey []byte, parseErr error) error {
	switch {
	case len(rawKey) > 0 && rawKey[0] == plainKeyPrefix:
		// A plain key is refused only for its length.
		key := rawKey[1:]
		r.warnings.add("the key %.40q was left out: it has %d bytes, and a key may have %d",
			key, len(key), binlog.MaxName)
	case r.certainlySSDB:
		r.warnings.add("%v, and was left out", parseErr)
	default:
		return fmt.Errorf("%w; if this is a plain LevelDB, use `ssdbjet import leveldb`", parseErr)
	}
	return nil
}

// warnOfExcludedItem warns, once for each queue, of items that lie outside its ends.
func (r *rowReader) warnOfExcludedItem(item binlog.Key) {
	if r.queue.Warned {
		return
	}
	r.queue.Warned = true
	r.warnings.add("queue %.100q has items beyond its ends, which were left out; "+
		"to keep them, run qfix on it in SSDB and import again", item.Name())
}

// cleanScore returns a score or deadline as the integer that SSDB reads it as. Old
// versions of SSDB stored any text, such as "2.5". It warns of such a value.
func (r *rowReader) cleanScore(key binlog.Key, value []byte) []byte {
	score, changed := format.CleanScore(value)
	if changed {
		r.warnings.add("%.100v has the score or deadline %.40q, which was read as %s, as SSDB reads it",
			key, value, score)
	}
	return score
}
