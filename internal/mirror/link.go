// Package mirror merges peers' feeds into a master's own store.
package mirror

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/engine"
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
	store   *engine.Engine
	name    string
	options Options
	heard   heard // shared by the store's links, and used only within a Write

	mu sync.Mutex // held across a write, so that notes are stored in order
	progress
	order order
}

// order is a resync that the next COPY takes up.
type order int

const (
	noOrder order = iota
	mergeOrder
	replaceOrder
)

// Open returns a link for each name, with the progress that store has of it.
func Open(store *engine.Engine, names []string, o Options) (links []*Link, err error) {
	if o.Now == nil {
		o.Now = time.Now
	}
	shared := heard{}
	err = store.Read(func(v *engine.View) error {
		for _, name := range names {
			p, err := loadProgress(v, name)
			if err != nil {
				return fmt.Errorf("cannot read how far mirror %s has come: %w", name, err)
			}
			l := &Link{store: store, name: name, options: o, heard: shared, progress: p}
			s, replaced := v.State(), p.at.Dataset != 0 && p.replacements != replacements(v)
			if replaced {
				l.order = mergeOrder
			}
			if replaced || !s.History.Contains(p.own, s.Position) {
				l.at = binlog.Checkpoint{Dataset: p.at.Dataset, Gaps: p.at.Gaps}
			}
			links = append(links, l)
		}
		return nil
	})
	return links, err
}

func (l *Link) snapshot() progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.progress
}

// Checkpoint implements sink.Target.
func (l *Link) Checkpoint(context.Context) (binlog.Checkpoint, error) { return l.snapshot().at, nil }

// Conflicts counts the peer's writes that met a concurrent one here.
func (l *Link) Conflicts() uint64 { return l.snapshot().conflicts }

// Scan implements sink.Scanner. A range whose digest matches needs no merge,
// whatever is written to it afterwards.
func (l *Link) Scan(_ context.Context, after binlog.Key, visit func(binlog.Row) bool) error {
	return l.store.Read(func(v *engine.View) error {
		v.ScanRows(after, binlog.EndKey(), true, visit)
		return nil
	})
}

// Allow lets the next COPY pass the guards against old data. With replace, that
// COPY makes this store's rows the peer's instead of merging them.
func (l *Link) Allow(replace bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.order = mergeOrder; replace {
		l.order = replaceOrder
	}
}

// Stale returns why the link has stopped merging for good, or nil.
func (l *Link) Stale() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.order != noOrder {
		return nil
	}
	return checkAge(l.caughtUp, l.options.Now(), l.options.Grace)
}

// CaughtUp notes that this store has all that the peer had at since.
func (l *Link) CaughtUp(since time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.progress
	if !p.at.Complete() || checkAge(p.caughtUp, since, l.options.Grace) != nil {
		return nil
	}
	p.caughtUp = max(p.caughtUp, since.UnixMilli())
	_, err := l.store.Write(func(tx *engine.Tx) error { p.save(tx, l.name, true); return nil })
	if err == nil {
		l.progress = p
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
	now, p := l.options.Now(), l.progress
	_, err = l.store.Write(func(tx *engine.Tx) error {
		own := tx.State()
		if !own.Leading {
			return engine.ErrNotLeading
		}
		if b.Reset {
			p.open(b, l.order, caughtUp(&tx.View, b.Checkpoint.Dataset), now)
			p.replacements = replacements(&tx.View)
		}
		err := cmp.Or(checkPeer(b, own.Node), checkAge(p.caughtUp, now, l.options.Grace), checkClock(b, now, l.options.MaxSkew))
		if err != nil {
			return err
		}
		if err := tx.NeedLevel(b.Checkpoint.Level); err != nil {
			return err
		}
		p.conflicts += l.mergeCommits(tx, b.Commits)
		if p.replacing {
			tx.Adopt(b.Spans, b.Node)
		} else if err := l.mergeSpans(tx, b, &p, now); err != nil {
			return err
		}
		if replaced = p.replacing && b.Synced; replaced {
			p.replacements = countReplacement(tx)
		}
		if p.at, p.own = b.Checkpoint, tx.Reached(); b.Synced {
			p.replacing, p.rewound = false, false
		}
		p.save(tx, l.name, b.Reset)
		return nil
	})
	if err != nil {
		return false, fmt.Errorf("not merging: %w", err)
	}
	if l.progress = p; b.Reset {
		l.order = noOrder
	}
	return replaced, nil
}

func (l *Link) mergeCommits(tx *engine.Tx, commits []binlog.Commit) (conflicts uint64) {
	for _, c := range commits {
		for _, change := range c.Changes {
			firstHand := change.Origin == 0
			change.Origin = cmp.Or(change.Origin, c.Node)
			if old := tx.Merge(change); l.heard.crossed(old, change, firstHand) {
				conflicts++
			}
			l.heard.note(change.Row.Stamp)
		}
	}
	return conflicts
}

func (l *Link) mergeSpans(tx *engine.Tx, b binlog.Batch, p *progress, now time.Time) error {
	for _, span := range b.Spans {
		for _, row := range span.Rows {
			old := tx.Merge(binlog.Change{Op: row.Op(), Row: row, Origin: b.Node})
			if p.rewound {
				if err := checkRevival(old, row, now, l.options.Grace); err != nil {
					return err
				}
			}
			if l.heard.crossedApart(old, row, p.parted) {
				p.conflicts++
			}
		}
	}
	return nil
}
