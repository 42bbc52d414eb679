package engine

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// BeginCommand promises that no Rollback goes to a point between this call and
// EndCommand. Meanwhile a container's box is stored once, and not once a row.
func (tx *Tx) BeginCommand() {
	tx.overlay.coalescing, tx.overlay.coalesceFrom = true, len(tx.overlay.entries)
	if len(tx.lastRead.value) >= WorkBytes {
		tx.lastRead.key = tx.lastRead.key[:0] // a Meter must see each command's large reads
	}
}

// EndCommand follows BeginCommand.
func (tx *Tx) EndCommand() { tx.overlay.coalescing = false }

// WorkBytes is how many bytes of a value take about as long to read as one step
// of a scan.
const WorkBytes = 1 << 10

// OverlayWork returns the work that has gone into reading the group's own
// writes, which no Meter sees, in steps of a scan.
func (tx *Tx) OverlayWork() int64 { return tx.overlay.work }

// RemovalList are hash fields or queue items that a scan has picked for removal.
// They remember what the scan read, which spares a lookup for each.
type RemovalList struct {
	chunks [][]byte // hold each row's key, and its state without the value
	state  []byte
	count  int64
	bytes  int // about what the changes will take

	reversed bool
}

// Add picks a row.
func (r *RemovalList) Add(row binlog.Row) {
	row.Value = nil
	r.state = row.AppendState(r.state[:0])
	if len(r.chunks) == 0 || len(r.chunks[len(r.chunks)-1]) >= chunkBytes {
		// Only a long list is worth a whole chunk at once.
		r.chunks = append(r.chunks, make([]byte, 0, min(r.bytes, chunkBytes+chunkBytes/16)))
	}
	last := &r.chunks[len(r.chunks)-1]
	*last = codec.AppendBytes(codec.AppendBytes(*last, row.Key), r.state)
	r.count++
	r.bytes += 4 + len(row.Key) + len(r.state)
}

// Reverse has the rows removed from the last that was picked to the first.
func (r *RemovalList) Reverse() { r.reversed = true }

// each visits the rows in the order of their removal, until visit returns false.
func (r *RemovalList) each(visit func(key, state []byte) bool) {
	type picked struct{ key, state []byte }
	var rows []picked
	for i := range r.chunks {
		if r.reversed {
			i = len(r.chunks) - 1 - i
		}
		rows = rows[:0]
		for in := codec.NewReader(r.chunks[i]); in.Len() > 0; {
			rows = append(rows, picked{key: in.Bytes(), state: in.Bytes()})
		}
		if r.reversed {
			slices.Reverse(rows)
		}
		for _, row := range rows {
			if !visit(row.key, row.state) {
				return
			}
		}
	}
}

// Len returns the number of rows picked.
func (r *RemovalList) Len() int64 { return r.count }

// RemoveAll is Remove for each of the rows, which must be of one container and
// must not have been written since the scan. It looks nothing up for a row, and
// stores the container's box once.
func (tx *Tx) RemoveAll(op binlog.Op, rows *RemovalList) {
	if rows.count == 0 {
		return
	}
	head := codec.NewReader(rows.chunks[0])
	first := binlog.Key(head.Bytes())
	b := tx.storedMeta(first.Type(), first.Name())
	tx.shrinking = &b
	tx.overlay.expect(int(rows.count))
	tx.changes = slices.Grow(tx.changes, min(rows.bytes, maxJob))
	rows.each(func(key, state []byte) bool {
		tx.remove(op, tx.parse(key, state))
		return tx.err == nil
	})
	tx.shrinking = nil
	// Merging with an earlier write of the box would first index all those rows.
	merging := tx.overlay.coalescing
	tx.overlay.coalescing = false
	tx.putMeta(first.Type(), first.Name(), b)
	tx.overlay.coalescing = merging
}
