package syncserver

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file is the COPY phase of sync140. It sends a new slave every row of one
// snapshot, and a slave whose COPY was interrupted the rows that it still lacks.

// attach brings the slave to the end of COPY. lastKey is the key of the last COPY
// record that the slave has applied, and is empty unless its COPY was interrupted.
func (s *slaveSession) attach(lastKey []byte) error {
	isNew := s.seq == 0 && len(lastKey) == 0
	s.mayHoldDeadlines = !isNew
	if isNew {
		s.sendCopyBoundary(format.Begin)
	} else if err := s.seekLog(); err != nil {
		return err
	}

	if isNew || len(lastKey) > 0 {
		s.setState(stateCopy)
		err := s.out.client.View(func(v *engine.View) error { return s.copySnapshot(v, lastKey) })
		if err != nil {
			return err
		}
	}

	// A slave does not store the seq of the End record, so a noop must follow it.
	s.sendCopyBoundary(format.End)
	s.sendNoop(s.seq)
	return nil
}

// seekLog finds the position in the binlog from which a returning slave resumes.
func (s *slaveSession) seekLog() (err error) {
	if !s.server.sentSeqs.mayHaveSent(s.seq) {
		return errOutOfSync
	}
	s.logPosition, err = s.server.store.SeekLog(s.seq)
	return err
}

// sendCopyBoundary sends the Begin or End record of a COPY. For a sidecar, its key
// confirms that this server sends its own queue indexes, which a real SSDB never says.
func (s *slaveSession) sendCopyBoundary(command format.Command) {
	record := format.Record{Seq: s.seq, Type: format.Copy, Command: command}
	if s.isSidecar {
		record.Key = []byte(format.OwnIndexes)
	}
	s.send(record)
}

// copySnapshot makes the slave's data equal to the snapshot v.
func (s *slaveSession) copySnapshot(v *engine.View, lastKey []byte) (err error) {
	var after binlog.Key
	if len(lastKey) > 0 {
		after, err = s.resumeCopy(v, lastKey)
		if err != nil {
			return err
		}
	}

	s.logPosition = v.State().Position
	s.seq = s.logPosition.Seq
	s.server.sentSeqs.recordSent(s.seq)

	var currentQueue []byte
	v.ScanRows(after, binlog.EndKey(), false, func(row binlog.Row) bool {
		if err = checkStorable(row.Key); err != nil {
			return false
		}
		if row.Key.Type() == binlog.Queue && !s.isSidecar {
			if !bytes.Equal(currentQueue, row.Key.Name()) {
				currentQueue = bytes.Clone(row.Key.Name())
				s.beginQueue(v, currentQueue)
			}
			return s.sendQueueItem(format.Copy, row)
		}

		s.sendRow(format.Copy, s.seq, row)
		if row.Deadline != 0 {
			s.sendDeadline(format.Copy, row)
		}
		return s.out.err == nil
	})
	return cmp.Or(err, s.out.err)
}

// resumeCopy brings the rows that the slave already has up to the snapshot v, by
// sending it the changes to them. It returns the key after which the COPY goes on.
func (s *slaveSession) resumeCopy(v *engine.View, lastKey []byte) (binlog.Key, error) {
	key, kind, _ := format.ParseKey(lastKey)
	if kind == format.Derived {
		// This server sends no such key, so the slave began its COPY from another.
		return nil, errOutOfSync
	}

	// An SSDB slave that stopped in a queue has a part of it, under its own numbers.
	// That part is popped, and the queue is sent again from its start.
	inQueue := key.Type() == binlog.Queue
	restartQueue := inQueue && !s.isSidecar
	cursor := key
	switch {
	case restartQueue && key.Index() < format.FirstIndex:
		// This server numbers the items of a COPY upwards from FirstIndex.
		return nil, errOutOfSync
	case restartQueue:
		cursor = binlog.Prefix(binlog.Queue, key.Name())
	case inQueue:
		cursor = afterQueueIndex(key)
	}

	s.copyCursor = cursor
	defer func() { s.copyCursor = nil }()
	if err := s.catchUpTo(v); err != nil {
		return nil, err
	}

	if restartQueue {
		itemsCopied := key.Index() - format.FirstIndex + 1
		s.sendPops(key.Name(), itemsCopied)
	}
	// The slave may have disconnected between its last key and that key's deadline.
	if row, _ := v.Stored(key); row.Deadline != 0 {
		s.sendDeadline(format.Sync, row)
	}
	return cursor, nil
}

// afterQueueIndex returns a key that sorts after every item at the index of item, and
// before the next index. In the store an item's key ends with its index and then a
// stamp, but the key that a slave sends has no stamp.
func afterQueueIndex(item binlog.Key) binlog.Key {
	const indexBytes = 8
	indexEnd := len(item) - len(item.Field()) + indexBytes
	return append(slices.Clip(item[:indexEnd]), 0xff)
}
