package sidecar

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file moves records from SSDB's stream to the applier. One goroutine receives
// them in batches and another writes them, so that the network and the disk work at
// the same time.

const (
	// maxBatchBytes is the size at which a batch is handed on although more records
	// have arrived.
	maxBatchBytes = 128 << 10
	// stallTimeout is a little less than the 3 s between the noops of an idle SSDB, so
	// that two noops in a row are enough to show a stall.
	stallTimeout = 2500 * time.Millisecond
)

// A recordBatch holds records with their own copy of their keys and values.
type recordBatch struct {
	records []format.Record
	data    []byte
}

// add copies a record into the batch, since the connection reuses its read buffer.
func (b *recordBatch) add(rec format.Record) {
	keyStart := len(b.data)
	b.data = append(b.data, rec.Key...)
	valueStart := len(b.data)
	b.data = append(b.data, rec.Value...)

	rec.Key = slices.Clip(b.data[keyStart:valueStart])
	rec.Value = slices.Clip(b.data[valueStart:])
	b.records = append(b.records, rec)
}

func (b *recordBatch) isFull() bool {
	return len(b.data) >= maxBatchBytes || len(b.records) >= stepRows
}

// next returns an empty batch with room for a little more than b holds.
func (b *recordBatch) next() recordBatch {
	return recordBatch{
		records: make([]format.Record, 0, len(b.records)),
		data:    make([]byte, 0, min(len(b.data), maxBatchBytes)*9/8),
	}
}

// receiveRecords sends the sync140 request that is buffered in conn, and then reads
// the stream. It hands a batch on when that is full, or when no more has arrived.
func receiveRecords(ctx context.Context, conn *ssdbConn, batches chan<- recordBatch) error {
	conn.extendDeadline()
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("lost the connection to SSDB: %w", err)
	}

	var batch recordBatch
	for {
		packet, err := conn.Receive()
		if err != nil {
			return fmt.Errorf("lost the connection to SSDB: %w", err)
		}
		rec, err := format.ParseRecord(packet)
		if err != nil {
			if len(packet) == 2 && string(packet[0]) == "error" {
				return fmt.Errorf("the upstream refuses sync140: %.300q", packet[1])
			}
			return err
		}

		batch.add(rec)
		if conn.Buffered() > 0 && !batch.isFull() {
			continue
		}
		select {
		case <-ctx.Done():
			return nil
		case batches <- batch:
		}
		batch = batch.next()
		conn.extendDeadline()
	}
}

// applyBatches writes the received records to the store until ctx ends.
func (f *Follower) applyBatches(ctx context.Context, batches <-chan recordBatch) error {
	var stall stallDetector
	for {
		var records []format.Record
		select {
		case <-ctx.Done():
			return nil
		case batch := <-batches:
			records = batch.records
		}
		// Take the batches that are already waiting too, so that they share a write.
		for range len(batches) {
			records = append(records, (<-batches).records...)
		}

		if stall.observe(records, f.Status()) {
			return fmt.Errorf("SSDB's log has lost the records after seq %d, "+
				"as happens with clear_binlog and flushdb: %w", stall.seq, errCopyAgain)
		}

		for len(records) > 0 && ctx.Err() == nil {
			f.mu.Lock()
			err := f.write(func(tx *engine.Tx) (err error) {
				records, err = f.applier.apply(tx, records)
				return err
			})
			f.mu.Unlock()
			if err != nil {
				return err
			}
		}
	}
}

// A stallDetector notices that SSDB sends only noops although its max_seq is ahead
// of ours. That happens when the log is cleared before we have read its last
// records. SSDB itself would report the gap only after its next write.
type stallDetector struct {
	// seq is our position when the noops began, and since is when that was.
	seq   uint64
	since time.Time
}

// observe takes the next records and the status before they are applied, and
// reports whether the stream has stalled.
func (d *stallDetector) observe(records []format.Record, status Status) (stalled bool) {
	hasData := slices.ContainsFunc(records, func(rec format.Record) bool { return rec.Type != format.Noop })
	switch {
	case hasData || status.Lag() == 0:
		*d = stallDetector{}
	case d.since.IsZero() || status.Seq != d.seq:
		*d = stallDetector{seq: status.Seq, since: time.Now()}
	default:
		return time.Since(d.since) > stallTimeout
	}
	return false
}
