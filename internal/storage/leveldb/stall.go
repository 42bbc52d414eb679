package leveldb

import (
	"strconv"
	"sync"
	"time"

	goleveldb "github.com/syndtr/goleveldb/leveldb"
)

const (
	// slowdownDelay is how long goleveldb delays each write while level 0 has slowdownAtTables
	// tables or more.
	slowdownDelay = time.Millisecond
	// longWrite is how long a write may take before it counts as stalled, whatever the cause.
	longWrite = time.Second
)

// stallCounter counts the writes that were stalled, and the time that they took.
//
// goleveldb has such counters too, but it updates them only when a write finally gets through
// without a delay. So they show nothing for as long as the stall lasts, which is just when an
// operator needs them.
type stallCounter struct {
	mu           sync.Mutex
	count        int32
	duration     time.Duration
	writeStarted time.Time // It is zero if no write is under way.
}

func (s *stallCounter) beginWrite() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeStarted = time.Now()
}

// endWrite counts the write as stalled if it was long, or if goleveldb has slowed it down.
func (s *stallCounter) endWrite(db *goleveldb.DB) {
	s.mu.Lock()
	defer s.mu.Unlock()

	took := time.Since(s.writeStarted)
	s.writeStarted = time.Time{}
	stalled := took >= longWrite || (took >= slowdownDelay && levelZeroTables(db) >= slowdownAtTables)
	if stalled {
		s.count++
		s.duration += took
	}
}

// totals returns the counters. They include the write that is under way, if it is long already.
func (s *stallCounter) totals() (count int32, duration time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()

	if took := time.Since(s.writeStarted); !s.writeStarted.IsZero() && took >= longWrite {
		return s.count + 1, s.duration + took
	}
	return s.count, s.duration
}

// levelZeroTables returns the number of tables in level 0, or 0 if the database is closed.
func levelZeroTables(db *goleveldb.DB) int {
	text, _ := db.GetProperty("leveldb.num-files-at-level0")
	tables, _ := strconv.Atoi(text)
	return tables
}
