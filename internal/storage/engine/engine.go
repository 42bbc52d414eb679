package engine

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// The defaults of Options.
const (
	DefaultRetention      = 1 << 30
	DefaultTombstoneGrace = 7 * 24 * time.Hour
)

// Errors that callers tell apart.
var (
	ErrClosed     = errors.New("the node is shutting down")
	ErrNotLeading = errors.New("this node takes no writes: send them to the master")
	ErrNotInteger = errors.New("value is not an integer or out of range")
	ErrOverflow   = errors.New("increment or decrement would overflow")
	ErrTooLarge   = fmt.Errorf("one atomic write may change at most %d MiB: split it", maxJobBytes>>20)
)

// Options configure an Engine. The zero value gives the defaults.
type Options struct {
	// Store tunes LevelDB.
	Store leveldb.Options
	// Retention is the size in stored bytes above which the outbox is trimmed.
	Retention int64
	// Fsync makes every write durable before it returns.
	Fsync bool
	// Relay keeps the commits that Apply is given in the outbox, so that this node
	// can publish them again.
	Relay bool
	// TombstoneGrace is how long a mirrored dataset keeps the tombstone of a deleted row.
	TombstoneGrace time.Duration
	// CheckLevel is called, if it is not nil, before a write raises the dataset's
	// format level. An error refuses the write. It runs on the writer goroutine, so it
	// must be quick and must not write.
	CheckLevel func(binlog.Level) error
	// Now replaces time.Now.
	Now    func() time.Time
	Logger *slog.Logger
}

// Engine is an open data folder. Its methods may be called concurrently.
type Engine struct {
	options    Options
	db         *leveldb.DB
	published  atomic.Pointer[publishedState]
	writeError atomic.Pointer[error] // Why writes fail until the store is reopened.

	writer     *writer
	writerDone chan struct{} // It is closed when the writer goroutine has returned.

	// closeMu keeps Close from closing jobs during a send. Senders hold it for reading.
	closeMu sync.RWMutex
	closed  bool
	jobs    chan *job

	compactions sync.WaitGroup // The goroutines of CompactUntil.
}

// publishedState is the State that other goroutines see, with a channel that is
// closed when a later State replaces it. The two are swapped together through one
// atomic pointer, so a reader needs no lock, as it would with a notify.Broadcast.
type publishedState struct {
	State
	outdated chan struct{}
}

// Open opens the data folder dir, and creates it if there is none. The engine
// takes no client writes until Lead is called.
func Open(dir string, options Options) (*Engine, error) {
	options.Retention = cmp.Or(options.Retention, DefaultRetention)
	options.TombstoneGrace = cmp.Or(options.TombstoneGrace, DefaultTombstoneGrace)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.Now == nil {
		options.Now = time.Now
	}
	options.Store.PointReadPrefixes = pointReadPrefixes()

	db, err := leveldb.Open(dir, options.Store, options.Logger)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		options:    options,
		db:         db,
		jobs:       make(chan *job, jobQueueLength),
		writerDone: make(chan struct{}),
	}
	e.writer = newWriter(e)
	if err := e.writer.start(); err != nil && !e.writer.startReadOnly() {
		_ = db.Close() // The error from start is the one to report.
		return nil, fmt.Errorf("cannot open the store in %s: %w", dir, err)
	}

	go func() {
		defer close(e.writerDone)
		e.writer.run()
	}()
	return e, nil
}

// Close finishes the writes that are under way, makes everything durable and closes
// the folder. A second call does nothing.
func (e *Engine) Close() error {
	e.closeMu.Lock()
	alreadyClosed := e.closed
	e.closed = true
	if !alreadyClosed {
		close(e.jobs)
	}
	e.closeMu.Unlock()

	<-e.writerDone
	if alreadyClosed {
		return nil
	}
	// A compaction ends only when the database is closed, so this wait comes last.
	defer e.compactions.Wait()
	return errors.Join(e.writer.stop(), e.db.Close())
}

// State returns the state after the latest write.
func (e *Engine) State() State { return e.published.Load().State }

// Leading returns State().Leading. It is cheap enough to call for every command.
func (e *Engine) Leading() bool { return e.published.Load().Leading }

// Readable returns State().Readable. It is cheap enough to call for every command.
func (e *Engine) Readable() bool { return e.published.Load().Readable }

// Watch returns the State, and a channel that is closed when a later one replaces it.
func (e *Engine) Watch() (State, <-chan struct{}) {
	current := e.published.Load()
	return current.State, current.outdated
}

// publishState makes state visible to other goroutines, and wakes the callers of Watch.
func (e *Engine) publishState(state State) {
	old := e.published.Swap(&publishedState{State: state, outdated: make(chan struct{})})
	if old != nil {
		close(old.outdated)
	}
}

// WriteError returns the disk error that makes writes fail at present, or nil. The
// engine keeps trying to recover from it.
func (e *Engine) WriteError() error {
	if err := e.writeError.Load(); err != nil {
		return *err
	}
	return nil
}
