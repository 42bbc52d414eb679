package engine

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

const (
	// groupBytes is the size at which a group takes no further jobs.
	groupBytes = 256 << 10
	// tick is how often the writer looks for chores while nothing else does.
	tick = 100 * time.Millisecond
	// reopenEvery spaces the tries to recover from a failed write.
	reopenEvery = time.Second
)

type job struct {
	fn func(*Tx) error // nil for StepDown
	// alone is for a job that changes the State by itself; durable adds an fsync.
	alone, durable bool

	position binlog.Position
	err      error
	done     chan struct{}
}

var jobPool = sync.Pool{New: func() any { return &job{done: make(chan struct{}, 1)} }}

// Write runs fn on the writing goroutine, and stores what it wrote atomically;
// if fn or the Tx fails, nothing of it. It returns the position that the store
// has reached with it, also if it changed nothing.
func (e *Engine) Write(fn func(*Tx) error) (binlog.Position, error) {
	return e.submit(fn, false, false)
}

func (e *Engine) submit(fn func(*Tx) error, alone, durable bool) (binlog.Position, error) {
	j := jobPool.Get().(*job)
	defer jobPool.Put(j)
	j.fn = fn
	j.alone = alone
	j.durable = durable
	e.closing.RLock()
	if e.closed {
		e.closing.RUnlock()
		return binlog.Position{}, ErrClosed
	}
	e.jobs <- j
	e.closing.RUnlock()
	<-j.done
	j.fn = nil
	return j.position, e.recordDamage(j.err)
}

// writer is the state of the goroutine that writes.
type writer struct {
	engine      *Engine
	tx          Tx
	batch       *leveldb.Batch
	group       []*job
	held        *job // taken from the queue, but left for the next group
	maintenance maintenance
	retryAt     time.Time
}

func newWriter(e *Engine) *writer {
	w := &writer{engine: e, batch: new(leveldb.Batch)}
	w.tx.tx = &w.tx
	w.tx.staleBounds = map[containerID]struct{}{}
	w.tx.checkLevel = e.options.CheckLevel
	w.tx.grace = e.options.TombstoneGrace
	return w
}

// start loads the state, and notes on disk that the store is in use.
func (w *writer) start() error {
	var s State
	if err := w.engine.Read(func(v *View) error {
		s = v.state()
		return v.checkNew(s)
	}); err != nil {
		return err
	}
	if old := w.engine.current.Load(); old != nil {
		s.Leading = old.Leading
	}
	s.newIncarnation()
	if s.Node == 0 {
		s.Node = s.author
	}
	s.clean = false
	w.tx.state = s
	w.forget()
	return w.alone(true, func(tx *Tx) error {
		// A reopened store may lack writes that it had announced, and an epoch
		// must never use a seq twice.
		if s.Leading {
			tx.commit(randomID[binlog.Epoch]())
		}
		return nil
	})
}

// startForReading lets a store whose disk has failed start's write serve what it
// holds, until the writer recovers. A new store holds nothing, not even its id.
func (w *writer) startForReading() bool {
	if w.engine.WriteError() == nil {
		return false
	}
	var stored State
	err := w.engine.Read(func(v *View) error {
		stored = v.state()
		return nil
	})
	if err != nil || stored.Node == 0 {
		return false
	}
	w.engine.publishState(w.tx.state)
	return true
}

// forget drops what the writer remembers about writes that were not stored.
func (w *writer) forget() {
	w.tx.expiryIndex = timeIndex{prefix: prefixExpiry}
	w.tx.arrivalIndex = timeIndex{prefix: prefixArrival}
	w.tx.ttlKeys = ttlKeyFilter{}
	w.maintenance.swept = 0
	w.maintenance.sweepFrom = nil
}

func (w *writer) stop() error {
	w.retryAt = (time.Time{})
	if w.engine.WriteError() != nil {
		w.recover()
	}
	if err := w.engine.WriteError(); err != nil {
		return err
	}
	return w.alone(true, func(tx *Tx) error {
		tx.state.clean = true
		return nil
	})
}

func (w *writer) run() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	busy := make(chan time.Time)
	close(busy)
	for chores := ticker.C; ; {
		j := w.held
		open := true
		w.held = nil
		if j == nil {
			// While chores are left, select takes turns between them and clients.
			select {
			case j, open = <-w.engine.jobs:
			case <-chores:
				chores = ticker.C
				if w.runMaintenance() {
					chores = busy
				}
				continue
			}
		}
		if !open {
			return
		}
		w.runGroup(j)
		if w.outboxFull() && w.engine.WriteError() == nil {
			chores = busy
		}
	}
}

