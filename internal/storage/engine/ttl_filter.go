package engine

import (
	"bytes"

	"github.com/cespare/xxhash/v2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

const (
	mortalBits = 1 << 25
	// mortalLoad is how many keys the filter takes before one in twenty others
	// passes it too.
	mortalLoad = 4 << 20
)

// ttlKeyFilter is a Bloom filter of the keys that have a deadline. A write to any
// other plain key needs no read, which is most of its cost. The filter lives in
// memory, and says "maybe" to everything until it has taken in the expiry index.
type ttlKeyFilter struct {
	bits     []uint64
	added    int64
	complete bool
	next     []byte // the entry of the expiry index from which filling goes on
}

func mortalPlaces(key binlog.Key) [2]uint64 {
	sum := xxhash.Sum64(key)
	return [2]uint64{sum % mortalBits, sum >> 32 % mortalBits}
}

func (m *ttlKeyFilter) add(key binlog.Key) {
	if m.bits == nil {
		m.bits = make([]uint64, mortalBits/64)
	}
	for _, place := range mortalPlaces(key) {
		m.bits[place/64] |= 1 << (place % 64)
	}
	m.added++
}

func (m *ttlKeyFilter) mayContain(key binlog.Key) bool {
	if !m.complete || m.bits == nil {
		return !m.complete
	}
	for _, place := range mortalPlaces(key) {
		if m.bits[place/64]&(1<<(place%64)) == 0 {
			return false
		}
	}
	return true
}

// fill takes one step through the expiry index, and begins again once the filter
// is clogged with keys that have lost their deadline.
func (m *ttlKeyFilter) fill(tx *Tx) (more bool) {
	if m.complete && m.added > max(mortalLoad, 2*tx.state.Deadlines) {
		*m = ttlKeyFilter{}
	}
	// With this many, the filter would let most keys pass.
	if m.complete || tx.state.Deadlines > 4*mortalLoad {
		return false
	}
	r := *leveldb.PrefixRange([]byte{prefixExpiry})
	if m.next != nil {
		r.Start = m.next
	}
	left := 8 * maintenanceStep
	tx.walk(r, false, func(entry, _ []byte) bool {
		left--
		if left == 0 {
			m.next = bytes.Clone(entry)
			return false
		}
		_, key := cutSortableInt(entry[1:])
		m.add(key)
		return true
	})
	m.complete = left > 0
	return !m.complete
}
