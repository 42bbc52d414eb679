package engine

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// QueueEnds returns the indexes of a queue's first and last item, and its size.
// The indexes mean nothing if the size is 0.
func (v *View) QueueEnds(name []byte) (first, last uint64, size int64) {
	if b := v.exactMeta(binlog.Queue, name); b.size > 0 {
		return decodeIndex(b.first), decodeIndex(b.last), b.size
	}
	return 0, 0, 0
}

// CountImport counts a whole import as one change, in its last Load. SSDB's slaves
// take seq 0 to mean that they hold nothing.
func (tx *Tx) CountImport() {
	tx.state.Position.Seq = 1
	tx.state.Oldest = tx.state.Position
}

// SeekLog returns a position for ReadLog at or before seq, whatever its epoch:
// the commits after it hold every change above seq.
func (e *Engine) SeekLog(seq uint64) (at binlog.Position, err error) {
	err = e.Read(func(v *View) error {
		s := v.State()
		if at = s.Position; seq == at.Seq {
			return nil
		} else if seq > at.Seq || seq < s.Oldest.Seq {
			return ErrTrimmed
		}
		err := ErrTrimmed
		below := outboxKey(s.generation, binlog.Position{Seq: seq + 1})
		v.walk(leveldb.Range{Start: outboxPrefix(s.generation), Limit: below}, true, func(_, stored []byte) bool {
			var c binlog.Commit
			c, err = binlog.ParseHeader(stored)
			at = c.Prev
			return false
		})
		return err
	})
	return at, err
}

// ScanDeadlines visits the plain keys that have a deadline, the earliest first.
func (v *View) ScanDeadlines(visit func(key []byte, deadline int64) bool) {
	v.walk(*leveldb.PrefixRange([]byte{prefixExpiry}), false, func(timed, _ []byte) bool {
		deadline, key := cutSortableInt(timed[1:])
		return visit(binlog.Key(key).Field(), deadline)
	})
}

// Insert is Put for a row that the caller knows to be absent. It spares a read.
func (tx *Tx) Insert(key binlog.Key, value []byte, deadline int64) {
	old := absent(key)
	stamp := tx.stamp()
	if tx.state.Mirrored {
		old = tx.current(key)
	}
	row := withDeadline(overwritten(old, value, stamp), deadline, stamp)
	tx.record(old, binlog.Change{Op: row.Op(), Row: row})
}

// DropOutbox forgets the commits so far. Sinks that need them heal by COPY.
func (tx *Tx) DropOutbox() {
	tx.dropOutbox()
	tx.overlay.put(stateKey, nil)
}

// Seq returns the seq of the latest change, those of this Tx included.
func (tx *Tx) Seq() uint64 { return tx.state.Position.Seq + tx.count }
