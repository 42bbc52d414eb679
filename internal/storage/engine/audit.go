package engine

import (
	"bytes"
	"hash/maphash"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// An audit checks that a store's derived data agrees with its rows. It works out from the
// rows what the containers' metadata and the indexes should be, and compares that with
// what is stored.
//
// The two sides come in different orders, and a lookup for each entry would be slow. So
// each entry is hashed into a bucket, in which an expected entry adds its hash and a stored
// entry subtracts it. In a consistent store every bucket ends at zero, after one pass and no
// seeks. Only if some do not are further passes made, to find the wrong entries in them.

const (
	// auditPageSize is how many keys an audit reads between two calls of pace.
	auditPageSize = 4096
	auditBuckets  = 1 << 16
	// auditBucketsPerPass is how many unbalanced buckets one further pass examines. It
	// limits the memory of that pass to a small share of the derived data.
	auditBucketsPerPass = 1 << 11
)

// audit is the state of one call of Engine.Audit.
type audit struct {
	*View
	pace    func(binlog.Key) error
	report  func(Fault)
	seed    maphash.Seed
	stopErr error // Why the audit has to end early, or nil.
}

// derivedVisitor is given the entries of the derived data. expected is true for an entry
// that was worked out from the rows, and false for one that is stored.
type derivedVisitor func(key, value []byte, expected bool)

// Audit checks one snapshot of the store, calls found for each Fault, and returns the
// number of rows. It calls pace now and then with the last key that it has read, so that
// the caller can slow it down. An error from pace ends the audit.
//
// The audit also ends with an error if whole writes are lost, since Repair cannot bring
// those back. See lost_writes.go.
func (e *Engine) Audit(pace func(binlog.Key) error, found func(Fault)) (rows int64, err error) {
	lostWrites := false
	err = e.Read(func(v *View) error {
		a := &audit{View: v, pace: pace, report: found, seed: maphash.MakeSeed()}
		buckets, counts := a.sumBuckets()
		rows = counts.rows

		lostWrites = a.hasLostWrites()
		if lostWrites {
			return nil
		}

		excess := v.State().Deadlines - counts.deadlines
		if excess != 0 && a.stopErr == nil {
			found(Fault{Kind: FaultDeadlineCount, excessDeadlines: excess})
		}
		a.examineUnbalanced(buckets)
		return a.stopErr
	})
	if lostWrites {
		err = e.recordLostWrites()
	}
	return rows, err
}

// sumBuckets makes the first pass. It also reports the rows that are damaged.
func (a *audit) sumBuckets() ([]uint64, rowCounts) {
	buckets := make([]uint64, auditBuckets)
	counts := a.pass(a.report, func(key, value []byte, expected bool) {
		keyHash := maphash.Bytes(a.seed, key)
		// The factor keeps the two hashes from cancelling if the key equals the value.
		entryHash := (keyHash * 31) ^ maphash.Bytes(a.seed, value)
		if expected {
			buckets[keyHash%auditBuckets] += entryHash
		} else {
			buckets[keyHash%auditBuckets] -= entryHash
		}
	})
	return buckets, counts
}

// examineUnbalanced reports the wrong entries in the buckets whose sum is not zero.
func (a *audit) examineUnbalanced(buckets []uint64) {
	next := uint64(0)
	for next < auditBuckets && a.stopErr == nil {
		unbalanced := map[uint64]bool{}
		for ; next < auditBuckets && len(unbalanced) < auditBucketsPerPass; next++ {
			if buckets[next] != 0 {
				unbalanced[next] = true
			}
		}
		if len(unbalanced) > 0 {
			a.findMismatches(unbalanced)
		}
	}
}

// findMismatches makes one further pass, in which it pairs the expected entries of the
// given buckets with the stored ones. It reports each entry that has no equal partner.
func (a *audit) findMismatches(buckets map[uint64]bool) {
	unmatched := map[string][]byte{}
	alreadyReported := func(Fault) {} // The first pass has reported the damaged rows.
	a.pass(alreadyReported, func(key, value []byte, _ bool) {
		if !buckets[maphash.Bytes(a.seed, key)%auditBuckets] {
			return
		}
		if partner, ok := unmatched[string(key)]; ok && bytes.Equal(partner, value) {
			delete(unmatched, string(key))
		} else {
			unmatched[string(key)] = bytes.Clone(value)
		}
	})

	// After an incomplete pass, an entry may lack its partner only because that was not read.
	if a.stopErr != nil {
		return
	}
	for key := range unmatched {
		a.report(derivedKeyFault([]byte(key)))
	}
}

// rowCounts is what a pass has counted: all the rows, and those that have a deadline.
type rowCounts struct{ rows, deadlines int64 }

// pass reads the rows, the derived data and the tombstones once. It calls visit for each
// expected and each stored entry, and damaged for each row or tombstone that is not intact.
func (a *audit) pass(damaged func(Fault), visit derivedVisitor) rowCounts {
	counts := a.deriveFromRows(damaged, visit)

	for _, prefix := range []byte{prefixContainerMeta, prefixExpiry, prefixScore} {
		a.walkInPages(keysWithPrefix(prefix), func(key binlog.Key, value []byte) {
			visit(key, value, false)
		})
	}
	a.walkInPages(keysWithPrefix(prefixTombstone), func(key binlog.Key, stored []byte) {
		if rowKey := key[1:]; !isIntactTombstone(rowKey, stored) {
			damaged(rowFault(rowKey, key))
		}
	})
	return counts
}

// deriveFromRows is the part of a pass that reads the rows, and yields the expected entries.
func (a *audit) deriveFromRows(damaged func(Fault), visit derivedVisitor) rowCounts {
	var counts rowCounts

	// The rows of a container are next to each other, so one builder at a time is enough.
	var builder metaBuilder
	finishContainer := func() {
		if builder.meta.size > 0 {
			visit(containerMetaKey(builder.rowType, builder.name), builder.meta.append(nil), true)
		}
	}

	a.walkInPages(rowRange(nil, binlog.EndKey()), func(key binlog.Key, state []byte) {
		counts.rows++
		row, intact := parseIntactRow(key, state)
		if !intact {
			damaged(rowFault(key, key))
			return
		}
		if indexKey := expectedIndexKey(row); indexKey != nil {
			visit(indexKey, nil, true)
		}

		if !isInContainer(key) {
			if row.Deadline != 0 {
				counts.deadlines++
			}
			return
		}
		if key.Type() != builder.rowType || !bytes.Equal(key.Name(), builder.name) {
			finishContainer()
			builder = metaBuilder{rowType: key.Type(), name: bytes.Clone(key.Name())}
		}
		builder.addRow(row)
	})
	finishContainer()
	return counts
}

// walkInPages visits a range one page at a time, and calls pace after each page. No
// iterator is open while pace waits, because an open one keeps LevelDB from deleting the
// tables that a compaction has replaced.
func (a *audit) walkInPages(keys leveldb.Range, visit func(key binlog.Key, value []byte)) {
	for a.stopErr == nil {
		page := a.newCursor(keys, false, bypassCache)
		var lastKey []byte
		count := 0
		for count < auditPageSize && page.next() {
			visit(page.key, page.value)
			lastKey = append(lastKey[:0], page.key...)
			count++
		}
		page.close()
		if a.err != nil {
			a.stopErr = a.err
			return
		}

		keys.Start = keyAfter(lastKey)
		a.stopErr = a.pace(lastKey)
		if count < auditPageSize {
			return
		}
	}
}
