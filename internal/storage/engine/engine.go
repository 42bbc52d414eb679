// Package engine stores keys, hashes, sorted sets and queues in LevelDB, with
// the binlog in the same atomic writes as the data.
//
// One goroutine writes. It runs the jobs that wait against an overlay, so that
// each sees those before it, and stores the group as one batch with one binlog
// record. Reads go to a snapshot and never pass through that goroutine.
package engine

import (
	"cmp"
	"context"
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
	ErrTooLarge   = fmt.Errorf("one atomic write may change at most %d MiB: split it", maxJob>>20)
)

// Options configure an Engine. The zero value is the defaults.
type Options struct {
	Store leveldb.Options
	// Retention bounds the outbox, in stored bytes.
	Retention int64
	// Fsync makes every write durable before it returns.
	Fsync bool
	// Relay keeps the commits given to Apply in the outbox.
	Relay bool
	// TombstoneGrace is how long a mirrored dataset remembers a delete.
	TombstoneGrace time.Duration
	// CheckLevel, if not nil, says why a write must not raise the dataset to a level.
	// It runs on the writing goroutine, so it must be quick and must not write.
	CheckLevel func(binlog.Level) error
	// Now replaces time.Now.
	Now    func() time.Time
	Logger *slog.Logger
}

// Engine is an open data folder. Its methods may be called concurrently.
type Engine struct {
	options Options
	db      *leveldb.DB
	current atomic.Pointer[snapshot]
	failure atomic.Pointer[error] // why writes fail until the store is reopened

	jobs     chan *job
	closing  sync.RWMutex // held for writing to close jobs
	closed   bool
	finished chan struct{}
	writer   *writer

	compacting sync.WaitGroup
}

// snapshot is a State, and the signal that a later one has replaced it.
type snapshot struct {
	State
	outdated chan struct{}
}

// Open opens the data folder dir, and makes it if there is none. The engine
// takes no writes until Lead.
func Open(dir string, o Options) (*Engine, error) {
	o.Retention = cmp.Or(o.Retention, DefaultRetention)
	o.TombstoneGrace = cmp.Or(o.TombstoneGrace, DefaultTombstoneGrace)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Now == nil {
		o.Now = time.Now
	}
	o.Store.PointReadPrefixes = pointReadPrefixes()
	db, err := leveldb.Open(dir, o.Store, o.Logger)
	if err != nil {
		return nil, err
	}
	e := &Engine{options: o, db: db, jobs: make(chan *job, 1024), finished: make(chan struct{})}
	e.writer = newWriter(e)
	if err := e.writer.start(); err != nil && !e.writer.startForReading() {
		_ = db.Close() // the failure to start says more
		return nil, fmt.Errorf("cannot open the store in %s: %w", dir, err)
	}
	go func() {
		defer close(e.finished)
		e.writer.run()
	}()
	return e, nil
}

// Close finishes the writes under way, makes all durable and closes the folder.
func (e *Engine) Close() error {
	e.closing.Lock()
	again := e.closed
	e.closed = true
	if !again {
		close(e.jobs)
	}
	e.closing.Unlock()
	<-e.finished
	if again {
		return nil
	}
	defer e.compacting.Wait()
	return errors.Join(e.writer.stop(), e.db.Close())
}

// State returns the state after the latest write.
func (e *Engine) State() State { return e.current.Load().State }

// Leading is State().Leading, cheap enough for every command.
func (e *Engine) Leading() bool { return e.current.Load().Leading }

// Readable is State().Readable, cheap enough for every command.
func (e *Engine) Readable() bool { return e.current.Load().Readable }

// Watch returns State, and a channel that is closed once that is outdated.
func (e *Engine) Watch() (State, <-chan struct{}) {
	s := e.current.Load()
	return s.State, s.outdated
}

func (e *Engine) publishState(s State) {
	if old := e.current.Swap(&snapshot{s, make(chan struct{})}); old != nil {
		close(old.outdated)
	}
}

// WriteError returns why the disk takes no writes at present, or nil.
func (e *Engine) WriteError() error {
	if err := e.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// DiskSize estimates the bytes that the rows above after and up to through take
// in tables. Recent writes do not count yet.
func (e *Engine) DiskSize(after, through binlog.Key) (int64, error) {
	db := e.db.Acquire()
	defer db.Release()
	span := rowRange(after, through)
	if binlog.Key(span.Start).Compare(span.Limit) >= 0 {
		return 0, nil
	}
	sizes, err := db.SizeOf([]leveldb.Range{span})
	return sizes.Sum(), err
}

// Stats returns LevelDB's counters.
func (e *Engine) Stats() (leveldb.Stats, error) {
	db := e.db.Acquire()
	defer db.Release()
	var stats leveldb.Stats
	err := db.Stats(&stats)
	return stats, err
}

// Compact rewrites the whole store without what was deleted. Reads and writes
// go on meanwhile.
func (e *Engine) Compact() error {
	db := e.db.Acquire()
	db.Release() // Close need not wait: it ends the compaction, with an error
	return db.CompactRange(leveldb.Range{})
}

// CompactUntil is Compact, but returns once ctx ends. The compaction then goes
// on until Close.
func (e *Engine) CompactUntil(ctx context.Context) error {
	done := make(chan error, 1)
	e.compacting.Go(func() { done <- e.Compact() })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ErrClosed
	}
}
