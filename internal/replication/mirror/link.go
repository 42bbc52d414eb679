// Package mirror merges peers' feeds into a master's own store.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// Options configure all the links of a store.
type Options struct {
	// Grace is how long the store keeps tombstones.
	Grace time.Duration
	// MaxSkew is how far a peer's stamps may be ahead of this node's clock.
	MaxSkew time.Duration
	// Replaced is called when a link's COPY has replaced the store's rows. That
	// may have removed what only the other peers had sent, so each other link
	// must then copy afresh.
	Replaced func(by *Link)
	// Now replaces time.Now.
	Now func() time.Time
}

// Link is a sink's target that merges, in COPY as in SYNC, and never replaces
// unless it is told to.
type Link struct {
	store        *engine.Engine
	name         string
	allNames     []string // of all the store's links
	options      Options
	latestWrites latestWrites // shared by the store's links, and used only within a Write

	// These can be read while a long write holds mu.
	incarnation   atomic.Uint64 // the store's, when progress was loaded
	inInitialCopy atomic.Bool
	peer          atomic.Pointer[Peer]

	mu sync.Mutex // held across a write, so that notes are stored in order
	progress
	pendingResync resyncMode
}

// resyncMode is a resync that the next COPY takes up.
type resyncMode int

const (
	noResync resyncMode = iota
	resyncMerge
	resyncReplace
)

// Open returns a link for each name, with the progress that store has of it.
func Open(store *engine.Engine, names []string, o Options) (links []*Link, err error) {
	if o.Now == nil {
		o.Now = time.Now
	}
	shared := latestWrites{}
	for _, name := range names {
		l := &Link{store: store, name: name, allNames: names, options: o, latestWrites: shared}
		if err := l.load(); err != nil {
			return nil, err
		}
		links = append(links, l)
	}
	return links, nil
}

// load reads the link's progress from the store.
func (l *Link) load() error {
	// This is taken first. If the store is reopened during the read, the link finds
	// that its incarnation has ended, and loads again.
	incarnation := l.store.State().Incarnation
	return l.store.Read(func(v *engine.View) error {
		p, err := loadProgress(v, l.name)
		if err = cmp.Or(v.Err(), err); err != nil {
			return fmt.Errorf("cannot read how far mirror %s has come: %w", l.name, err)
		}
		l.inInitialCopy.Store(!p.checkpoint.Complete() && v.LocalMeta(initialCopyMetaName(l.name)) != nil)
		state := v.State()
		replaced := p.checkpoint.Dataset != 0 && p.replacements != loadReplacements(v)
		if replaced && l.pendingResync == noResync {
			l.pendingResync = resyncMerge
		}
		if replaced || !state.History.Contains(p.localPosition, state.Position) {
			p.checkpoint = binlog.Checkpoint{Dataset: p.checkpoint.Dataset, Gaps: p.checkpoint.Gaps}
		}
		l.setProgress(p)
		l.incarnation.Store(uint64(incarnation))
		return nil
	})
}

func (l *Link) setProgress(p progress) {
	l.progress = p
	l.peer.Store(&Peer{Feed: l.name, Dataset: p.checkpoint.Dataset, CaughtUp: time.UnixMilli(p.caughtUp)})
}

func (l *Link) currentProgress() progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.progress
}

func (l *Link) checkIncarnation(s engine.State) error {
	return s.RequireIncarnation(engine.Incarnation(l.incarnation.Load()))
}

// Probe implements sink.Prober. It fails once the store may lack what the link has merged.
func (l *Link) Probe(context.Context) error { return l.checkIncarnation(l.store.State()) }

// Checkpoint implements sink.Target.
func (l *Link) Checkpoint(ctx context.Context) (binlog.Checkpoint, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Probe(ctx) != nil {
		if err := l.load(); err != nil {
			return binlog.Checkpoint{}, err
		}
	}
	return l.checkpoint, nil
}

// Conflicts counts the peer's writes that met a concurrent one here.
func (l *Link) Conflicts() uint64 { return l.currentProgress().conflicts }

