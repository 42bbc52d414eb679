package eventtest

import "github.com/ssdbjet/ssdbjet/binlog"

// This file builds the batches that a test gives to a target.

// Row returns a row of a plain key, a hash or a sorted set. For a plain key, name is
// the key and field is ignored. An empty value gives a deleted row.
func Row(t binlog.Type, name, field, value string) binlog.Row {
	var key binlog.Key
	switch t {
	case binlog.KV:
		key = binlog.KVKey([]byte(name))
	case binlog.Hash:
		key = binlog.HashKey([]byte(name), []byte(field))
	case binlog.ZSet:
		key = binlog.ZSetKey([]byte(name), []byte(field))
	case binlog.Queue:
		panic("eventtest: a queue's item has no field, so build its key with binlog.QueueKey")
	}
	return binlog.Row{Key: key, Value: []byte(value), Deleted: value == ""}
}

// CopyBatch returns one batch that holds an entire COPY of rows, from its reset to its
// end. The rows must be in key order.
func CopyBatch(rows ...binlog.Row) binlog.Batch {
	return binlog.Batch{
		Reset:      true,
		Spans:      []binlog.Span{{Through: binlog.EndKey(), Rows: rows}},
		Synced:     true,
		Checkpoint: binlog.Checkpoint{Dataset: 1, Position: binlog.Position{Epoch: 1}, Cursor: binlog.EndKey()},
	}
}

// CommitBatch returns the batch that follows previous, with one commit that writes rows.
func CommitBatch(previous binlog.Batch, rows ...binlog.Row) binlog.Batch {
	checkpoint := previous.Checkpoint
	commit := binlog.Commit{Prev: checkpoint.Position}
	for _, row := range rows {
		checkpoint.Position.Seq++
		commit.Changes = append(commit.Changes, binlog.Change{Seq: checkpoint.Position.Seq, Op: row.Op(), Row: row})
	}
	commit.End = checkpoint.Position
	return binlog.Batch{Commits: []binlog.Commit{commit}, Checkpoint: checkpoint}
}
