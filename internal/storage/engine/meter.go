package engine

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// A Meter decides how much time and memory a View's reads may take. An error
// from it fails the View.
type Meter interface {
	// Step is called before each lookup that the cache does not answer, and each
	// step of a scan.
	Step() error
	// Keep is told the size of each value that was read, and reports whether the
	// View may keep it in memory. If not, the View drops the value, calls Wait, and
	// reads it again.
	Keep(bytes int) bool
	Wait(bytes int) error
}

// MeteredReader puts a Meter between a View and the store. It can serve one View
// after another, so that a read allocates nothing for it.
type MeteredReader struct {
	Meter Meter

	db    leveldb.Reader
	cache *leveldb.Handle // nil but in a Peek
	scans []*meteredScan
}

// Attach meters v until Detach.
func (m *MeteredReader) Attach(v *View) {
	m.db = v.db
	v.db = m
	if v.tx == nil {
		m.cache, _ = m.db.(*leveldb.Handle)
	}
}

// Detach undoes Attach.
func (m *MeteredReader) Detach(v *View) {
	v.db = m.db
	m.db = nil
	m.cache = nil
}

// Suspend frees the blocks that open scans hold, each of which can be as large
// as a value. A scan finds its place again at its next step, which is only
// right on a snapshot. What a visitor has been handed stays valid.
func (m *MeteredReader) Suspend() {
	for _, s := range m.scans {
		s.suspend()
	}
}

// Get implements leveldb.Reader.
func (m *MeteredReader) Get(key []byte, o *leveldb.ReadOptions) ([]byte, error) {
	if m.cache != nil {
		value, exists, known := m.cache.Cached(key)
		if known && !exists {
			return nil, leveldb.ErrNotFound
		}
		if known && m.Meter.Keep(len(value)) {
			return value, nil
		}
	}
	for {
		if err := m.Meter.Step(); err != nil {
			return nil, err
		}
		value, err := m.db.Get(key, o)
		size := len(value)
		if err != nil || m.Meter.Keep(size) {
			return value, err
		}
		if err := m.Meter.Wait(size); err != nil {
			return nil, err
		}
	}
}

// NewIterator implements leveldb.Reader, for the moves that a cursor makes:
// First and then Next, or Last and then Prev.
func (m *MeteredReader) NewIterator(r *leveldb.Range, o *leveldb.ReadOptions) leveldb.Iterator {
	s := &meteredScan{Iterator: m.db.NewIterator(r, o), owner: m, span: r, options: o}
	m.scans = append(m.scans, s)
	return s
}

type meteredScan struct {
	leveldb.Iterator // nil while suspended
	owner            *MeteredReader
	span             *leveldb.Range
	options          *leveldb.ReadOptions

	key, value []byte // nil unless the scan stands on a key
	err        error
}

func (s *meteredScan) First() bool   { return s.move(leveldb.Iterator.First) }
func (s *meteredScan) Last() bool    { return s.move(leveldb.Iterator.Last) }
func (s *meteredScan) Next() bool    { return s.move(leveldb.Iterator.Next) }
func (s *meteredScan) Prev() bool    { return s.move(leveldb.Iterator.Prev) }
func (s *meteredScan) Key() []byte   { return s.key }
func (s *meteredScan) Value() []byte { return s.value }
func (s *meteredScan) Error() error  { return s.err }

func (s *meteredScan) Release() {
	s.suspend()
	s.owner.scans = slices.DeleteFunc(s.owner.scans, func(open *meteredScan) bool { return open == s })
}

func (s *meteredScan) move(step func(leveldb.Iterator) bool) bool {
	meter := s.owner.Meter
	for s.resume() {
		if !step(s.Iterator) {
			s.err = s.Iterator.Error()
			break
		}
		s.key, s.value = s.Iterator.Key(), s.Iterator.Value()
		// The value is in memory twice: in its block, and in the iterator.
		size := 2 * len(s.value)
		if meter.Keep(size) {
			return true
		}
		s.value = nil
		s.suspend()
		s.err = meter.Wait(size)
		step = leveldb.Iterator.Valid // resume comes back to this very key
	}
	s.key = nil
	s.value = nil
	return false
}

func (s *meteredScan) suspend() {
	if s.Iterator != nil {
		s.Iterator.Release()
		s.Iterator = nil
	}
}

// resume reports whether the scan may take a step, and reopens it if need be.
func (s *meteredScan) resume() bool {
	if s.err == nil {
		s.err = s.owner.Meter.Step()
	}
	if s.err == nil && s.Iterator == nil {
		s.Iterator = s.owner.db.NewIterator(s.span, s.options)
		if s.key != nil {
			s.Seek(s.key)
		}
		s.err = s.Iterator.Error()
	}
	return s.err == nil
}
