// Package verify finds the rows in which a store differs from the source of the
// feed that it follows, while both go on taking writes.
//
// It works in two phases. The first, in this file, compares digests of key ranges
// as a COPY does, and collects the keys whose rows disagree. These are only
// suspects, because a write may be on its way from one side to the other. The
// second phase, in confirm.go, reads each suspect again until it is certain.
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

// The ways in which a row can differ. "Here" is the local store.
const (
	Missing   = "missing here"
	Extra     = "only here"
	Different = "different"
)

const (
	// maxSuspectBytes is how much memory the suspects may take before they are confirmed.
	maxSuspectBytes = 1 << 20
	// suspectOverhead is the size of a suspect without the bytes of its key.
	suspectOverhead = 40
)

// Comparison is one pass over all the rows of a store and of its source.
type Comparison struct {
	Store *engine.Engine
	// Source reads the source's rows. Its Conn, Subject and Sink must be set.
	Source chunk.Client
	// Catchup returns once the store has every write that the source had at the call.
	Catchup func(context.Context) error
	// Deliver returns once the source has every write of the store's that it will
	// ever get. There is something to wait for only if the two are mirrors.
	Deliver func(context.Context) error
	// Pace is called after each chunk with the part that is done, from 0 to 1. It may
	// sleep to slow the comparison down. An error from it ends the comparison.
	Pace func(done float64) error
	// OnDifference is called for each row that differs, with Missing, Extra or Different.
	OnDifference func(key binlog.Key, how string)

	// ranges are the suspects that await confirmation, and suspectBytes is their size.
	ranges       []suspectRange
	suspectBytes int
}

// suspectRange holds the suspects from one range of keys, in key order. One request
// to the source reads them all again.
type suspectRange struct {
	// after is the key that the range begins after.
	after    binlog.Key
	suspects []suspect
}

// suspect is a key whose rows disagreed, with the first reading of each side.
type suspect struct {
	key               binlog.Key
	sourceFingerprint uint64
	localFingerprint  uint64
}

// absent is the fingerprint of a row that does not exist.
const absent = 0

// fingerprint hashes a row's value, stamps and tallies. Its lowest bit is set, so
// that it never equals absent.
func fingerprint(row binlog.Row) uint64 { return xxhash.Sum64(row.AppendState(nil)) | 1 }

// Run compares every row, and calls OnDifference for each one that differs.
// Tombstones are left out, and a local row that cannot be decoded counts as absent.
func (c *Comparison) Run(ctx context.Context) error {
	client := c.Source
	client.SkipTombstones = true
	client.Scan = func(_ context.Context, after binlog.Key, visit func(binlog.Row) bool) error {
		return c.Store.Read(func(v *engine.View) error {
			v.ScanIntactRows(after, visit)
			return nil
		})
	}

	var chunkErr error
	err := client.Run(ctx, nil, func(next chunk.Chunk) bool {
		chunkErr = c.compareChunk(ctx, next)
		return chunkErr == nil
	})
	return cmp.Or(chunkErr, err)
}

// compareChunk handles one reply of the source. Its spans hold the source's rows in
// the ranges whose digests did not match.
func (c *Comparison) compareChunk(ctx context.Context, next chunk.Chunk) error {
	err := c.Store.Read(func(v *engine.View) error {
		for _, span := range next.Spans {
			c.collectSuspects(v, span)
		}
		return nil
	})
	if err != nil {
		return err
	}

	if c.suspectBytes >= maxSuspectBytes || next.Through.IsEnd() {
		if err := c.confirmSuspects(ctx); err != nil {
			return err
		}
	}
	return c.Pace(float64(next.ProgressPermille) / 1000)
}

// collectSuspects walks the source's rows in a span and the local rows side by side,
// and records each key at which they disagree.
func (c *Comparison) collectSuspects(v *engine.View, span binlog.Span) {
	found := suspectRange{after: slices.Clone(span.After)}
	add := func(key binlog.Key, sourceFingerprint uint64) {
		found.suspects = append(found.suspects, suspect{key: slices.Clone(key), sourceFingerprint: sourceFingerprint})
		c.suspectBytes += len(key) + suspectOverhead
	}

	sourceRows := span.Rows
	v.ScanIntactRows(span.After, func(local binlog.Row) bool {
		if local.Key.Compare(span.Through) > 0 {
			return false
		}
		// Source rows that sort before this local row are missing from the store.
		for len(sourceRows) > 0 && sourceRows[0].Key.Compare(local.Key) < 0 {
			add(sourceRows[0].Key, fingerprint(sourceRows[0]))
			sourceRows = sourceRows[1:]
		}
		if len(sourceRows) == 0 || sourceRows[0].Key.Compare(local.Key) != 0 {
			add(local.Key, absent)
			return true
		}
		if !sourceRows[0].Equal(local) {
			add(local.Key, fingerprint(sourceRows[0]))
		}
		sourceRows = sourceRows[1:]
		return true
	})
	// So are the source rows that sort after the last local row.
	for _, row := range sourceRows {
		add(row.Key, fingerprint(row))
	}

	if len(found.suspects) > 0 {
		c.ranges = append(c.ranges, found)
	}
}
