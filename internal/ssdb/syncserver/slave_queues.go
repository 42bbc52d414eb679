package syncserver

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// slaveQueues is what a session knows about the queues on an SSDB slave.
//
// An SSDB slave ignores the number in a push, and numbers the items itself. Yet it
// applies a qset by the number in the record. So a qset can be sent only for a queue
// whose numbering this session has tracked since the queue was empty on the slave.
//
// A queue becomes stale when one of its changes cannot be sent. That happens at a
// qset on an untracked queue, and when a mirror changes a queue in the middle. The
// session then pops the slave's copy of that queue empty, and sends it again.
//
// A sidecar needs none of this, because it uses the store's own indexes.
type slaveQueues struct {
	// tracked has the numbering of each queue for which it is known, by name.
	tracked map[string]*queueNumbering
	// stale has the number of changes that were not sent, for each stale queue.
	stale map[string]uint64
	// nextIndex is the slave's number for the next item of the queue being sent in full.
	nextIndex uint64
}

// maxTrackedQueues bounds the memory that one slave's numberings take.
const maxTrackedQueues = 1 << 16

func newSlaveQueues() slaveQueues {
	return slaveQueues{tracked: map[string]*queueNumbering{}, stale: map[string]uint64{}}
}

func (q *slaveQueues) anyStale() bool { return len(q.stale) > 0 }

// beginQueue prepares to send all the items of a queue that is empty on the slave. It
// starts to track the queue's numbering if it can.
func (s *slaveSession) beginQueue(v *engine.View, name []byte) {
	s.queues.nextIndex = format.FirstIndex

	first, last, size := v.QueueEnds(name)
	consecutive := size == 0 || last-first == uint64(size-1)
	if consecutive && v.State().Mirrored {
		// In a mirrored queue two items can share an index. The size can then match the
		// ends although there is a gap, so every index must be checked.
		expected := first
		v.ScanQueue(name, 0, false, func(row binlog.Row) bool {
			consecutive = row.Key.Index() == expected
			expected++
			return consecutive
		})
	}

	if consecutive && len(s.queues.tracked) < maxTrackedQueues {
		numbering := &queueNumbering{localFront: first, slaveFront: format.FirstIndex, size: uint64(size)}
		s.queues.tracked[string(name)] = numbering
	}
}

// sendQueueItem sends the next item of the queue for which beginQueue was last called.
func (s *slaveSession) sendQueueItem(recordType format.RecordType, row binlog.Row) bool {
	s.keyBuffer = format.AppendItemKey(s.keyBuffer[:0], row.Key.Name(), s.queues.nextIndex)
	s.queues.nextIndex++
	return s.send(format.Record{
		Seq: s.seq, Type: recordType, Command: format.QPushBack, Key: s.keyBuffer, Value: row.Visible(),
	})
}

// sendQueueChange sends a push, pop or qset. If the slave could not apply it
// correctly, it makes the queue stale instead.
func (s *slaveSession) sendQueueChange(change binlog.Change, mirrored bool) {
	name := change.Row.Key.Name()
	command := format.CommandOf(change.Op)
	index := change.Row.Key.Index()

	numbering := s.queues.tracked[string(name)]
	switch {
	case s.isSidecar:
		// A sidecar takes the change as it is.
	case numbering != nil:
		command, index = numbering.apply(change)
	case mirrored || command == format.QSet || s.queues.stale[string(name)] > 0:
		// Without a numbering, only pushes and pops can be sent, and only if they are
		// sure to be at the ends. In a mirrored dataset they can be anywhere.
		command = format.None
	}
	if command == format.None {
		delete(s.queues.tracked, string(name))
		s.queues.stale[string(name)]++
		return
	}

	record := format.Record{Seq: change.Seq, Type: format.Sync, Command: command, Value: change.Row.Visible()}
	if command.IsPop() {
		record.Key = name // A pop names only its queue.
	} else {
		s.keyBuffer = format.AppendItemKey(s.keyBuffer[:0], name, index)
		record.Key = s.keyBuffer
	}
	s.send(record)
}

// sendPops empties a queue that has at most maxItems items on the slave. A pop from
// an empty queue does nothing.
func (s *slaveSession) sendPops(name []byte, maxItems uint64) {
	for left := maxItems; left > 0 && s.out.err == nil; left-- {
		s.send(format.Record{Seq: s.seq, Type: format.Sync, Command: format.QPopFront, Key: name})
	}
}

// resendStaleQueues replaces each stale queue on the slave with its contents in the
// snapshot v. The binlog must have been sent exactly up to v.
func (s *slaveSession) resendStaleQueues(v *engine.View) {
	for staleName, unsentChanges := range s.queues.stale {
		name := []byte(staleName)
		// Each unsent change may have been a pop of an item that the slave still has.
		s.sendPops(name, uint64(v.Size(binlog.Queue, name))+unsentChanges)
		s.beginQueue(v, name)
		v.ScanQueue(name, 0, false, func(row binlog.Row) bool { return s.sendQueueItem(format.Sync, row) })
	}

	// After a failed read a queue may be incomplete, so the slave must stay unable to
	// resume. Otherwise a noop gives it a real seq again.
	if v.Err() == nil {
		clear(s.queues.stale)
		s.sendNoop(s.seq)
	}
}
