package syncserver

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// maxTracked bounds the queues whose numbering is kept for one slave.
const maxTracked = 1 << 16

// queues is what is known of a slave's queues.
//
// An SSDB slave numbers the items by itself, yet applies a qset by the number in
// the record. So a qset can be sent only for a queue whose numbering has been
// tracked on this connection since it was empty. Any other queue is stale, and
// is taken away and sent again. So is one that a mirror changes in its middle.
type queues struct {
	tracked map[string]*numbering
	// stale counts the changes held back from each such queue.
	stale map[string]uint64
	// next is the slave's number for the next item of the queue being sent.
	next uint64
}

// numbering is the index of a queue's front here and on the slave.
type numbering struct{ ours, theirs, size uint64 }

func newQueues() queues { return queues{tracked: map[string]*numbering{}, stale: map[string]uint64{}} }

// begin notes that a queue is about to be sent whole.
func (q *queues) begin(v *engine.View, name []byte) {
	q.next = format.FirstIndex
	first, last, size := v.QueueEnds(name)
	dense := size == 0 || last-first == uint64(size-1)
	if dense && v.State().Mirrored {
		// Two items may share an index, and hide a gap.
		index := first
		v.ScanQueue(name, 0, false, func(row binlog.Row) bool {
			dense = row.Key.Index() == index
			index++
			return dense
		})
	}
	if dense && len(q.tracked) < maxTracked {
		q.tracked[string(name)] = &numbering{first, format.FirstIndex, uint64(size)}
	}
}

// apply moves the numbering on. It returns the command that has the same effect
// on the slave, with the slave's number for the item, or None.
func (n *numbering) apply(c binlog.Change) (format.Command, uint64) {
	index := c.Row.Key.Index()
	exists := c.Row.Exists()
	if n.size == 0 {
		n.ours = index
		n.theirs = format.FirstIndex
	}
	offset := index - n.ours
	theirs := n.theirs + offset
	switch {
	case c.Origin != 0 && (!exists || offset < n.size):
		// A peer's item may be the twin of ours at that index.
	case exists && offset == n.size:
		n.size++
		return format.QPushBack, theirs
	case exists && index == n.ours-1:
		*n = numbering{index, theirs, n.size + 1}
		return format.QPushFront, theirs
	case offset >= n.size:
	case exists:
		return format.QSet, theirs
	case offset == 0:
		*n = numbering{n.ours + 1, n.theirs + 1, n.size - 1}
		return format.QPopFront, theirs
	case offset == n.size-1:
		n.size--
		return format.QPopBack, theirs
	}
	return format.None, 0
}

func (f *slaveSession) sendMove(c binlog.Change, mirrored bool) {
	name := c.Row.Key.Name()
	command := format.CommandOf(c.Op)
	index := c.Row.Key.Index()
	switch n := f.queues.tracked[string(name)]; {
	case f.own:
	case n != nil:
		command, index = n.apply(c)
	case mirrored || command == format.QSet || f.queues.stale[string(name)] > 0:
		command = format.None
	}
	if command == format.None {
		delete(f.queues.tracked, string(name))
		f.queues.stale[string(name)]++
		return
	}
	r := format.Record{Seq: c.Seq, Type: format.Sync, Command: command, Key: name, Value: c.Row.Visible()}
	if !command.IsPop() {
		f.key = format.AppendItemKey(f.key[:0], name, index)
		r.Key = f.key
	}
	f.send(r)
}

// sendItem sends the next item of the queue that has begun.
func (f *slaveSession) sendItem(t format.RecordType, row binlog.Row) bool {
	f.key = format.AppendItemKey(f.key[:0], row.Key.Name(), f.queues.next)
	f.queues.next++
	return f.send(format.Record{Seq: f.seq, Type: t, Command: format.QPushBack, Key: f.key, Value: row.Visible()})
}

// pop empties a queue of at most n items. Pops beyond its end do nothing.
func (f *slaveSession) pop(name []byte, n uint64) {
	for ; n > 0 && f.out.err == nil; n-- {
		f.send(format.Record{Seq: f.seq, Type: format.Sync, Command: format.QPopFront, Key: name})
	}
}

// rebuild sends the stale queues as v has them. The log has been sent up to v.
func (f *slaveSession) rebuild(v *engine.View) {
	for stale, held := range f.queues.stale {
		name := []byte(stale)
		f.pop(name, uint64(v.Size(binlog.Queue, name))+held)
		f.queues.begin(v, name)
		v.ScanQueue(name, 0, false, func(row binlog.Row) bool { return f.sendItem(format.Sync, row) })
	}
	if v.Err() == nil {
		clear(f.queues.stale)
		f.send(format.Record{Seq: f.seq})
	}
}