func (w *writer) runGroup(first *job) {
	w.group = append(w.group[:0], first)
	first.err = nil
	err := w.engine.WriteError()
	switch {
	case first.fn == nil:
		w.stepDown()
	case err != nil:
	case first.alone:
		err = w.alone(first.durable, first.fn)
	default:
		err = w.transact(false, func(tx *Tx) error {
			for j, yielded := first, false; j != nil; j = w.nextJob(&yielded) {
				j.err = tx.runJob(j.fn)
			}
			return nil
		})
	}
	for _, j := range w.group {
		j.position, j.err = w.tx.state.Position, cmp.Or(j.err, err)
		j.done <- struct{}{}
	}
}

// nextJob adds a waiting job to the group, or returns nil to close the group.
func (w *writer) nextJob(yielded *bool) *job {
	if len(w.tx.overlay.arena) >= groupBytes {
		return nil
	}
	// The scheduler runs the writer right after the first connection that wakes
	// it. Stepping back once lets the other ready connections join the group.
	if len(w.engine.jobs) == 0 && !*yielded {
		*yielded = true
		runtime.Gosched()
	}
	select {
	case j := <-w.engine.jobs:
		if j == nil || j.alone {
			w.held = j
			return nil
		}
		w.group = append(w.group, j)
		return j
	default:
		return nil
	}
}

func (tx *Tx) runJob(fn func(*Tx) error) error {
	before := tx.Savepoint()
	tx.jobFrom = len(tx.changes)
	err := fn(tx)
	tx.logLimit = 0
	if err = cmp.Or(tx.err, err); err != nil {
		tx.Rollback(before)
		tx.err = nil
	}
	// Only a commit can tell replicas of a higher level.
	if tx.count == before.count {
		tx.state.Level = before.level
	}
	return err
}

// alone runs fn as a batch of its own, which stores the state even if no row
// has changed.
func (w *writer) alone(durable bool, fn func(*Tx) error) error {
	return w.transact(durable, func(tx *Tx) error {
		tx.overlay.put(stateKey, nil)
		return fn(tx)
	})
}

// transact runs fn, and stores its writes, their commit and the state as one
// LevelDB batch.
func (w *writer) transact(durable bool, fn func(*Tx) error) error {
	e, tx, before := w.engine, &w.tx, w.tx.state
	db := e.db.Acquire()
	now := e.options.Now()
	defer db.Release()
	defer tx.reset()
	tx.db, tx.now, tx.nanos = db, now.UnixMilli(), now.UnixNano()

	err := fn(tx)
	tx.refreshStaleBounds()
	err = cmp.Or(tx.err, err)
	if err == nil && tx.state.Level > before.Level {
		// The folder must turn release 1 away before it holds anything of a higher level.
		err = e.db.RaiseFormat()
	}
	if err != nil {
		tx.state = before
		w.forget()
		return e.recordDamage(err)
	}
	if tx.count > 0 {
		tx.commit(tx.state.Position.Epoch)
	}
	if len(tx.overlay.entries) == 0 {
		return nil
	}
	tx.scratch = tx.state.append(tx.scratch[:0])
	tx.overlay.put(stateKey, tx.scratch)
	tx.overlay.fill(w.batch)
	err = db.Write(w.batch, leveldb.WriteOptions{Sync: durable || e.options.Fsync, Bulk: tx.loading || !tx.state.Complete()})
	w.batch.Reset()
	if cap(w.batch.Dump()) > keepBytes {
		w.batch = new(leveldb.Batch)
	}
	if err != nil {
		tx.state = before
		return w.failed(err)
	}
	e.publishState(tx.state)
	return nil
}

func (tx *Tx) reset() {
	tx.overlay.reset()
	tx.lastRead = entry{key: tx.lastRead.key[:0]}
	tx.changes, tx.scratch = recycle(tx.changes), recycle(tx.scratch)
	tx.count = 0
	tx.jobFrom = 0
	tx.loading = false
	tx.err = nil
}

func (w *writer) failed(cause error) error {
	refusal := fmt.Errorf("the store takes no writes: %w: %s", cause, leveldb.WriteErrorHint(cause))
	w.engine.failure.Store(&refusal)
	w.engine.options.Logger.Error("a write to the store failed", "error", refusal)
	return fmt.Errorf("the outcome of this write is unknown, and %w", refusal)
}

// recover tries to make the store writable again.
func (w *writer) recover() {
	if time.Now().Before(w.retryAt) {
		return
	}
	err := w.engine.db.Reopen()
	if err == nil {
		err = w.start()
	}
	w.retryAt = time.Now().Add(reopenEvery)
	if err != nil {
		w.engine.options.Logger.Debug("the store cannot recover yet", "error", err)
		return
	}
	w.engine.failure.Store(nil)
	w.engine.options.Logger.Info("the store takes writes again")
}
