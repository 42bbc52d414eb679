package engine

import (
	"bytes"

	"github.com/cespare/xxhash/v2"

	"github.com/ssdbjet/ssdbjet/binlog"
)

const (
	ttlFilterBits = 1 << 25 // 4 MiB
	// ttlFilterCapacity is the number of keys at which the filter's false-positive rate
	// reaches about 5%.
	ttlFilterCapacity = 4 << 20
	// ttlFilterMaxKeys is the number of keys above which the filter is not worth
	// filling, because most other keys would be false positives.
	ttlFilterMaxKeys = 4 * ttlFilterCapacity
	// ttlFilterFillStep is how many index entries one call of fill reads.
	ttlFilterFillStep = 8 * maintenanceStep
)

// ttlKeyFilter is a Bloom filter of the keys that have a deadline. A write to a plain
// key must read the old row only if that may have a deadline, and the read is most of
// the write's cost. The filter lets most writes skip it.
//
// The filter lives only in memory. Maintenance fills it from the expiry index, and until
// that is done the filter answers "maybe" for every key.
type ttlKeyFilter struct {
	words    []uint64 // It is nil until a key is added.
	added    int64
	complete bool   // The whole expiry index has been added.
	fillFrom []byte // The entry of the expiry index at which fill continues.
}

// ttlFilterPositions returns the two bits that represent key.
func ttlFilterPositions(key binlog.Key) [2]uint64 {
	hash := xxhash.Sum64(key)
	return [2]uint64{hash % ttlFilterBits, (hash >> 32) % ttlFilterBits}
}

func (f *ttlKeyFilter) add(key binlog.Key) {
	if f.words == nil {
		f.words = make([]uint64, ttlFilterBits/64)
	}
	for _, bit := range ttlFilterPositions(key) {
		f.words[bit/64] |= 1 << (bit % 64)
	}
	f.added++
}

// mayContain returns false only if key certainly has no deadline.
func (f *ttlKeyFilter) mayContain(key binlog.Key) bool {
	if !f.complete {
		return true
	}
	if f.words == nil {
		return false
	}
	for _, bit := range ttlFilterPositions(key) {
		if f.words[bit/64]&(1<<(bit%64)) == 0 {
			return false
		}
	}
	return true
}

// fill adds the next entries of the expiry index, and reports whether more are left.
func (f *ttlKeyFilter) fill(tx *Tx) (more bool) {
	// A key cannot be removed from a Bloom filter. When the filter is over its capacity,
	// and mostly holds deadlines that are gone, it is rebuilt.
	if f.complete && f.added > max(ttlFilterCapacity, 2*tx.state.Deadlines) {
		*f = ttlKeyFilter{}
	}
	if f.complete || tx.state.Deadlines > ttlFilterMaxKeys {
		return false
	}

	entries := keysWithPrefix(prefixExpiry)
	if f.fillFrom != nil {
		entries.Start = f.fillFrom
	}
	remaining := ttlFilterFillStep
	tx.walk(entries, false, func(indexKey, _ []byte) bool {
		remaining--
		if remaining == 0 {
			f.fillFrom = bytes.Clone(indexKey)
			return false
		}
		_, key := cutSortableInt(indexKey[1:])
		f.add(key)
		return true
	})
	f.complete = remaining > 0
	return !f.complete
}
