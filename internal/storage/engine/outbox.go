package engine

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// ErrTrimmed says that the outbox does not hold the commit after a position.
var ErrTrimmed = errors.New("the outbox no longer reaches back to that position")

// A stored record is a commit's header as it is, then its changes compressed.
var headerSize = len(binlog.Commit{}.AppendHeader(nil))

// commit closes the changes so far as one commit, which ends in epoch.
func (tx *Tx) commit(epoch binlog.Epoch) {
	s := &tx.state
	tx.log(binlog.Commit{
		Prev: s.Position, End: binlog.Position{Epoch: epoch, Seq: s.Position.Seq + tx.count},
		Time: tx.nanos, Node: s.Node, Mirrored: s.Mirrored, Level: s.Level,
	})
}

// log puts a commit with the changes so far in the outbox, and moves on to its end.
func (tx *Tx) log(c binlog.Commit) {
	record := slices.Grow(c.AppendHeader(tx.scratch[:0]), s2.MaxEncodedLen(len(tx.changes)))
	tx.scratch = record[:headerSize+len(s2.Encode(record[headerSize:cap(record)], tx.changes))]
	key := outboxKey(tx.state.generation, c.Prev)
	tx.overlay.put(key, tx.scratch)
	tx.state.OutboxBytes += int64(len(key) + len(tx.scratch))
	tx.changes = tx.changes[:0]
	tx.count = 0
	tx.advance(c)
}

func (tx *Tx) advance(c binlog.Commit) {
	if c.End.Epoch != tx.state.Position.Epoch {
		tx.setHistory(tx.state.History.Extend(binlog.Position{Epoch: c.End.Epoch, Seq: c.Prev.Seq}))
	}
	tx.state.Position = c.End
	tx.state.CommitTime = c.Time
}

func (tx *Tx) setHistory(h binlog.History) {
	tx.state.History = h
	tx.overlay.put(historyKey, appendHistory(nil, h))
}

// dropOutbox empties the outbox at once, and leaves its records to sweep.
func (tx *Tx) dropOutbox() {
	if tx.state.OutboxBytes > 0 {
		tx.state.generation++
	}
	tx.state.Oldest = tx.state.Position
	tx.state.OutboxBytes = 0
}

// ReadLog returns the encoded commits that follow after: none if there are none
// yet, and otherwise at least one, up to about limit bytes.
func (e *Engine) ReadLog(after binlog.Position, limit int) (records [][]byte, err error) {
	return e.ReadLogMetered(after, limit, nil)
}

// ReadLogMetered is ReadLog under a Meter, which may be nil. Before a record is
// expanded, the Meter is asked for all that the records take once they are parsed.
func (e *Engine) ReadLogMetered(after binlog.Position, limit int, meter Meter) (records [][]byte, err error) {
	s := e.State()
	err = e.ReadLatest(func(v *View) error {
		if meter != nil {
			(&MeteredReader{Meter: meter}).Attach(v)
		}
		held := 0
		for after != s.Position && limit > 0 {
			stored, ok := v.get(outboxKey(s.generation, after))
			if !ok && len(records) == 0 {
				return ErrTrimmed
			} else if !ok {
				return nil
			}
			if meter != nil {
				held += parsedSize(stored)
				if need := held + len(stored); !meter.Keep(need) {
					if err := meter.Wait(need); err != nil {
						return err
					}
				}
			}
			c, record, err := expand(stored)
			if err != nil {
				return fmt.Errorf("%w: %w", codec.ErrDamaged, err)
			}
			records, after, limit = append(records, record), c.End, limit-len(record)
		}
		return nil
	})
	if isDamage(err) && len(records) == 0 {
		// The rows are the truth, and a COPY can bring sinks past this.
		e.options.Logger.Error("a commit in the outbox cannot be read", "after", after, "error", err)
		return nil, ErrTrimmed
	} else if isDamage(err) {
		return records, nil
	}
	return records, err
}

// parsedSize estimates the memory of a stored record once it is expanded and
// parsed. It leaves damage for expand to report.
func parsedSize(stored []byte) int {
	const changeBytes = 176 // of a binlog.Change
	c, err := binlog.ParseHeader(stored)
	if err != nil {
		return 0
	}
	size, _ := s2.DecodedLen(stored[headerSize:])
	return size + changeBytes*int(min(c.End.Seq-c.Prev.Seq, uint64(size)))
}

func expand(stored []byte) (binlog.Commit, []byte, error) {
	c, err := binlog.ParseHeader(stored)
	if err != nil {
		return c, nil, err
	}
	size, err := s2.DecodedLen(stored[headerSize:])
	if err != nil || size > binlog.MaxCommit {
		return c, nil, codec.ErrDamaged
	}
	record := make([]byte, headerSize+size)
	copy(record, stored[:headerSize])
	_, err = s2.Decode(record[headerSize:], stored[headerSize:])
	return c, record, err
}

func (w *writer) outboxFull() bool { return w.tx.state.OutboxBytes > w.engine.options.Retention }

// trimOutbox drops the oldest commits of an outbox that is over its retention. It
// goes a little further than it must, so that it need not run after each write.
func (w *writer) trimOutbox() (more bool) {
	// After an earlier chore's error the whole transaction is undone.
	if !w.outboxFull() || w.tx.err != nil {
		return false
	}
	tx, s, retention := &w.tx, &w.tx.state, w.engine.options.Retention
	for range maintenanceStep {
		if s.OutboxBytes <= retention-min(retention/16, 1<<20) {
			break
		}
		key := outboxKey(s.generation, s.Oldest)
		stored, _ := tx.get(key)
		if tx.err != nil && !isDamage(tx.err) {
			// The read may work next time, and the outbox may hold unpublished commits.
			return false
		}
		c, err := binlog.ParseHeader(stored)
		if err != nil {
			w.engine.options.Logger.Error("the outbox is damaged and is dropped; sinks that need it will heal by COPY", "after", s.Oldest, "error", err)
			tx.dropOutbox()
			tx.err = nil
			return true
		}
		tx.overlay.delete(key)
		s.Oldest, s.OutboxBytes = c.End, s.OutboxBytes-int64(len(key)+len(stored))
	}
	return w.outboxFull()
}

// deleteDroppedOutboxes deletes the records that dropOutbox left.
func (w *writer) deleteDroppedOutboxes() (more bool) {
	tx, generation := &w.tx, w.tx.state.generation
	if w.maintenance.swept == generation {
		return false
	}
	if w.maintenance.sweepFrom == nil {
		w.maintenance.sweepFrom = outboxPrefix(0)
	}
	var keys [][]byte
	tx.walk(leveldb.Range{Start: w.maintenance.sweepFrom, Limit: outboxPrefix(generation)}, false, func(key, _ []byte) bool {
		keys = append(keys, bytes.Clone(key))
		return len(keys) < maintenanceStep
	})
	for _, key := range keys {
		tx.overlay.delete(key)
		w.maintenance.sweepFrom = key
	}
	if len(keys) < maintenanceStep {
		w.maintenance.swept = generation
	}
	return len(keys) == maintenanceStep
}
