package engine

import (
	"errors"
	"fmt"

	"github.com/klauspost/compress/s2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file reads commits from the outbox, for the feed's publisher and for SSDB's
// slaves. outbox.go describes the records.

// ErrTrimmed says that the outbox does not hold the commit that follows a position.
var ErrTrimmed = errors.New("the outbox no longer reaches back to that position")

// ReadLog returns the encoded commits that follow the position after. It returns none if
// the store is at that position. Otherwise it returns at least one, and stops once they
// take limit bytes.
func (e *Engine) ReadLog(after binlog.Position, limit int) (records [][]byte, err error) {
	return e.ReadLogMetered(after, limit, nil)
}

// ReadLogMetered is ReadLog under a Meter, which may be nil. Before each record is
// decompressed, the Meter is asked for the memory that all the records so far will take
// once the caller has parsed them.
func (e *Engine) ReadLogMetered(after binlog.Position, limit int, meter Meter) (records [][]byte, err error) {
	state := e.State()
	err = e.ReadLatest(func(v *View) error {
		if meter != nil {
			reader := &MeteredReader{Meter: meter}
			reader.Attach(v)
		}
		parsedBytes := 0
		for after != state.Position && limit > 0 {
			stored, found := v.get(outboxKey(state.outboxGeneration, after))
			if !found {
				if len(records) == 0 {
					return ErrTrimmed
				}
				return nil
			}
			if meter != nil {
				parsedBytes += estimateParsedSize(stored)
				if err := reserveMemory(meter, parsedBytes+len(stored)); err != nil {
					return err
				}
			}

			header, record, err := decompressRecord(stored)
			if err != nil {
				return fmt.Errorf("%w: %w", codec.ErrDamaged, err)
			}
			records = append(records, record)
			after = header.End
			limit -= len(record)
		}
		return nil
	})

	if !isPermanentDamage(err) {
		return records, err
	}
	if len(records) > 0 {
		return records, nil // The next call meets the damaged record first.
	}
	// A damaged record is treated like a trimmed one. The rows are still right, so a COPY
	// can bring the sinks past it.
	e.options.Logger.Error("a commit in the outbox cannot be read", "after", after, "error", err)
	return nil, ErrTrimmed
}

// reserveMemory returns when meter allows size bytes to be held, or fails.
func reserveMemory(meter Meter, size int) error {
	if meter.Keep(size) {
		return nil
	}
	return meter.Wait(size)
}

// estimateParsedSize estimates the memory that a stored record takes once it is
// decompressed and parsed. It does not report damage, which decompressRecord will.
func estimateParsedSize(stored []byte) int {
	const changeStructSize = 176 // The size of a binlog.Change.
	header, err := binlog.ParseHeader(stored)
	if err != nil {
		return 0
	}
	size, _ := s2.DecodedLen(stored[commitHeaderSize:])
	// A damaged header may claim any number of changes, but each takes at least a byte.
	changes := min(header.End.Seq-header.Prev.Seq, uint64(size))
	return size + changeStructSize*int(changes)
}

// decompressRecord turns a stored record into an encoded commit, and also returns its header.
func decompressRecord(stored []byte) (header binlog.Commit, record []byte, err error) {
	header, err = binlog.ParseHeader(stored)
	if err != nil {
		return header, nil, err
	}
	compressed := stored[commitHeaderSize:]
	size, err := s2.DecodedLen(compressed)
	if err != nil || size > binlog.MaxCommit {
		return header, nil, codec.ErrDamaged
	}

	record = make([]byte, commitHeaderSize+size)
	copy(record, stored[:commitHeaderSize])
	_, err = s2.Decode(record[commitHeaderSize:], compressed)
	return header, record, err
}

// SeekLog is for a reader that knows only a seq and no epoch, as SSDB's slaves do. It
// returns a position at or before seq, from which ReadLog gives every change after seq.
// It returns ErrTrimmed if seq is outside the outbox.
func (e *Engine) SeekLog(seq uint64) (position binlog.Position, err error) {
	err = e.Read(func(v *View) error {
		state := v.State()
		position = state.Position
		if seq == position.Seq {
			return nil
		}
		if seq > position.Seq || seq < state.Oldest.Seq {
			return ErrTrimmed
		}

		// Find the last commit that begins at or before seq.
		candidates := leveldb.Range{
			Start: outboxPrefix(state.outboxGeneration),
			Limit: outboxKey(state.outboxGeneration, binlog.Position{Seq: seq + 1}),
		}
		result := ErrTrimmed
		v.walk(candidates, true, func(_, stored []byte) bool {
			header, err := binlog.ParseHeader(stored)
			position = header.Prev
			result = err
			return false
		})
		return result
	})
	return position, err
}
