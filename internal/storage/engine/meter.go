package engine

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file lets a caller limit the time and the memory that a View's reads take, so
// that one client's large read cannot exhaust the node.

// WorkBytes is how many bytes of a value take about as long to read as one step of a scan.
const WorkBytes = 1 << 10

// OverlayWork returns the work that has gone into reading the write group's own pending
// writes, measured in steps of a scan. A Meter sees only the reads that reach LevelDB.
func (tx *Tx) OverlayWork() int64 { return tx.overlay.work }

// A Meter decides how much time and memory a View's reads may take. An error from it
// fails the View.
type Meter interface {
	// Step is called before each lookup that the cache does not answer, and before each
	// step of a scan.
	Step() error
	// Keep is told the size of each value that has been read, and reports whether the View
	// may keep it in memory. If not, the View drops the value, calls Wait, and reads it again.
	Keep(bytes int) bool
	// Wait blocks until there is memory for a value of this size.
	Wait(bytes int) error
}

// MeteredReader puts a Meter between a View and the store. It can serve one View after
// another, so that a read need not allocate one.
type MeteredReader struct {
	Meter Meter

	db leveldb.Reader // What the View read from before Attach.
	// cache answers lookups that need not be metered. It is nil except in ReadLatest.
	cache *leveldb.Handle
	scans []*meteredScan // The open iterators.
}

// Attach sends the reads of v through the Meter, until Detach is called.
func (m *MeteredReader) Attach(v *View) {
	m.db = v.db
	v.db = m
	if v.tx == nil {
		m.cache, _ = m.db.(*leveldb.Handle) // A snapshot has no cache.
	}
}

// Detach undoes Attach.
func (m *MeteredReader) Detach(v *View) {
	v.db = m.db
	m.db = nil
	m.cache = nil
}

// Suspend frees the blocks that the open scans hold, each of which can be as large as a
// value. A scan seeks back to its key at its next step. That is correct only on a snapshot,
// where the key is sure to be there still. What a scan has passed to its visit function
// stays valid.
func (m *MeteredReader) Suspend() {
	for _, scan := range m.scans {
		scan.suspend()
	}
}

// Get implements leveldb.Reader.
func (m *MeteredReader) Get(key []byte, options *leveldb.ReadOptions) ([]byte, error) {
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
		value, err := m.db.Get(key, options)
		size := len(value)
		if err != nil || m.Meter.Keep(size) {
			return value, err
		}
		// The value is not used again, so it can be garbage-collected during the wait.
		if err := m.Meter.Wait(size); err != nil {
			return nil, err
		}
	}
}

// NewIterator implements leveldb.Reader. The iterator supports only the moves that a
// cursor makes: First and then Next, or Last and then Prev.
func (m *MeteredReader) NewIterator(keys *leveldb.Range, options *leveldb.ReadOptions) leveldb.Iterator {
	scan := &meteredScan{
		Iterator: m.db.NewIterator(keys, options),
		reader:   m,
		keys:     keys,
		options:  options,
	}
	m.scans = append(m.scans, scan)
	return scan
}

// meteredScan is an iterator that asks the Meter before each step. It can be suspended,
// which releases the underlying iterator until the next step.
type meteredScan struct {
	leveldb.Iterator // It is nil while suspended.

	reader  *MeteredReader
	keys    *leveldb.Range
	options *leveldb.ReadOptions

	key, value []byte // It is nil unless the scan is on a key.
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
	s.reader.scans = slices.DeleteFunc(s.reader.scans, func(open *meteredScan) bool { return open == s })
}

// move takes one step, and reports whether the scan is on a key afterwards. If the Meter
// has no memory for that key's value, move waits for it and reads the value again.
func (s *meteredScan) move(step func(leveldb.Iterator) bool) bool {
	meter := s.reader.Meter
	for s.prepareStep() {
		if !step(s.Iterator) {
			s.err = s.Iterator.Error()
			break
		}
		s.key = s.Iterator.Key()
		s.value = s.Iterator.Value()

		// The value is in memory twice: in its block, and in the iterator.
		size := 2 * len(s.value)
		if meter.Keep(size) {
			return true
		}
		s.value = nil
		s.suspend()
		s.err = meter.Wait(size)
		// prepareStep seeks back to this key, so the next round must not move.
		step = leveldb.Iterator.Valid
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

// prepareStep reports whether the scan may take a step. If the scan was suspended, it
// opens a new iterator at the key that the scan was on.
func (s *meteredScan) prepareStep() bool {
	if s.err == nil {
		s.err = s.reader.Meter.Step()
	}
	if s.err == nil && s.Iterator == nil {
		s.Iterator = s.reader.db.NewIterator(s.keys, s.options)
		if s.key != nil {
			s.Seek(s.key)
		}
		s.err = s.Iterator.Error()
	}
	return s.err == nil
}
