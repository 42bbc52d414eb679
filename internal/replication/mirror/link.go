package mirror

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// Link is one mirror's subscription to one peer. It is a sink.Target.
//
// A replica's target replaces its rows with those of a COPY. A Link merges them
// instead, as it merges commits, so that the mirror keeps its own writes. It
// replaces rows only when the operator asks for that: see AllowNextCopy.
type Link struct {
	store *engine.Engine
	// name is the address of the peer's feed. The link's progress is stored under it.
	name string
	// allNames are the names of all the store's links, including this one.
	allNames []string
	options  Options
	// latestWrites is shared by all the store's links. It needs no lock, because it
	// is used only inside Engine.Write, which runs on one goroutine.
	latestWrites latestWrites

	// These fields are atomic so that they can be read while a long write holds mu.
	incarnation   atomic.Uint64 // The store's incarnation when progress was loaded.
	inInitialCopy atomic.Bool
	peer          atomic.Pointer[Peer]

	// mu guards the fields below. It is held across a write to the store, so that
	// versions of the progress are stored in the order in which they were made.
	mu            sync.Mutex
	progress      progress
	pendingResync resyncMode
}

// Options configure all the links of a store.
type Options struct {
	// TombstoneGrace is how long the store keeps tombstones.
	TombstoneGrace time.Duration
	// MaxClockSkew is how far a peer's stamps may be ahead of this node's clock.
	MaxClockSkew time.Duration
	// OnReplaced is called when a link's COPY has replaced the store's rows. That may
	// have removed rows that only the other peers had sent, so the callback must make
	// each of the other links copy again.
	OnReplaced func(by *Link)
	// Now replaces time.Now in tests.
	Now func() time.Time
}

// resyncMode is the kind of resync that has been requested for a link's next COPY.
type resyncMode int

const (
	noResync resyncMode = iota
	// resyncMerge merges the peer's rows, even if deleted rows could come back.
	resyncMerge
	// resyncReplace discards the store's rows in favour of the peer's.
	resyncReplace
)

// Open returns a link for each name, with the progress that the store has saved for it.
func Open(store *engine.Engine, names []string, options Options) ([]*Link, error) {
	if options.Now == nil {
		options.Now = time.Now
	}

	var links []*Link
	shared := latestWrites{}
	for _, name := range names {
		link := &Link{store: store, name: name, allNames: names, options: options, latestWrites: shared}
		if err := link.load(); err != nil {
			return nil, err
		}
		links = append(links, link)
	}
	return links, nil
}

// load reads the link's progress from the store. If the store may lack rows that
// the checkpoint claims, it resets the checkpoint, which makes the sink copy again.
func (l *Link) load() error {
	// The incarnation is read before the progress. If the store is reopened in
	// between, the link later finds that this incarnation has ended, and loads again.
	incarnation := l.store.State().Incarnation

	return l.store.Read(func(v *engine.View) error {
		p, err := loadProgress(v, l.name)
		if err := cmp.Or(v.Err(), err); err != nil {
			return fmt.Errorf("cannot read the progress of mirror %s: %w", l.name, err)
		}
		l.inInitialCopy.Store(!p.checkpoint.Complete() && isInInitialCopy(v, l.name))

		// Another link may have replaced the store's rows since this one last copied.
		// The resync that Options.OnReplaced then requests is kept only in memory, so it
		// is requested again here.
		replaced := p.checkpoint.Dataset != 0 && p.replacements != loadReplacements(v)
		if replaced && l.pendingResync == noResync {
			l.pendingResync = resyncMerge
		}
		state := v.State()
		rebuilt := !state.History.Contains(p.localPosition, state.Position)
		if replaced || rebuilt {
			p.checkpoint = binlog.Checkpoint{Dataset: p.checkpoint.Dataset, Gaps: p.checkpoint.Gaps}
		}

		l.setProgress(p)
		l.incarnation.Store(uint64(incarnation))
		return nil
	})
}

// setProgress updates the progress in memory. l.mu must be held, unless the link is
// not shared yet.
func (l *Link) setProgress(p progress) {
	l.progress = p
	l.peer.Store(&Peer{Feed: l.name, Dataset: p.checkpoint.Dataset, CaughtUp: time.UnixMilli(p.caughtUp)})
}

func (l *Link) currentProgress() progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.progress
}

// checkIncarnation fails if the store may have lost writes since the progress was loaded.
func (l *Link) checkIncarnation(state engine.State) error {
	return state.RequireIncarnation(engine.Incarnation(l.incarnation.Load()))
}

// Peer describes the link for the mirror's replicas.
func (l *Link) Peer() Peer { return *l.peer.Load() }

// HasMerged reports whether the link has ever merged a batch from its peer.
func (l *Link) HasMerged() bool { return l.Peer().Dataset != 0 }

// Conflicts returns how many of the peer's writes conflicted with a local value.
func (l *Link) Conflicts() uint64 { return l.currentProgress().conflicts }

// Probe implements sink.Prober. It fails once the store may have lost writes that
// the link has merged. The sink then calls Checkpoint again.
func (l *Link) Probe(context.Context) error { return l.checkIncarnation(l.store.State()) }

// Checkpoint implements sink.Target. If the store may have lost writes, it reads the
// progress from the store again.
func (l *Link) Checkpoint(ctx context.Context) (binlog.Checkpoint, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Probe(ctx) != nil {
		if err := l.load(); err != nil {
			return binlog.Checkpoint{}, err
		}
	}
	return l.progress.checkpoint, nil
}

// Scan implements sink.Scanner, so that a COPY can skip the ranges whose digests
// match the peer's. Local writes during the COPY do not make that unsafe: once the
// store has held the peer's rows of a range, merging them would change nothing.
func (l *Link) Scan(_ context.Context, after binlog.Key, visit func(binlog.Row) bool) error {
	_, err := l.store.ScanAll(after, visit)
	return err
}

// AllowNextCopy lets the next COPY pass the guards that keep deleted rows from coming
// back. With replace, that COPY replaces the store's rows with the peer's instead of
// merging them. The caller must still make the sink begin the COPY.
func (l *Link) AllowNextCopy(replace bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pendingResync = resyncMerge
	if replace {
		l.pendingResync = resyncReplace
	}
}

// StopReason returns an error if the link has been behind for so long that it will
// merge nothing more until the operator asks for a resync.
func (l *Link) StopReason() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pendingResync != noResync {
		return nil
	}
	return checkTimeApart(l.progress.caughtUp, l.options.Now(), l.options.TombstoneGrace)
}

// RecordCaughtUp records that the store has every write that the peer had at the
// given time. It does nothing during a COPY. It also does nothing for a link that
// has been behind for too long, because only a resync may restart such a link.
func (l *Link) RecordCaughtUp(at time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.progress
	if !p.checkpoint.Complete() || checkTimeApart(p.caughtUp, at, l.options.TombstoneGrace) != nil {
		return nil
	}

	p.caughtUp = max(p.caughtUp, at.UnixMilli())
	_, err := l.store.Write(func(tx *engine.Tx) error {
		if err := l.checkIncarnation(tx.State()); err != nil {
			return err
		}
		p.save(tx, l.name)
		saveCaughtUp(tx, p.checkpoint.Dataset, p.caughtUp)
		return nil
	})
	if err != nil {
		return err
	}
	l.setProgress(p)
	return nil
}
