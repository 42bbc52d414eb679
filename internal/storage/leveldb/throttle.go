package leveldb

import (
	"sync/atomic"
	"time"

	goleveldb "github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/storage"
	"golang.org/x/time/rate"
)

// burstsPerSecond sets the limiter's burst: it lets through the bytes of 50 ms at a time.
const burstsPerSecond = 20

// throttle wraps a Storage, and limits the speed at which tables are written. That keeps compactions
// from taking all of the disk's bandwidth. The limit is lifted whenever keeping to it would stall
// clients' writes.
type throttle struct {
	storage.Storage
	limiter *rate.Limiter                // It is nil if there is no limit.
	db      atomic.Pointer[goleveldb.DB] // It is nil while the database is being opened or closed.
	// flushing says that a write buffer is being flushed to a table. That lasts from the creation
	// of a new journal until the removal of the old one. If the next write buffer fills up before
	// then, writes have to wait.
	flushing atomic.Bool
}

func newThrottle(files storage.Storage, bytesPerSecond int64) *throttle {
	t := &throttle{Storage: files}
	if bytesPerSecond > 0 {
		burst := int(bytesPerSecond/burstsPerSecond + 1)
		t.limiter = rate.NewLimiter(rate.Limit(bytesPerSecond), burst)
	}
	return t
}

// watch tells the throttle which database it serves, once that is open. Nil lifts the limit.
func (t *throttle) watch(db *goleveldb.DB) {
	t.flushing.Store(false) // The journal that is created on opening starts no flush.
	t.db.Store(db)
}

func (t *throttle) Create(fd storage.FileDesc) (storage.Writer, error) {
	file, err := t.Storage.Create(fd)
	if err != nil {
		return file, err
	}
	if fd.Type == storage.TypeJournal {
		t.flushing.Store(true)
	}
	if fd.Type == storage.TypeTable && t.limiter != nil {
		return throttledTable{Writer: file, throttle: t}, nil
	}
	return file, nil
}

func (t *throttle) Remove(fd storage.FileDesc) error {
	if fd.Type == storage.TypeJournal {
		t.flushing.Store(false)
	}
	return t.Storage.Remove(fd)
}

// isLifted reports whether tables must be written at full speed for now.
func (t *throttle) isLifted() bool {
	db := t.db.Load()
	if db == nil || t.flushing.Load() {
		return true
	}
	return levelZeroTables(db) >= unthrottleAtTables
}

// throttledTable is a table that is being written under the limit.
type throttledTable struct {
	storage.Writer
	throttle *throttle
}

// Write waits until the limit allows p, and then writes it. It waits for one burst at a time, so
// that it soon notices if the limit is lifted.
func (t throttledTable) Write(p []byte) (int, error) {
	limiter := t.throttle.limiter
	for remaining := len(p); remaining > 0 && !t.throttle.isLifted(); remaining -= limiter.Burst() {
		reservation := limiter.ReserveN(time.Now(), min(remaining, limiter.Burst()))
		time.Sleep(reservation.Delay())
	}
	return t.Writer.Write(p)
}
