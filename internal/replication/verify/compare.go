// Package verify finds the rows in which a store differs from its feed's source,
// while both take writes.
//
// A digest walk yields suspects. Each is then read four times, in an order that
// replication enforces: there, here, there, here. A row's stamp never repeats, so
// one that reads the same twice was not written in between. A suspect differs if
// neither side has changed and they still disagree. One that was written is let
// go, since every change carries the whole row.
package verify

import (
	"cmp"
	"context"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/chunk"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// The ways in which a row can differ.
const (
	Missing   = "missing here"
	Extra     = "only here"
	Different = "different"
)

// batchBytes is how much of suspects' keys is gathered before they are tried.
const batchBytes = 1 << 20

// Comparison is one walk over a store and its source.
type Comparison struct {
	Store *engine.Engine
	// Source needs its Conn, Subject and Sink.
	Source chunk.Client
	// Catchup returns once the store has all that the source had at the call, and
	// Deliver once the source has all that it will get of the store's.
	Catchup, Deliver func(context.Context) error
	// Pace is told the progress, from 0 to 1; its error ends the walk.
	Pace         func(done float64) error
	OnDifference func(key binlog.Key, how string)

	ranges       []suspectRange
	suspectBytes int
}

// suspectRange are keys in order, which one request for the rows above after covers.
type suspectRange struct {
	after binlog.Key
	rows  []suspect
}

// suspect holds the first reading of each side, as a fingerprint.
type suspect struct {
	key                                 binlog.Key
	sourceFingerprint, localFingerprint uint64
}

const absent = 0

func fingerprint(row binlog.Row) uint64 { return xxhash.Sum64(row.AppendState(nil)) | 1 }

func readLocalFingerprint(v *engine.View, key binlog.Key) uint64 {
	if row, ok := v.StoredIfIntact(key); ok {
		return fingerprint(row)
	}
	return absent
}

// Run walks to the last key.
func (c *Comparison) Run(ctx context.Context) error {
	walker := c.Source
	walker.Live = true
	walker.Scan = func(_ context.Context, after binlog.Key, visit func(binlog.Row) bool) error {
		return c.Store.Read(func(v *engine.View) error {
			v.ScanIntactRows(after, visit)
			return nil
		})
	}
	var stop error
	err := walker.Run(ctx, nil, func(ch chunk.Chunk) bool {
		stop = c.Store.Read(func(v *engine.View) error {
			for _, span := range ch.Spans {
				c.collectSuspects(v, span)
			}
			return nil
		})
		if stop == nil && (c.suspectBytes >= batchBytes || ch.Through.IsEnd()) {
			stop = c.confirmSuspects(ctx)
		}
		if stop == nil {
			stop = c.Pace(float64(ch.Permille) / 1000)
		}
		return stop == nil
	})
	return cmp.Or(stop, err)
}

// collectSuspects notes the keys at which the store is not as the source's span.
func (c *Comparison) collectSuspects(v *engine.View, span binlog.Span) {
	group := suspectRange{after: slices.Clone(span.After)}
	theirs := span.Rows
	add := func(key binlog.Key, there uint64) {
		group.rows, c.suspectBytes = append(group.rows, suspect{key: slices.Clone(key), sourceFingerprint: there}), c.suspectBytes+len(key)+40
	}
	v.ScanIntactRows(span.After, func(row binlog.Row) bool {
		if row.Key.Compare(span.Through) > 0 {
			return false
		}
		for ; len(theirs) > 0 && theirs[0].Key.Compare(row.Key) < 0; theirs = theirs[1:] {
			add(theirs[0].Key, fingerprint(theirs[0]))
		}
		if len(theirs) == 0 || theirs[0].Key.Compare(row.Key) != 0 {
			add(row.Key, absent)
			return true
		}
		if !theirs[0].Equal(row) {
			add(row.Key, fingerprint(theirs[0]))
		}
		theirs = theirs[1:]
		return true
	})
	for _, row := range theirs {
		add(row.Key, fingerprint(row))
	}
	if len(group.rows) > 0 {
		c.ranges = append(c.ranges, group)
	}
}

// confirmSuspects takes the other three readings, and reports the suspects that are left.
func (c *Comparison) confirmSuspects(ctx context.Context) error {
	defer func() {
		c.ranges = nil
		c.suspectBytes = 0
	}()
	err := c.filterByLocalRead(ctx, func(s *suspect, here uint64) bool {
		s.localFingerprint = here
		return here != s.sourceFingerprint
	})
	if err != nil || len(c.ranges) == 0 {
		return err
	}
	if err := c.Deliver(ctx); err != nil {
		return err
	}
	// Under another name, or the source would drop the walk's own request.
	fetcher := c.Source
	fetcher.Live = true
	fetcher.Sink = fetcher.Sink + " again"
	for i, group := range c.ranges {
		there := map[string]uint64{}
		err := fetcher.Fetch(ctx, group.after, group.rows[len(group.rows)-1].key, func(row binlog.Row) { there[string(row.Key)] = fingerprint(row) })
		if err != nil {
			return err
		}
		c.ranges[i].rows = slices.DeleteFunc(group.rows, func(s suspect) bool { return there[string(s.key)] != s.sourceFingerprint })
	}
	if err := c.filterByLocalRead(ctx, func(s *suspect, here uint64) bool { return here == s.localFingerprint }); err != nil {
		return err
	}
	for _, group := range c.ranges {
		for _, s := range group.rows {
			switch {
			case s.localFingerprint == absent:
				c.OnDifference(s.key, Missing)
			case s.sourceFingerprint == absent:
				c.OnDifference(s.key, Extra)
			default:
				c.OnDifference(s.key, Different)
			}
		}
	}
	return nil
}

// filterByLocalRead catches up, reads each suspect here, and keeps those that keep accepts.
func (c *Comparison) filterByLocalRead(ctx context.Context, keep func(s *suspect, here uint64) bool) error {
	if err := c.Catchup(ctx); err != nil {
		return err
	}
	return c.Store.Read(func(v *engine.View) error {
		for i, group := range c.ranges {
			kept := group.rows[:0]
			for _, s := range group.rows {
				if keep(&s, readLocalFingerprint(v, s.key)) {
					kept = append(kept, s)
				}
			}
			c.ranges[i].rows = kept
		}
		c.ranges = slices.DeleteFunc(c.ranges, func(group suspectRange) bool { return len(group.rows) == 0 })
		return nil
	})
}
