package engine

import (
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// The outbox is the store's log of recent commits, from which the feed is published. A
// commit is stored in the same batch as its rows, so neither can exist without the other.
//
// Each commit is one record, stored under the position that it follows. A record is the
// commit's header, uncompressed, and then its changes, compressed with S2.
//
// This file appends to the outbox. outbox_read.go reads it, and outbox_trim.go deletes
// old records.

var commitHeaderSize = len(binlog.Commit{}.AppendHeader(nil))

// commit turns the changes so far into one commit of this node, which ends in epoch. To
// open a new epoch, call it with that epoch and no changes.
func (tx *Tx) commit(epoch binlog.Epoch) {
	tx.appendToOutbox(binlog.Commit{
		Prev:     tx.state.Position,
		End:      binlog.Position{Epoch: epoch, Seq: tx.Seq()},
		Time:     tx.nowNanos,
		Node:     tx.state.Node,
		Mirrored: tx.state.Mirrored,
		Level:    tx.state.Level,
	})
}

// appendToOutbox stores a record with the commit's header and the changes in tx.changes,
// and moves the store to the commit's end.
func (tx *Tx) appendToOutbox(commit binlog.Commit) {
	// The changes are compressed straight into the spare capacity after the header.
	record := commit.AppendHeader(tx.scratch[:0])
	record = slices.Grow(record, s2.MaxEncodedLen(len(tx.changes)))
	compressed := s2.Encode(record[commitHeaderSize:cap(record)], tx.changes)
	record = record[:commitHeaderSize+len(compressed)]
	tx.scratch = record

	key := outboxKey(tx.state.outboxGeneration, commit.Prev)
	tx.overlay.put(key, record)
	tx.state.OutboxBytes += int64(len(key) + len(record))

	tx.changes = tx.changes[:0]
	tx.changeCount = 0
	tx.advancePosition(commit)
}

// advancePosition moves the store to the commit's end. If the commit opens an epoch, that
// is added to the History.
func (tx *Tx) advancePosition(commit binlog.Commit) {
	if commit.End.Epoch != tx.state.Position.Epoch {
		epochStart := binlog.Position{Epoch: commit.End.Epoch, Seq: commit.Prev.Seq}
		tx.setHistory(tx.state.History.Extend(epochStart))
	}
	tx.state.Position = commit.End
	tx.state.CommitTime = commit.Time
}

// DropOutbox discards the commits so far. Sinks that still need them catch up by COPY.
func (tx *Tx) DropOutbox() {
	tx.dropOutbox()
	tx.forceStateWrite()
}

// dropOutbox empties the outbox in constant time, by starting a new generation of keys.
// Maintenance deletes the old generation's records later; see deleteDroppedOutboxes.
func (tx *Tx) dropOutbox() {
	if tx.state.OutboxBytes > 0 {
		tx.state.outboxGeneration++
	}
	tx.state.Oldest = tx.state.Position
	tx.state.OutboxBytes = 0
}
