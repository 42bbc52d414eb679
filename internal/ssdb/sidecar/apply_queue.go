package sidecar

import (
	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// This file applies pushes, pops and qsets from SSDB's log.
//
// The record of a pop says "pop the front of queue q", and not which item that was.
// It is therefore right only on a queue that is exactly as SSDB's was at that point
// of the log, and a COPY gives no such queues. During a COPY, SSDB sends a change
// only if its key does not sort after the cursor. For a pop it compares the queue's
// name with the cursor, which is a stored key. With the cursor at "kfoo", it sends
// the pops of queue "aa" although no queue has been copied yet. With the cursor among
// the sorted sets, it drops the pops of queue "zz" although that has been copied.
//
// So from the start of a COPY pops are withheld, while pushes and qsets are applied
// at their index. Our queue then has all of SSDB's items, and maybe some more. Later
// a queueProbe finds its true ends, and the check removes the items beyond them.

// applyQueueOp applies one operation to a queue, and passes it on to the queue's
// probe, if there is one. For a pop, value is nil.
func (a *applier) applyQueueOp(tx *engine.Tx, name []byte, op queueOp, value []byte) error {
	probe := a.probes[string(name)]
	broken := a.isBroken(name)
	if op.command == format.QSet && !broken {
		if a.isGuessed(name) || (probe != nil && probe.guessed) {
			return ambiguousQSetError(string(name))
		}
	}

	withholdPop := a.awaitsRepair(name) || (probe != nil && probe.repairs)
	local, _ := queueRange(&tx.View, name)
	switch {
	case broken:
		// No probe can find the ends of this queue, so it takes every pop that it can.
		withholdPop = local.len() == 0
	case withholdPop:
		// Our ends are not SSDB's yet, so op can tell us nothing about them.
	case !local.allows(op):
		probe = a.scheduleQueueRepair(name)
		withholdPop = true
	case op.isPush():
		// The push lands right next to our end, which confirms our indexes.
		a.setGuessed(name, false)
	}
	if probe != nil {
		probe.ops = append(probe.ops, op)
	}

	switch {
	case op.command.HasValue():
		a.put(tx, op.command.Op(), itemKey(name, op.index), value)
	case withholdPop:
	case op.command == format.QPopFront:
		tx.Remove(binlog.OpQPopFront, itemKey(name, local.first))
	default:
		tx.Remove(binlog.OpQPopBack, itemKey(name, local.last))
	}
	return nil
}

// awaitsRepair reports whether the check after a COPY has yet to reach this queue.
func (a *applier) awaitsRepair(name []byte) bool {
	return a.needsRepair && (a.popsAllowedThrough == "" || string(name) > a.popsAllowedThrough)
}

// scheduleQueueRepair handles an operation that is impossible on our copy of a
// queue, such as a pop when that is empty. It adds a probe, which the next check runs.
func (a *applier) scheduleQueueRepair(name []byte) *queueProbe {
	probe := newProbeOfUnknownSize(string(name), true)
	a.probes[probe.name] = probe
	a.Checked = false

	// A wrong guess about the indexes would explain the mismatch. Without one, this is
	// not the log that we followed, and any row may differ. Demand a full check.
	if !a.isGuessed(name) {
		a.Addr = ""
	}
	return probe
}

// queueRange returns the indexes from the first to the last item of a local queue,
// and the number of its items. That number is smaller than the range if the queue
// has gaps.
func queueRange(v *engine.View, name []byte) (indexes indexRange, size int64) {
	first, last, size := v.QueueEnds(name)
	if size == 0 {
		return indexRange{format.FirstIndex, format.FirstIndex - 1}, 0
	}
	return indexRange{int64(first), int64(last)}, size
}

// itemKey returns our key for a queue's item. This package computes with signed
// indexes, since it often needs their differences.
func itemKey(name []byte, index int64) binlog.Key { return format.ItemKey(name, uint64(index)) }
