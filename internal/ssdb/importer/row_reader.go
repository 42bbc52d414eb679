package importer

import (
	"bytes"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/ldbread"
)

// ssdbParts are the ranges of an SSDB that are read: all but its binlog and its
// score index, which can be far larger than its rows. The rest is looked at even
// where it holds no rows, so that a LevelDB that is no SSDB gets noticed.
var ssdbParts = [][2][]byte{{nil, {1}}, {{2}, {'z'}}, {{'z' + 1}, nil}}

// A source turns a folder's keys into rows, in order.
type rowReader struct {
	db     *ldbread.DB
	format Format
	parts  [][2][]byte
	keys   *ldbread.Iterator
	cursor []byte // the first key not yet read
	// SSDB sorts deadlines by the key's length first. One iterator for each
	// length moves along with the keys, so no deadline needs a seek.
	deadlines map[int]*deadlines
	queue     queueEnds
	warnings  warnings
	// isSSDB says that the folder is certain to be SSDB's.
	isSSDB bool
}

type deadlines struct {
	*ldbread.Iterator
	valid bool
}

func newRowReader(db *ldbread.DB, at progress) *rowReader {
	s := &rowReader{
		db: db, format: at.Format, parts: ssdbParts, cursor: at.Cursor,
		deadlines: map[int]*deadlines{}, queue: at.Queue, warnings: at.Warnings,
	}
	if at.Format == LevelDB {
		s.parts = [][2][]byte{{nil, nil}}
	} else {
		s.isSSDB = looksLikeSSDB(db)
	}
	return s
}

func (s *rowReader) close() {
	if s.keys != nil {
		s.keys.Close()
	}
	for _, d := range s.deadlines {
		d.Close()
	}
}

func (s *rowReader) done() float64 {
	from := []byte{'h'}
	limit := []byte{'t'}
	if s.format == LevelDB {
		from, limit = nil, bytes.Repeat([]byte{0xff}, 64)
	}
	return min(float64(s.db.Size(from, s.cursor))/float64(max(s.db.Size(from, limit), 1)), 1)
}

// step returns the next rows, and whether they are the last.
func (s *rowReader) step() (rows []binlog.Row, last bool, err error) {
	for n, size := 0, 0; n < stepRows && size < stepBytes; n++ {
		if ok, err := s.next(); !ok {
			return rows, true, err
		}
		s.cursor = append(append(s.cursor[:0], s.keys.Key...), 0)
		row, err := s.row(s.keys.Key, s.keys.Value)
		if err != nil {
			return nil, false, err
		}
		if len(row.Value) > command.MaxValue {
			s.warnings.add("%.100v has a value above %d MiB, so a client can read it but cannot send it whole", row.Key, command.MaxValue>>20)
		}
		if row.Key != nil {
			row.Value = bytes.Clone(row.Value)
			rows, size = append(rows, row), size+len(row.Key)+len(row.Value)
		}
	}
	return rows, false, nil
}

func (s *rowReader) next() (bool, error) {
	for ; len(s.parts) > 0; s.parts = s.parts[1:] {
		if s.keys == nil {
			from := s.parts[0][0]
			limit := s.parts[0][1]
			if bytes.Compare(s.cursor, from) > 0 {
				from = bytes.Clone(s.cursor)
			}
			if limit != nil && bytes.Compare(from, limit) >= 0 {
				continue
			}
			s.keys = s.db.Scan(from, limit)
		}
		if s.keys.Next() {
			return true, nil
		}
		if err := s.keys.Err(); err != nil {
			return false, err
		}
		s.keys.Close()
		s.keys = nil
	}
	return false, nil
}

// row returns a row without a Key for what is not imported by itself.
func (s *rowReader) row(raw, value []byte) (binlog.Row, error) {
	if s.format == LevelDB {
		if len(raw) > binlog.MaxName {
			return binlog.Row{}, fmt.Errorf("the key %.40q has %d bytes, and a key may have %d", raw, len(raw), binlog.MaxName)
		}
		return binlog.Row{Key: binlog.KVKey(raw), Value: value}, nil
	}
	return s.ssdbRow(raw, value)
}

func (s *rowReader) ssdbRow(raw, value []byte) (binlog.Row, error) {
	key, kind, err := format.ParseKey(raw)
	switch {
	case err != nil && len(raw) > 0 && raw[0] == 'k':
		s.warnings.add("the key %.40q was left out: it has %d bytes, and a key may have %d", raw[1:], len(raw)-1, binlog.MaxName)
	case err != nil && s.isSSDB:
		s.warnings.add("%v, and was left out", err)
	case err != nil:
		return binlog.Row{}, fmt.Errorf("%w; if this is a plain LevelDB, use `ssdbjet import leveldb`", err)
	case kind == format.Derived:
		s.queue.see(raw, value)
	case kind == format.Deadline:
		s.score(key, value)
	case key.Type() == binlog.Queue && s.queue.excludes(key):
		if !s.queue.Warned {
			s.warnings.add("queue %.100q has items beyond its ends, which were left out; to keep them, run qfix on it in SSDB and import again", key.Name())
		}
		s.queue.Warned = true
	case key.Type() == binlog.ZSet:
		return binlog.Row{Key: key, Value: s.score(key, value)}, nil
	case key.Type() == binlog.KV && len(key.Field()) <= format.MaxName:
		deadline, err := s.deadline(key.Field())
		return binlog.Row{Key: key, Value: value, Deadline: deadline}, err
	default:
		return binlog.Row{Key: key, Value: value}, nil
	}
	return binlog.Row{}, nil
}

// score returns a score or deadline as SSDB reads it, and warns if it was stored otherwise.
func (s *rowReader) score(key binlog.Key, value []byte) []byte {
	score, changed := format.CleanScore(value)
	if changed {
		s.warnings.add("%.100v has the score or deadline %.40q, which was read as %s, as SSDB reads it", key, value, score)
	}
	return score
}

func (s *rowReader) deadline(key []byte) (int64, error) {
	want := format.AppendMemberKey(nil, []byte(format.ExpirySet), key)
	d := s.deadlines[len(key)]
	if d == nil {
		limit := append(bytes.Clone(want[:len(want)-len(key)]), bytes.Repeat([]byte{0xff}, len(key)+1)...)
		d = &deadlines{Iterator: s.db.Scan(want, limit)}
		d.valid, s.deadlines[len(key)] = d.Next(), d
	}
	for d.valid && bytes.Compare(d.Key, want) < 0 {
		d.valid = d.Next()
	}
	if !d.valid || !bytes.Equal(d.Key, want) {
		return 0, d.Err()
	}
	return format.ParseDeadline(d.Value), nil
}
