package engine

import (
	"bytes"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// This file works out derived data from the rows alone, for an audit to compare with and
// for a repair to store. It must give the same results as derived.go, which updates that
// data one write at a time.

// metaBuilder builds a container's metadata from its rows, which it must get in key order.
type metaBuilder struct {
	rowType binlog.Type
	name    []byte
	meta    containerMeta
}

// addRow counts a row that parseIntactRow has accepted.
func (b *metaBuilder) addRow(row binlog.Row) {
	var sortKey []byte
	switch rowtype.Of(b.rowType).Order {
	case rowtype.ByKey:
		sortKey = bytes.Clone(row.Key.Field())
	case rowtype.ByScore:
		sortKey = intactScoreSortKey(row)
	case rowtype.ByIndex:
		sortKey = bytes.Clone(queueSortKey(row.Key))
		// Items with the same index are next to each other in key order.
		if b.meta.size > 0 && bytes.Equal(sortKey, b.meta.last) {
			b.meta.duplicateIndexes++
		}
	}
	b.meta.add(sortKey)
}

// expectedIndexKey returns the entry that an intact row must have in the score index or
// the expiry index, or nil if it must have none. No row type is in both indexes.
func expectedIndexKey(row binlog.Row) []byte {
	rowType := row.Key.Type()
	info := rowtype.Of(rowType)
	switch {
	case info.Order == rowtype.ByScore:
		return append(orderPrefix(rowType, row.Key.Name()), intactScoreSortKey(row)...)
	case info.CanExpire && row.Deadline != 0:
		return timeIndexKey(prefixExpiry, row.Deadline, row.Key)
	}
	return nil
}
