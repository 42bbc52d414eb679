package syncserver

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
)

// queueNumbering translates the indexes of one queue's items in the store to the
// numbers that an SSDB slave has given the same items. It works only while the
// store's indexes are consecutive. It does no I/O.
type queueNumbering struct {
	// localFront is the index of the first item in the store.
	localFront uint64
	// slaveFront is the slave's number for the same item.
	slaveFront uint64
	size       uint64
}

// apply updates the numbering for a change to the queue. It returns the command that
// has the same effect on the slave, and the slave's number for the item.
//
// It returns format.None if no single command has that effect, as for a delete in the
// middle of the queue. The numbering is then no longer valid.
func (n *queueNumbering) apply(change binlog.Change) (command format.Command, slaveIndex uint64) {
	index := change.Row.Key.Index()
	exists := change.Row.Exists()
	if n.size == 0 {
		// SSDB gives the first item of an empty queue the number FirstIndex.
		n.localFront = index
		n.slaveFront = format.FirstIndex
	}

	// For an index before the front, offset wraps around to a huge number, and
	// slaveIndex wraps back to the right one.
	offset := index - n.localFront
	slaveIndex = n.slaveFront + offset
	withinQueue := offset < n.size

	switch {
	case change.Origin != 0 && (!exists || withinQueue):
		// The change was merged from a peer. Two mirrors can push different items at one
		// index, so it may not be about the item that the slave has there.
		return format.None, 0
	case exists && offset == n.size:
		n.size++
		return format.QPushBack, slaveIndex
	case exists && index == n.localFront-1:
		n.localFront--
		n.slaveFront--
		n.size++
		return format.QPushFront, slaveIndex
	case !withinQueue:
		return format.None, 0
	case exists:
		return format.QSet, slaveIndex
	case offset == 0:
		n.localFront++
		n.slaveFront++
		n.size--
		return format.QPopFront, slaveIndex
	case offset == n.size-1:
		n.size--
		return format.QPopBack, slaveIndex
	default:
		return format.None, 0
	}
}
