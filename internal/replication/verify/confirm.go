package verify

import (
	"context"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file tells a row that really differs from a row whose latest write has yet to
// be replicated. Each suspect is read four times. Before each reading but the first,
// the comparison waits for replication to deliver what the previous reading saw:
//
//  1. on the source, which is the reading that made the row a suspect;
//  2. locally, after Catchup;
//  3. on the source again, after Deliver;
//  4. locally again, after Catchup.
//
// A row's stamp never repeats, so a row that reads the same twice was not written in
// between. A suspect differs if neither side has changed and the two still disagree.
// A suspect that was written meanwhile is dropped. Every change carries the whole
// row, so that write overwrites any difference.

// confirmSuspects takes readings 2 to 4, reports the suspects that really differ,
// and empties the list of suspects.
func (c *Comparison) confirmSuspects(ctx context.Context) error {
	defer func() {
		c.ranges = nil
		c.suspectBytes = 0
	}()

	err := c.filterByLocalRead(ctx, func(s *suspect, local uint64) bool {
		s.localFingerprint = local
		return local != s.sourceFingerprint
	})
	if err != nil || len(c.ranges) == 0 {
		return err
	}

	if err := c.dropChangedOnSource(ctx); err != nil {
		return err
	}

	unchangedLocally := func(s *suspect, local uint64) bool { return local == s.localFingerprint }
	if err := c.filterByLocalRead(ctx, unchangedLocally); err != nil {
		return err
	}

	for _, r := range c.ranges {
		for _, s := range r.suspects {
			c.OnDifference(s.key, s.difference())
		}
	}
	return nil
}

// filterByLocalRead waits for the store to catch up, reads each suspect locally, and
// keeps the suspects for which keep returns true. It drops the ranges that end up empty.
func (c *Comparison) filterByLocalRead(ctx context.Context, keep func(s *suspect, local uint64) bool) error {
	if err := c.Catchup(ctx); err != nil {
		return err
	}
	return c.Store.Read(func(v *engine.View) error {
		for i, r := range c.ranges {
			kept := r.suspects[:0]
			for _, s := range r.suspects {
				if keep(&s, readLocalFingerprint(v, s.key)) {
					kept = append(kept, s)
				}
			}
			c.ranges[i].suspects = kept
		}
		c.ranges = slices.DeleteFunc(c.ranges, func(r suspectRange) bool { return len(r.suspects) == 0 })
		return nil
	})
}

// dropChangedOnSource waits for the store's writes to reach the source, reads each
// suspect there again, and drops the suspects that have changed.
func (c *Comparison) dropChangedOnSource(ctx context.Context) error {
	if err := c.Deliver(ctx); err != nil {
		return err
	}

	// The source serves one request for each sink name. Under the same name, these
	// requests would make it drop the one that Run has open.
	client := c.Source
	client.SkipTombstones = true
	client.Sink += " again"

	for i, r := range c.ranges {
		fingerprints := map[string]uint64{}
		lastKey := r.suspects[len(r.suspects)-1].key
		err := client.Fetch(ctx, r.after, lastKey, func(row binlog.Row) {
			fingerprints[string(row.Key)] = fingerprint(row)
		})
		if err != nil {
			return err
		}
		c.ranges[i].suspects = slices.DeleteFunc(r.suspects, func(s suspect) bool {
			return fingerprints[string(s.key)] != s.sourceFingerprint
		})
	}
	return nil
}

func readLocalFingerprint(v *engine.View, key binlog.Key) uint64 {
	if row, ok := v.StoredIfIntact(key); ok {
		return fingerprint(row)
	}
	return absent
}

// difference says in which way a confirmed suspect differs.
func (s suspect) difference() string {
	switch {
	case s.localFingerprint == absent:
		return Missing
	case s.sourceFingerprint == absent:
		return Extra
	default:
		return Different
	}
}
