package leveldb

import (
	"strconv"
	"sync"
	"time"

	goleveldb "github.com/syndtr/goleveldb/leveldb"
)

const (
	// slowdownAtTables is the number of level-0 tables at which goleveldb delays
	// each write, by slowdown.
	slowdownAtTables = 2 * compactAtTables
	slowdown         = time.Millisecond
	// longWrite is how long a write may take before it counts as stalled, whatever
	// holds it up.
	longWrite = time.Second
)

// stalls counts the writes that were held up, and their time. goleveldb adds to
// its own counters only once a write gets through without delay, so they stand
// still for as long as the trouble lasts.
type stalls struct {
	mu    sync.Mutex
	count int32
	time  time.Duration
	began time.Time // of the write under way; zero if there is none
}

func (s *stalls) begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.began = time.Now()
}

func (s *stalls) end(db *goleveldb.DB) {
	s.mu.Lock()
	defer s.mu.Unlock()
	took := time.Since(s.began)
	s.began = time.Time{}
	if took >= longWrite || took >= slowdown && levelZeroTables(db) >= slowdownAtTables {
		s.count++
		s.time += took
	}
}

// totals includes the write under way, if it has stalled.
func (s *stalls) totals() (int32, time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if took := time.Since(s.began); !s.began.IsZero() && took >= longWrite {
		return s.count + 1, s.time + took
	}
	return s.count, s.time
}

// levelZeroTables returns 0 for a database that is closed.
func levelZeroTables(db *goleveldb.DB) int {
	text, _ := db.GetProperty("leveldb.num-files-at-level0")
	tables, _ := strconv.Atoi(text)
	return tables
}

// Stats fills in LevelDB's counters. Those of stalls include one that still lasts.
func (h *Handle) Stats(stats *goleveldb.DBStats) error {
	err := h.db.Stats(stats)
	stats.WriteDelayCount, stats.WriteDelayDuration = h.store.stalls.totals()
	return err
}
