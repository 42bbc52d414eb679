package eventtest

import "github.com/ssdbjet/ssdbjet/binlog"

// Row returns a row of a plain key, hash or sorted set. An empty value deletes it.
func Row(t binlog.Type, name, field, value string) binlog.Row {
	key := binlog.KVKey([]byte(name))
	switch t {
	case binlog.Hash:
		key = binlog.HashKey([]byte(name), []byte(field))
	case binlog.ZSet:
		key = binlog.ZSetKey([]byte(name), []byte(field))
	}
	return binlog.Row{Key: key, Value: []byte(value), Deleted: value == ""}
}

// CopyBatch returns a whole COPY of rows, which must be in key order.
func CopyBatch(rows ...binlog.Row) binlog.Batch {
	return binlog.Batch{
		Reset: true, Synced: true, Spans: []binlog.Span{{Through: binlog.EndKey(), Rows: rows}},
		Checkpoint: binlog.Checkpoint{Dataset: 1, Position: binlog.Position{Epoch: 1}, Cursor: binlog.EndKey()},
	}
}

// CommitBatch returns the batch that follows before, with one commit of rows.
func CommitBatch(before binlog.Batch, rows ...binlog.Row) binlog.Batch {
	at := before.Checkpoint
	c := binlog.Commit{Prev: at.Position}
	for _, row := range rows {
		at.Position.Seq++
		c.Changes = append(c.Changes, binlog.Change{Seq: at.Position.Seq, Op: row.Op(), Row: row})
	}
	c.End = at.Position
	return binlog.Batch{Commits: []binlog.Commit{c}, Checkpoint: at}
}