// Scan implements sink.Scanner. A range whose digest matches needs no merge,
// whatever is written to it afterwards.
func (l *Link) Scan(_ context.Context, after binlog.Key, visit func(binlog.Row) bool) error {
	_, err := l.store.ScanAll(after, visit)
	return err
}

// AllowNextCopy lets the next COPY pass the guards against old data. With replace, that
// COPY makes this store's rows the peer's instead of merging them.
func (l *Link) AllowNextCopy(replace bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pendingResync = resyncMerge
	if replace {
		l.pendingResync = resyncReplace
	}
}

// StopReason returns why the link has stopped merging for good, or nil.
func (l *Link) StopReason() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pendingResync != noResync {
		return nil
	}
	return checkTimeApart(l.caughtUp, l.options.Now(), l.options.Grace)
}

// RecordCaughtUp notes that this store has all that the peer had at since.
func (l *Link) RecordCaughtUp(since time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.progress
	if !p.checkpoint.Complete() || checkTimeApart(p.caughtUp, since, l.options.Grace) != nil {
		return nil
	}
	p.caughtUp = max(p.caughtUp, since.UnixMilli())
	_, err := l.store.Write(func(tx *engine.Tx) error {
		if err := l.checkIncarnation(tx.State()); err != nil {
			return err
		}
		p.save(tx, l.name, true)
		return nil
	})
	if err == nil {
		l.setProgress(p)
	}
	return err
}

// Apply implements sink.Target.
func (l *Link) Apply(_ context.Context, b binlog.Batch) error {
	replaced, err := l.apply(b)
	if replaced && l.options.Replaced != nil {
		l.options.Replaced(l)
	}
	return err
}

func (l *Link) apply(b binlog.Batch) (replaced bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	merge := newBatchMerge(b, l.latestWrites, l.options.Now(), l.options.Grace)
	for done := false; !done; {
		done, err = l.mergeStep(&merge)
		if errors.Is(err, engine.ErrTooLarge) && merge.logLimit > stepBytes {
			// The batch loses its atomicity, but no commit could hold it.
			merge.logLimit = stepBytes
		} else if err != nil {
			return false, fmt.Errorf("not merging: %w", err)
		}
	}
	if b.Reset {
		l.pendingResync = noResync
	}
	return merge.replaced, nil
}

// mergeStep is one write of a merge. The link's progress moves only with the last:
// merging the earlier steps again after a crash changes nothing.
func (l *Link) mergeStep(merge *batchMerge) (done bool, err error) {
	b := merge.batch
	next := *merge
	p := l.progress
	filling := false
	_, err = l.store.Write(func(tx *engine.Tx) (err error) {
		if b.Reset {
			p.beginCopy(b, l.pendingResync, loadCaughtUp(&tx.View, b.Checkpoint.Dataset), merge.now)
			p.replacements = loadReplacements(&tx.View)
		}
		if err := l.checkBatch(tx, b, p, merge.now); err != nil {
			return err
		}
		filling = l.updateInitialCopy(tx, b)
		if filling {
			l.inInitialCopy.Store(true) // before any client can see the first rows
		}
		done, err = next.step(tx, p)
		if done && tx.Err() == nil {
			next.replaced = p.replacing && b.Synced
			p.finishBatch(tx, l.name, b, next.conflicts)
		}
		return err
	})
	if err != nil {
		return false, err
	}
	*merge = next
	if done {
		l.setProgress(p)
		l.inInitialCopy.Store(filling)
	}
	return done, nil
}

// checkBatch returns why a batch must not be merged, or nil.
func (l *Link) checkBatch(tx *engine.Tx, b binlog.Batch, p progress, now time.Time) error {
	own := tx.State()
	if !own.Leading {
		return engine.ErrNotLeading
	}
	err := cmp.Or(
		l.checkIncarnation(own),
		checkPeer(b, own.Node),
		checkTimeApart(p.caughtUp, now, l.options.Grace),
		checkClock(b, now, l.options.MaxSkew),
	)
	if err != nil {
		return err
	}
	return tx.NeedLevel(b.Checkpoint.Level)
}
