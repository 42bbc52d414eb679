package engine

import (
	"bytes"
	"hash/maphash"
	"strconv"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// ScanLocalMeta visits all that SetLocalMeta has stored.
func (v *View) ScanLocalMeta(visit func(name, note []byte)) {
	v.walk(*leveldb.PrefixRange([]byte{prefixLocalMeta}), false, func(key, note []byte) bool {
		visit(key[1:], note)
		return true
	})
}

// parseIntactRow returns a stored row, unless it is damaged beyond use.
func parseIntactRow(key, state []byte) (binlog.Row, bool) {
	row, err := binlog.ParseRow(key, state)
	if err == nil && rowtype.Of(row.Key.Type()).Value == rowtype.Score {
		_, err = strconv.ParseInt(string(row.Visible()), 10, 64)
	}
	return row, err == nil && row.Exists()
}

// StoredIfIntact is Stored, but takes a damaged row for an absent one.
func (v *View) StoredIfIntact(key binlog.Key) (binlog.Row, bool) {
	state, _ := v.get(key)
	return parseIntactRow(key, state)
}

// ScanIntactRows is ScanRows without tombstones, and without failing at a damaged row.
func (v *View) ScanIntactRows(after binlog.Key, visit func(binlog.Row) bool) {
	c := v.open(rowRange(after, binlog.EndKey()), false, uncached)
	defer c.close()
	for c.next() {
		if row, ok := parseIntactRow(c.key, c.value); ok && !visit(row) {
			return
		}
	}
}

// FaultKind says what an audit has found.
type FaultKind int

// The kinds of Fault.
const (
	// FaultRow is a row or tombstone that cannot be decoded.
	FaultRow FaultKind = iota
	// FaultContainerMeta is a wrong size, first item or last item.
	FaultContainerMeta
	// FaultScore and FaultExpiry are index entries that are missing or left over.
	FaultScore
	FaultExpiry
	// FaultCount is a wrong number of keys with a deadline.
	FaultCount
)

// Fault is a place where a store disagrees with itself.
type Fault struct {
	Kind FaultKind
	// Key is the row concerned, and for FaultContainerMeta its container's Prefix. It is not
	// Valid if the stored key is damaged too.
	Key binlog.Key

	stored []byte
	excess int64
}

const (
	auditPage    = 4096
	auditBuckets = 1 << 16
	// auditRound is how many unbalanced buckets one further pass takes apart,
	// which keeps its memory to a share of the index.
	auditRound = 1 << 11
)

// audit derives from a snapshot's rows what should stand beside them, and holds
// that against what does. Both sides are summed into buckets by hash, so a sound
// store costs one pass and no seeks.
type audit struct {
	*View
	pace func(binlog.Key) error
	stop error
}

// Audit checks one snapshot against itself, and returns the number of its rows.
// pace is called now and then with the last row read; its error ends the audit.
// So does a finding that whole writes are lost, which nothing can mend.
func (e *Engine) Audit(pace func(binlog.Key) error, found func(Fault)) (rows int64, err error) {
	hole := false
	err = e.Read(func(v *View) error {
		a := &audit{View: v, pace: pace}
		seed := maphash.MakeSeed()
		sums := make([]uint64, auditBuckets)
		var deadlines int64
		rows, deadlines = a.pass(found, func(key, value []byte, sign int) {
			h := maphash.Bytes(seed, key)
			sums[h%auditBuckets] += uint64(sign) * (h*31 ^ maphash.Bytes(seed, value))
		})
		hole = a.hasHole()
		if hole {
			return nil
		}
		if excess := v.State().Deadlines - deadlines; excess != 0 && a.stop == nil {
			found(Fault{Kind: FaultCount, excess: excess})
		}
		for next := uint64(0); next < auditBuckets && a.stop == nil; {
			round := map[uint64]bool{}
			for ; next < auditBuckets && len(round) < auditRound; next++ {
				if sums[next] != 0 {
					round[next] = true
				}
			}
			if len(round) > 0 {
				a.locate(func(key []byte) bool { return round[maphash.Bytes(seed, key)%auditBuckets] }, found)
			}
		}
		return a.stop
	})
	if hole {
		err = e.noteHole()
	}
	return rows, err
}

// locate reports which of the derived keys that suspect picks are wrong.
func (a *audit) locate(suspect func(key []byte) bool, found func(Fault)) {
	unmatched := map[string][]byte{}
	a.pass(func(Fault) {}, func(key, value []byte, _ int) {
		if !suspect(key) {
			return
		}
		if other, ok := unmatched[string(key)]; ok && bytes.Equal(other, value) {
			delete(unmatched, string(key))
		} else {
			unmatched[string(key)] = bytes.Clone(value)
		}
	})
	for key := range unmatched {
		if a.stop == nil {
			found(derivedFault([]byte(key)))
		}
	}
}

// pass hands each derived entry to tally: with 1 as it should be, and with -1 as
// it is stored.
func (a *audit) pass(found func(Fault), tally func(key, value []byte, sign int)) (rows, deadlines int64) {
	var c metaBuilder
	closeBox := func() {
		if c.size > 0 {
			tally(containerMetaKey(c.kind, c.name), c.containerMeta.append(nil), 1)
		}
	}
	a.pages(rowRange(nil, binlog.EndKey()), func(key binlog.Key, state []byte) {
		row, ok := parseIntactRow(key, state)
		rows++
		if !ok {
			found(Fault{Kind: FaultRow, Key: bytes.Clone(key), stored: bytes.Clone(key)})
			return
		}
		if entry := indexEntry(row); entry != nil {
			tally(entry, nil, 1)
		}
		switch {
		case rowtype.Of(key.Type()).IsContainer():
			if key.Type() != c.kind || !bytes.Equal(key.Name(), c.name) {
				closeBox()
				c = metaBuilder{kind: key.Type(), name: bytes.Clone(key.Name())}
			}
			c.count(row)
		case row.Deadline != 0:
			deadlines++
		}
	})
	closeBox()
	for _, prefix := range []byte{prefixContainerMeta, prefixExpiry, prefixScore} {
		a.pages(*leveldb.PrefixRange([]byte{prefix}), func(key binlog.Key, value []byte) { tally(key, value, -1) })
	}
	a.pages(*leveldb.PrefixRange([]byte{prefixTombstone}), func(key binlog.Key, stored []byte) {
		if !soundTombstone(key[1:], stored) {
			found(Fault{Kind: FaultRow, Key: bytes.Clone(key[1:]), stored: bytes.Clone(key)})
		}
	})
	return rows, deadlines
}

func soundTombstone(key, stored []byte) bool {
	_, err := binlog.ParseRow(key, stored[min(8, len(stored)):])
	return err == nil
}

// pages walks a range, with no iterator open while pace waits: one would keep
// compacted tables on disk.
func (a *audit) pages(r leveldb.Range, visit func(key binlog.Key, value []byte)) {
	for n := auditPage; n == auditPage && a.stop == nil; {
		c := a.open(r, false, uncached)
		var last []byte
		for n = 0; n < auditPage && c.next(); n++ {
			visit(c.key, c.value)
			last = append(last[:0], c.key...)
		}
		c.close()
		if a.err != nil {
			a.stop = a.err
		} else {
			r.Start, a.stop = keyAfter(last), a.pace(last)
		}
	}
}

// metaBuilder builds a container's box from its rows, taken in key order.
type metaBuilder struct {
	containerMeta
	kind binlog.Type
	name []byte
}

func (c *metaBuilder) count(row binlog.Row) {
	mark := bytes.Clone(row.Key.Field())
	switch rowtype.Of(c.kind).Order {
	case rowtype.ByKey:
	case rowtype.ByScore:
		mark = soundScoreMark(row)
	case rowtype.ByIndex:
		if mark = mark[:8]; c.size > 0 && bytes.Equal(mark, c.last) {
			c.duplicateIndexes++
		}
	}
	c.add(mark)
}

func soundScoreMark(row binlog.Row) []byte {
	score, _ := strconv.ParseInt(string(row.Visible()), 10, 64) // sound has checked it
	return sortableInt(score, row.Key.Field())
}

// indexEntry returns a sound row's key in the score or expiry index, or nil.
func indexEntry(row binlog.Row) []byte {
	switch t := row.Key.Type(); {
	case rowtype.Of(t).Order == rowtype.ByScore:
		return append(orderPrefix(t, row.Key.Name()), soundScoreMark(row)...)
	case rowtype.Of(t).CanExpire && row.Deadline != 0:
		return timeIndexKey(prefixExpiry, row.Deadline, row.Key)
	}
	return nil
}
