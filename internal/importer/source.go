package importer

import (
	"bytes"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ldbread"
	"github.com/ssdbjet/ssdbjet/internal/ssdbfmt"
)

// ssdbParts are the ranges of an SSDB that are read: all but its binlog and its
// score index, which can be far larger than its rows. The rest is looked at even
// where it holds no rows, so that a LevelDB that is no SSDB gets noticed.
var ssdbParts = [][2][]byte{{nil, {1}}, {{2}, {'z'}}, {{'z' + 1}, nil}}

// A source turns a folder's keys into rows, in order.
type source struct {
	db     *ldbread.DB
	format Format
	parts  [][2][]byte
	keys   *ldbread.Iterator
	cursor []byte // the first key not yet read
	// SSDB sorts deadlines by the key's length first. One iterator for each
	// length moves along with the keys, so no deadline needs a seek.
	deadlines map[int]*deadlines
}

type deadlines struct {
	*ldbread.Iterator
	valid bool
}

func newSource(db *ldbread.DB, format Format, cursor []byte) *source {
	s := &source{db: db, format: format, parts: ssdbParts, cursor: cursor, deadlines: map[int]*deadlines{}}
	if format == LevelDB {
		s.parts = [][2][]byte{{nil, nil}}
	}
	return s
}

func (s *source) close() {
	if s.keys != nil {
		s.keys.Close()
	}
	for _, d := range s.deadlines {
		d.Close()
	}
}

func (s *source) done() float64 {
	from, limit := []byte{'h'}, []byte{'t'}
	if s.format == LevelDB {
		from, limit = nil, bytes.Repeat([]byte{0xff}, 64)
	}
	return min(float64(s.db.Size(from, s.cursor))/float64(max(s.db.Size(from, limit), 1)), 1)
}

// step returns the next rows, and whether they are the last.
func (s *source) step() (rows []binlog.Row, last bool, err error) {
	for n, size := 0, 0; n < stepRows && size < stepBytes; n++ {
		if ok, err := s.next(); !ok {
			return rows, true, err
		}
		s.cursor = append(append(s.cursor[:0], s.keys.Key...), 0)
		row, err := s.row(s.keys.Key, s.keys.Value)
		if err != nil {
			return nil, false, err
		}
		if row.Key != nil {
			row.Value = bytes.Clone(row.Value)
			rows, size = append(rows, row), size+len(row.Key)+len(row.Value)
		}
	}
	return rows, false, nil
}

func (s *source) next() (bool, error) {
	for ; len(s.parts) > 0; s.parts = s.parts[1:] {
		if s.keys == nil {
			from, limit := s.parts[0][0], s.parts[0][1]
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
func (s *source) row(raw, value []byte) (binlog.Row, error) {
	if s.format == LevelDB {
		if len(raw) > binlog.MaxName {
			return binlog.Row{}, fmt.Errorf("the key %.40q has %d bytes, and a key may have %d", raw, len(raw), binlog.MaxName)
		}
		return binlog.Row{Key: binlog.KVKey(raw), Value: value}, nil
	}
	key, kind, err := ssdbfmt.ParseKey(raw)
	if err != nil {
		return binlog.Row{}, fmt.Errorf("%w; if this is a plain LevelDB, use `ssdbjet import leveldb`", err)
	}
	if kind != ssdbfmt.Row {
		return binlog.Row{}, nil
	}
	row := binlog.Row{Key: key, Value: value}
	if key.Type() == binlog.KV && len(key.Field()) <= ssdbfmt.MaxName {
		row.Deadline, err = s.deadline(key.Field())
	}
	return row, err
}

func (s *source) deadline(key []byte) (int64, error) {
	want := ssdbfmt.AppendMemberKey(nil, []byte(ssdbfmt.ExpirySet), key)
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
	return ssdbfmt.ParseDeadline(d.Value), nil
}
