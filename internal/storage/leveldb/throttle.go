package leveldb

import (
	"sync/atomic"
	"time"

	goleveldb "github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/storage"
	"golang.org/x/time/rate"
)

// compactAtTables is the number of level-0 tables that starts a compaction.
const compactAtTables = 8

// throttle limits the speed at which tables are written. The limit gives way
// when keeping it would stall clients' writes.
type throttle struct {
	storage.Storage
	limiter *rate.Limiter
	db      atomic.Pointer[goleveldb.DB] // nil while the store opens or closes
	// flushing is set from a new journal until the old one is removed: a write
	// buffer is on its way to a table, and the next one waits for it.
	flushing atomic.Bool
}

func newThrottle(files storage.Storage, bytesPerSecond int64) *throttle {
	t := &throttle{Storage: files}
	if bytesPerSecond > 0 {
		t.limiter = rate.NewLimiter(rate.Limit(bytesPerSecond), int(bytesPerSecond/20+1))
	}
	return t
}

func (t *throttle) watch(db *goleveldb.DB) {
	t.flushing.Store(false)
	t.db.Store(db)
}

func (t *throttle) Create(fd storage.FileDesc) (storage.Writer, error) {
	file, err := t.Storage.Create(fd)
	if err == nil && fd.Type == storage.TypeJournal {
		t.flushing.Store(true)
	}
	if err != nil || fd.Type != storage.TypeTable || t.limiter == nil {
		return file, err
	}
	return slowTable{file, t}, nil
}

func (t *throttle) Remove(fd storage.FileDesc) error {
	if fd.Type == storage.TypeJournal {
		t.flushing.Store(false)
	}
	return t.Storage.Remove(fd)
}

func (t *throttle) urgent() bool {
	db := t.db.Load()
	if db == nil || t.flushing.Load() {
		return true
	}
	return levelZeroTables(db) >= compactAtTables*3/2
}

type slowTable struct {
	storage.Writer
	throttle *throttle
}

func (s slowTable) Write(p []byte) (int, error) {
	limiter := s.throttle.limiter
	for left := len(p); left > 0 && !s.throttle.urgent(); left -= limiter.Burst() {
		time.Sleep(limiter.ReserveN(time.Now(), min(left, limiter.Burst())).Delay())
	}
	return s.Writer.Write(p)
}
