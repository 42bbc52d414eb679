package sink

import (
	"context"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// Target is where a sink puts a feed. Calls of Checkpoint and Apply never overlap.
// Package sinktest checks an implementation against this contract.
type Target interface {
	// Checkpoint returns the checkpoint of the last batch that is stored, or the
	// zero Checkpoint if there is none. The sink calls it at the start, and after
	// Apply or Probe has failed.
	Checkpoint(context.Context) (binlog.Checkpoint, error)

	// Apply stores a batch. A target that stores the batch's checkpoint atomically with
	// the data gets every change exactly once. One that stores it afterwards gets every
	// change at least once.
	//
	// If the batch has Reset, the target must forget all its rows, unless it is a
	// Scanner. It may keep parts of the batch, but must not change them.
	//
	// After an error the sink shows OUT_OF_SYNC, waits, and goes on from Checkpoint.
	// To give up instead, end the context that was passed to Run.
	Apply(context.Context, binlog.Batch) error
}

// Scanner is a Target that can read its rows back with all their fields, stamps
// included. It keeps its rows on Reset, and COPY then sends only the spans in which they
// differ from the source's.
type Scanner interface {
	Target
	// Scan visits the rows and tombstones above after in key order, until visit
	// returns false. It may be called while Apply or another Scan runs.
	Scan(ctx context.Context, after binlog.Key, visit func(binlog.Row) bool) error
}

// Prober is a Target on another server, which may go away or lose its data while
// the feed is idle.
type Prober interface {
	Target
	// Probe fails unless the last batch is still stored. The sink calls it about
	// once a second between batches, and handles an error as it does one from Apply.
	Probe(context.Context) error
}
