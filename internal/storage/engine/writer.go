package engine

import (
	"cmp"
	"runtime"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file is the loop of the one goroutine that writes. It takes jobs from a queue
// and gathers them into write groups, so that many clients share the cost of one
// LevelDB write. transact.go stores a group.

const (
	// jobQueueLength is how many jobs can be queued before a further caller blocks.
	jobQueueLength = 1024
	// maxGroupBytes is the size at which a write group takes no further jobs.
	maxGroupBytes = 256 << 10
	// maintenanceInterval is how often the writer looks for maintenance work while it
	// knows of none.
	maintenanceInterval = 100 * time.Millisecond
)

// job is one call that waits for the writer goroutine.
type job struct {
	fn      func(*Tx) error // It is nil for StepDown.
	options jobOptions

	// The writer sets position and err, and then sends on done.
	position binlog.Position
	err      error
	done     chan struct{}
}

type jobOptions struct {
	// exclusive gives the job a batch of its own. A job that changes the State directly
	// needs that, because the rollback of one job in a group restores little of the State.
	exclusive bool
	// durable syncs the batch of an exclusive job to disk.
	durable bool
}

var jobPool = sync.Pool{New: func() any { return &job{done: make(chan struct{}, 1)} }}

// Write runs fn on the writer goroutine, and stores what it wrote atomically. If fn
// returns an error or the Tx fails, nothing of it is stored. Write returns the store's
// position after the write group that fn ran in, even if fn changed nothing.
func (e *Engine) Write(fn func(*Tx) error) (binlog.Position, error) {
	return e.submit(fn, jobOptions{})
}

// writeDurably runs fn in a batch of its own, and syncs that batch to disk.
func (e *Engine) writeDurably(fn func(*Tx) error) (binlog.Position, error) {
	return e.submit(fn, jobOptions{exclusive: true, durable: true})
}

// submit queues a job and waits for its result.
func (e *Engine) submit(fn func(*Tx) error, options jobOptions) (binlog.Position, error) {
	j := jobPool.Get().(*job)
	defer jobPool.Put(j)
	j.fn = fn
	j.options = options

	e.closeMu.RLock()
	if e.closed {
		e.closeMu.RUnlock()
		return binlog.Position{}, ErrClosed
	}
	e.jobs <- j
	e.closeMu.RUnlock()

	<-j.done
	j.fn = nil
	return j.position, e.recordDamage(j.err)
}

// writer is the state of the writer goroutine. Open and Close also use it, before
// that goroutine starts and after it has returned.
type writer struct {
	engine *Engine
	tx     Tx             // It is reused for every write group.
	batch  *leveldb.Batch // It is reused for every write group.

	group []*job // The jobs of the current write group.
	// deferred is an exclusive job that was taken from the queue while a group was
	// being gathered. It runs next.
	deferred *job

	maintenance  maintenance
	nextRecovery time.Time // The earliest time for the next tryRecover.
}

func newWriter(e *Engine) *writer {
	w := &writer{engine: e, batch: new(leveldb.Batch)}
	w.tx.View.tx = &w.tx
	w.tx.staleBounds = map[containerID]struct{}{}
	w.tx.checkLevel = e.options.CheckLevel
	w.tx.grace = e.options.TombstoneGrace
	return w
}

// run serves jobs and does maintenance until the job queue is closed.
func (w *writer) run() {
	ticker := time.NewTicker(maintenanceInterval)
	defer ticker.Stop()

	// While maintenance has work left, maintenanceDue is a closed channel, which is
	// always ready. The select then shares the writer between maintenance and clients.
	immediately := make(chan time.Time)
	close(immediately)
	maintenanceDue := ticker.C

	for {
		next := w.deferred
		w.deferred = nil
		if next == nil {
			var open bool
			select {
			case next, open = <-w.engine.jobs:
				if !open {
					return
				}
			case <-maintenanceDue:
				maintenanceDue = ticker.C
				if more := w.runMaintenance(); more {
					maintenanceDue = immediately
				}
				continue
			}
		}

		w.runGroup(next)
		if w.outboxOverRetention() && w.engine.WriteError() == nil {
			maintenanceDue = immediately
		}
	}
}

// runGroup runs first and any jobs that can join it, and then answers all of them.
func (w *writer) runGroup(first *job) {
	w.group = append(w.group[:0], first)
	first.err = nil

	groupErr := w.engine.WriteError()
	switch {
	case first.fn == nil:
		w.stepDown()
	case groupErr != nil:
		// The disk takes no writes, so the job fails without being run.
	case first.options.exclusive:
		groupErr = w.transactExclusive(first.options.durable, first.fn)
	default:
		groupErr = w.transact(false, func(tx *Tx) error {
			yielded := false
			for j := first; j != nil; j = w.nextJob(&yielded) {
				j.err = tx.runJob(j.fn)
			}
			return nil
		})
	}

	for _, j := range w.group {
		j.position = w.tx.state.Position
		j.err = cmp.Or(j.err, groupErr)
		j.done <- struct{}{}
	}
}

// nextJob adds a waiting job to the group and returns it. It returns nil when the
// group is complete. yielded says whether this group has yielded the processor yet.
func (w *writer) nextJob(yielded *bool) *job {
	if len(w.tx.overlay.arena) >= maxGroupBytes {
		return nil
	}
	// Go's scheduler runs the writer right after the first connection that wakes it,
	// which would make for groups of one job. Yielding once lets the other ready
	// connections queue their jobs first.
	if len(w.engine.jobs) == 0 && !*yielded {
		*yielded = true
		runtime.Gosched()
	}

	select {
	case j := <-w.engine.jobs:
		// j is nil if the queue has been closed.
		if j == nil || j.options.exclusive {
			w.deferred = j
			return nil
		}
		w.group = append(w.group, j)
		return j
	default:
		return nil
	}
}
