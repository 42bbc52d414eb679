// Package mirror merges a peer's feed into a master's own store.
package mirror

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/codec"
	"github.com/ssdbjet/ssdbjet/internal/engine"
)

// Options configure a Link.
type Options struct {
	// Name identifies the link among the store's notes.
	Name string
	// Grace is how long the store keeps tombstones.
	Grace time.Duration
	// MaxSkew is how far a peer's stamps may be ahead of this node's clock.
	MaxSkew time.Duration
	// Replaced is called when a COPY that replaces has ended.
	Replaced func()
	// Now replaces time.Now.
	Now func() time.Time
}

// Link is a sink's target that merges, in COPY as in SYNC, and never replaces
// unless it is told to.
type Link struct {
	store   *engine.Engine
	options Options

	mu sync.Mutex // held across a write, so that notes are stored in order
	progress
	order *bool // a resync that the next COPY takes up; true replaces
}

// progress is what a link stores, atomically with what it has merged.
type progress struct {
	at binlog.Checkpoint
	// epoch is this store's own at the time. If that has left its history, the
	// store was rebuilt from another and may lack what at claims.
	epoch     binlog.Position
	conflicts uint64
	replacing bool
	// caughtUp is when this store last had all of the peer's, in Unix
	// milliseconds. It is stored by the peer's dataset, whatever its URL.
	caughtUp int64
}

const noteVersion = 1

// Open returns the link with the progress that store has of it.
func Open(store *engine.Engine, o Options) (*Link, error) {
	if o.Now == nil {
		o.Now = time.Now
	}
	l := &Link{store: store, options: o}
	return l, store.Read(func(v *engine.View) error {
		note := v.Note(l.noteName())
		if note == nil {
			return nil
		}
		in := codec.NewReader(note)
		in.Version("mirror link", noteVersion)
		l.epoch = binlog.Position{Epoch: binlog.Epoch(in.Uint64()), Seq: in.Uint64()}
		l.conflicts, l.replacing = in.Uint64(), in.Bool()
		in.Fail(l.at.UnmarshalBinary(in.Rest()))
		l.caughtUp = caughtUp(v, l.at.Dataset)
		if s := v.State(); !s.History.Contains(l.epoch, s.Position) {
			l.at = binlog.Checkpoint{Dataset: l.at.Dataset, Gaps: l.at.Gaps}
		}
		return in.Err()
	})
}

func (l *Link) noteName() string { return "mirror/link/" + l.options.Name }

func peerNote(peer binlog.DatasetID) string { return "mirror/peer/" + peer.String() }

func caughtUp(v *engine.View, peer binlog.DatasetID) int64 {
	in := codec.NewReader(v.Note(peerNote(peer)))
	return int64(in.Uint64()) // 0 for a peer never met
}

func (l *Link) save(tx *engine.Tx, p progress) {
	note := []byte{noteVersion}
	for _, n := range [...]uint64{uint64(p.epoch.Epoch), p.epoch.Seq, p.conflicts} {
		note = binary.BigEndian.AppendUint64(note, n)
	}
	note, _ = p.at.AppendBinary(codec.AppendBool(note, p.replacing))
	tx.SetNote(l.noteName(), note)
	if p.caughtUp != l.caughtUp || p.at.Dataset != l.at.Dataset {
		tx.SetNote(peerNote(p.at.Dataset), binary.BigEndian.AppendUint64(nil, uint64(p.caughtUp)))
	}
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

// Allow lets the next COPY pass the guard against old data. With replace, that
// COPY makes this store's rows the peer's instead of merging them.
func (l *Link) Allow(replace bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.order = &replace
}

// Stale returns why the link has stopped merging for good, or nil.
func (l *Link) Stale() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.order != nil {
		return nil
	}
	return checkAge(l.caughtUp, l.options.Now(), l.options.Grace)
}

// CaughtUp notes that this store has all that the peer had at since.
func (l *Link) CaughtUp(since time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.progress
	if p.at.Dataset == 0 || checkAge(p.caughtUp, since, l.options.Grace) != nil {
		return nil
	}
	p.caughtUp = max(p.caughtUp, since.UnixMilli())
	_, err := l.store.Write(func(tx *engine.Tx) error { l.save(tx, p); return nil })
	if err == nil {
		l.progress = p
	}
	return err
}

// Apply implements sink.Target.
func (l *Link) Apply(_ context.Context, b binlog.Batch) error {
	replaced, err := l.apply(b)
	if replaced && l.options.Replaced != nil {
		l.options.Replaced()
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
			p.caughtUp = cmp.Or(caughtUp(&tx.View, b.Checkpoint.Dataset), now.UnixMilli())
		}
		if b.Reset && l.order != nil {
			p.caughtUp, p.replacing = now.UnixMilli(), *l.order
		}
		if err := cmp.Or(checkPeer(b, own.Node), checkAge(p.caughtUp, now, l.options.Grace), checkClock(b, now, l.options.MaxSkew)); err != nil {
			return err
		}
		p.conflicts += merge(tx, b, p, own.Author())
		replaced = p.replacing && b.Synced
		p.at, p.epoch, p.replacing = b.Checkpoint, own.Position, p.replacing && !replaced
		l.save(tx, p)
		return nil
	})
	if err != nil {
		return false, fmt.Errorf("not merging: %w", err)
	}
	if l.progress = p; b.Reset {
		l.order = nil
	}
	return replaced, nil
}

func merge(tx *engine.Tx, b binlog.Batch, p progress, author binlog.NodeID) (conflicts uint64) {
	for _, c := range b.Commits {
		for _, change := range c.Changes {
			firstHand := change.Origin == 0
			change.Origin = cmp.Or(change.Origin, c.Node)
			if old := tx.Merge(change); crossed(old, change, firstHand, author) {
				conflicts++
			}
		}
	}
	if p.replacing {
		tx.Adopt(b.Spans, b.Node)
		return conflicts
	}
	for _, span := range b.Spans {
		for _, row := range span.Rows {
			if old := tx.Merge(binlog.Change{Op: row.Op(), Row: row, Origin: b.Node}); crossedApart(old, row, p.caughtUp) {
				conflicts++
			}
		}
	}
	return conflicts
}
