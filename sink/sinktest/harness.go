package sinktest

import (
	"bytes"
	"slices"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/sink"
)

// harness connects the target under test to a modelSource, for one case. A case writes
// to the source, and uses the harness to deliver batches and to restart the target.
type harness struct {
	t      testing.TB
	source *modelSource
	store  Store
	target sink.Target
	// delivered lists the batches that the target has been given since the latest Reset.
	delivered []binlog.Batch
}

// runCase runs one case. Afterwards it checks the target, both before and after a restart.
func runCase(t testing.TB, store Store, run func(*harness)) {
	h := &harness{t: t, source: newModelSource(1), store: store, target: store.Open()}
	if checkpoint := h.targetCheckpoint(); !equalCheckpoints(checkpoint, binlog.Checkpoint{}) {
		t.Fatalf("an empty target has the checkpoint %+v, not the zero one", checkpoint)
	}

	run(h)
	h.syncAndCheck()
	h.restartTarget()
	h.syncAndCheck()
}

func (h *harness) targetCheckpoint() binlog.Checkpoint {
	checkpoint, err := h.target.Checkpoint(h.t.Context())
	if err != nil {
		h.t.Fatalf("Checkpoint: %v", err)
	}
	return checkpoint
}

// deliver gives the target the next batch, unless it would be empty. The batch has the
// waiting commits and, during a COPY, up to copyRows copied rows.
func (h *harness) deliver(copyRows int) {
	batch := h.source.nextBatch(copyRows)
	if batch.Reset {
		h.delivered = nil
	} else if len(batch.Commits) == 0 && len(batch.Spans) == 0 {
		return
	}
	h.delivered = append(h.delivered, batch)
	h.apply(batch)
}

// apply calls the target's Apply, and checks that it does not modify the batch.
func (h *harness) apply(batch binlog.Batch) {
	before := encodeBatch(batch)
	if err := h.target.Apply(h.t.Context(), batch); err != nil {
		h.t.Fatalf("Apply, up to %v and %v: %v", batch.Checkpoint.Position, batch.Checkpoint.Cursor, err)
	}
	if !bytes.Equal(before, encodeBatch(batch)) {
		h.t.Fatal("Apply has changed its batch")
	}
}

// restartTarget opens a new target on the same storage. Its checkpoint may be that of an
// earlier batch, in which case the batches after that one are delivered again.
func (h *harness) restartTarget() {
	h.target = h.store.Open()
	checkpoint := h.targetCheckpoint()

	stored := slices.IndexFunc(h.delivered, func(b binlog.Batch) bool { return equalCheckpoints(b.Checkpoint, checkpoint) })
	if stored < 0 && len(h.delivered) > 0 {
		h.t.Fatalf("after a restart the checkpoint is %+v, which no batch since Reset had; the last had %+v",
			checkpoint, h.delivered[len(h.delivered)-1].Checkpoint)
	}
	for _, batch := range h.delivered[stored+1:] {
		h.apply(batch)
	}
}

// syncAndCheck brings the target up to date, and then compares it with the source.
func (h *harness) syncAndCheck() {
	const rowsPerBatch = 100
	h.deliver(rowsPerBatch)
	for !h.source.sent.Complete() {
		h.deliver(rowsPerBatch)
	}

	rows := h.source.sortedRows()
	h.checkRows(rows)
	if scanner, ok := h.target.(sink.Scanner); ok {
		h.checkScanner(scanner, rows)
	}
}

// commitAndCheckEach first finishes any COPY. It then makes one commit for each change,
// and checks the target after each.
func (h *harness) commitAndCheckEach(changes ...binlog.Change) {
	h.syncAndCheck()
	for _, change := range changes {
		h.source.commit(change)
		h.syncAndCheck()
	}
}

func equalCheckpoints(a, b binlog.Checkpoint) bool {
	encodedA, _ := a.MarshalBinary()
	encodedB, _ := b.MarshalBinary()
	return bytes.Equal(encodedA, encodedB)
}

// encodeBatch returns bytes that change if the batch's checkpoint, commits or rows do.
func encodeBatch(batch binlog.Batch) []byte {
	out, _ := batch.Checkpoint.MarshalBinary()
	for _, commit := range batch.Commits {
		out = commit.Append(out)
	}
	for _, span := range batch.Spans {
		for _, row := range span.Rows {
			out = row.Append(out)
		}
	}
	return out
}
