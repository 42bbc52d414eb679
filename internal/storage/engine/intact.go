package engine

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// This file has the reads that skip a damaged row, where an ordinary read would fail. The
// code that audits, verifies and repairs a store needs them in order to get past the damage.

// parseIntactRow decodes a stored row, and reports whether it is intact. It is not if it
// cannot be decoded, if its score is not an integer, or if it says that it is deleted,
// since a deleted row is never stored under a row's key.
func parseIntactRow(key, state []byte) (binlog.Row, bool) {
	row, err := binlog.ParseRow(key, state)
	if err == nil && rowtype.Of(row.Key.Type()).Value == rowtype.Score {
		_, err = parseScore(row)
	}
	return row, err == nil && row.Exists()
}

// isIntactTombstone reports whether the stored tombstone of the row at key can be decoded.
func isIntactTombstone(key, stored []byte) bool {
	_, err := binlog.ParseRow(key, skipSortableInt(stored))
	return err == nil
}

// StoredIfIntact is like Stored, but treats a damaged row as an absent one.
func (v *View) StoredIfIntact(key binlog.Key) (binlog.Row, bool) {
	state, _ := v.get(key)
	return parseIntactRow(key, state)
}

// ScanIntactRows visits the rows whose keys are greater than after, as ScanRows does. It
// leaves out tombstones and damaged rows.
func (v *View) ScanIntactRows(after binlog.Key, visit func(binlog.Row) bool) {
	rows := v.newCursor(rowRange(after, binlog.EndKey()), false, bypassCache)
	defer rows.close()
	for rows.next() {
		row, intact := parseIntactRow(rows.key, rows.value)
		if intact && !visit(row) {
			return
		}
	}
}
