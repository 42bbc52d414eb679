package engine

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/codec"
)

// BeginCommand promises that no Rollback goes to a point between this call and
// EndCommand. Meanwhile a container's box is stored once, and not once a row.
func (tx *Tx) BeginCommand() {
	tx.overlay.merging, tx.overlay.mergeFrom = true, len(tx.overlay.entries)
	if len(tx.lastRead.value) >= WorkBytes {
		tx.lastRead.key = tx.lastRead.key[:0] // a Meter must see each command's large reads
	}
}

// EndCommand follows BeginCommand.
func (tx *Tx) EndCommand() { tx.overlay.merging = false }

// WorkBytes is how many bytes of a value take about as long to read as one step
// of a scan.
const WorkBytes = 1 << 10

// OverlayWork returns the work that has gone into reading the group's own
// writes, which no Meter sees, in steps of a scan.
func (tx *Tx) OverlayWork() int64 { return tx.overlay.work }

// Removals are hash fields or queue items that a scan has picked for removal.
// They remember what the scan read, which spares a lookup for each.
type Removals struct {
	chunks [][]byte // hold each row's key, and its state without the value
	state  []byte
	count  int64
	bytes  int // about what the changes will take
}

// Add picks a row.
func (r *Removals) Add(row binlog.Row) {
	row.Value = nil
	r.state = row.AppendState(r.state[:0])
	if len(r.chunks) == 0 || len(r.chunks[len(r.chunks)-1]) >= chunkBytes {
		r.chunks = append(r.chunks, nil)
	}
	last := &r.chunks[len(r.chunks)-1]
	*last = codec.AppendBytes(codec.AppendBytes(*last, row.Key), r.state)
	r.count++
	r.bytes += 4 + len(row.Key) + len(r.state)
}

// Len returns the number of rows picked.
func (r *Removals) Len() int64 { return r.count }

// RemoveAll is Remove for each of the rows, which must not have been written
// since the scan.
func (tx *Tx) RemoveAll(op binlog.Op, rows *Removals) {
	tx.overlay.expect(int(rows.count))
	tx.changes = slices.Grow(tx.changes, min(rows.bytes, maxJob))
	for _, chunk := range rows.chunks {
		for in := codec.NewReader(chunk); in.Len() > 0 && tx.err == nil; {
			key := in.Bytes()
			tx.lastRead = entry{key: append(tx.lastRead.key[:0], key...), value: in.Bytes()}
			tx.Remove(op, key)
		}
	}
	// That row lacks its value, and a Rollback would bring it to light again.
	tx.lastRead = entry{key: tx.lastRead.key[:0]}
}
