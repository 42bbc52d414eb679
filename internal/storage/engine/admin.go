package engine

import (
	"context"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file has what an operator asks of LevelDB itself: sizes, statistics and
// manual compaction.

// DiskSize estimates the bytes on disk of the rows whose keys are greater than after
// and at most through. Writes that are not yet in a table file do not count.
func (e *Engine) DiskSize(after, through binlog.Key) (int64, error) {
	db := e.db.Acquire()
	defer db.Release()

	rows := rowRange(after, through)
	if isEmptyRange(rows) {
		return 0, nil
	}
	sizes, err := db.SizeOf([]leveldb.Range{rows})
	return sizes.Sum(), err
}

// Stats returns LevelDB's counters.
func (e *Engine) Stats() (leveldb.Stats, error) {
	db := e.db.Acquire()
	defer db.Release()

	var stats leveldb.Stats
	err := db.Stats(&stats)
	return stats, err
}

// Compact rewrites the whole store, which frees the space of deleted data. Reads and
// writes continue meanwhile.
func (e *Engine) Compact() error {
	// The handle is released before it is used, so that Close does not wait for a
	// long compaction. Closing the database ends the compaction with an error.
	db := e.db.Acquire()
	db.Release()
	return db.CompactRange(leveldb.Range{})
}

// CompactUntil is like Compact, but returns ErrClosed as soon as ctx ends. The
// compaction then continues in the background until it is done or the engine is closed.
func (e *Engine) CompactUntil(ctx context.Context) error {
	done := make(chan error, 1)
	e.compactions.Go(func() { done <- e.Compact() })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ErrClosed
	}
}
