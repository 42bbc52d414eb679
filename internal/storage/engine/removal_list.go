package engine

import (
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// RemovalList collects the rows of one container that a scan has picked for removal,
// because the scan itself must not write. Tx.RemoveAll then removes them. The list keeps
// what the scan has read of each row, which saves RemoveAll a lookup for each.
type RemovalList struct {
	// chunks hold each row's key, and its encoded state without the value. A long list
	// has several chunks, so that it grows without being copied.
	chunks   [][]byte
	count    int64
	logBytes int // An estimate of what the removals will add to the commit.
	reversed bool
	scratch  []byte
}

const (
	// removalChunkCapacity leaves room for the row that takes a chunk past chunkBytes.
	removalChunkCapacity = chunkBytes + chunkBytes/16
	// changeOverhead is about how much an encoded change adds to its key and state.
	changeOverhead = 4
)

// Add adds a row to the list. It copies what it needs of the row.
func (r *RemovalList) Add(row binlog.Row) {
	row.Value = nil
	r.scratch = row.AppendState(r.scratch[:0])

	if len(r.chunks) == 0 || len(r.chunks[len(r.chunks)-1]) >= chunkBytes {
		// Most lists are short, so the first chunk starts empty. Later ones get their full size.
		r.chunks = append(r.chunks, make([]byte, 0, min(r.logBytes, removalChunkCapacity)))
	}
	chunk := &r.chunks[len(r.chunks)-1]
	*chunk = codec.AppendBytes(*chunk, row.Key)
	*chunk = codec.AppendBytes(*chunk, r.scratch)

	r.count++
	r.logBytes += changeOverhead + len(row.Key) + len(r.scratch)
}

// Reverse makes RemoveAll start with the row that was added last.
func (r *RemovalList) Reverse() { r.reversed = true }

// Len returns the number of rows in the list.
func (r *RemovalList) Len() int64 { return r.count }

// firstKey returns the key of the row that was added first. The list must not be empty.
func (r *RemovalList) firstKey() binlog.Key {
	in := codec.NewReader(r.chunks[0])
	return in.Bytes()
}

// each visits the rows in the order of their removal, until visit returns false.
func (r *RemovalList) each(visit func(key, state []byte) bool) {
	type encodedRow struct{ key, state []byte }
	var rows []encodedRow
	for i := range r.chunks {
		if r.reversed {
			i = len(r.chunks) - 1 - i
		}

		// A chunk can be decoded only from its start, so it is decoded in full first.
		rows = rows[:0]
		for in := codec.NewReader(r.chunks[i]); in.Len() > 0; {
			rows = append(rows, encodedRow{key: in.Bytes(), state: in.Bytes()})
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

// RemoveAll does what Remove would do for each of the rows, but it looks up none of them,
// and stores the container's metadata only once.
//
// The rows must all be in one container, and must not have been written since the scan.
// They must not be members of a sorted set, since the list does not keep their scores.
func (tx *Tx) RemoveAll(op binlog.Op, rows *RemovalList) {
	if rows.count == 0 {
		return
	}
	first := rows.firstKey()
	meta := tx.storedMeta(first.Type(), first.Name())
	tx.overlay.reserve(int(rows.count))
	tx.changes = slices.Grow(tx.changes, min(rows.logBytes, maxJobBytes))

	tx.removalMeta = &meta
	rows.each(func(key, state []byte) bool {
		tx.remove(op, tx.parseRow(key, state))
		return tx.err == nil
	})
	tx.removalMeta = nil

	// To coalesce this write with an earlier one, the overlay would first have to index
	// all the rows that were just removed. Appending is cheaper.
	wasCoalescing := tx.overlay.coalescing
	tx.overlay.coalescing = false
	tx.putMeta(first.Type(), first.Name(), meta)
	tx.overlay.coalescing = wasCoalescing
}
