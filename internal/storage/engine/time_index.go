package engine

import (
	"bytes"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// timeIndex is a stored index of row keys by a time, which maintenance consumes from its
// oldest end. There are two: rows by their deadline, and tombstones by their arrival.
//
// LevelDB steps over deleted keys one at a time until a compaction removes them. So a
// timeIndex remembers how far it has been consumed, and starts the next scan there.
type timeIndex struct {
	prefix byte
	// lowerBound is a key below which the index has no entry, or nil if none is known.
	lowerBound []byte
}

// add lists key under the time when, in Unix milliseconds.
func (x *timeIndex) add(tx *Tx, when int64, key binlog.Key) {
	indexKey := timeIndexKey(x.prefix, when, key)
	tx.overlay.put(indexKey, nil)
	if bytes.Compare(indexKey, x.lowerBound) < 0 {
		x.lowerBound = indexKey
	}
}

// due returns the oldest keys whose time is at most until, up to maintenanceStep of
// them. The caller must remove them from the index, because later calls skip them.
func (x *timeIndex) due(tx *Tx, until int64) (keys []binlog.Key) {
	entries := leveldb.Range{Start: x.lowerBound, Limit: timeIndexKey(x.prefix, until+1, nil)}
	if x.lowerBound == nil {
		entries.Start = []byte{x.prefix}
	}

	x.lowerBound = entries.Limit
	tx.walk(entries, false, func(indexKey, _ []byte) bool {
		indexKey = bytes.Clone(indexKey)
		_, key := cutSortableInt(indexKey[1:])
		keys = append(keys, key)
		if len(keys) < maintenanceStep {
			return true
		}
		x.lowerBound = indexKey // The scan stops early, so the next one resumes here.
		return false
	})
	return keys
}
