package sinktest

import (
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file has the shorthand in which the cases write keys and changes.

func plainKey(key string) binlog.Key { return binlog.KVKey([]byte(key)) }

func hashField(name, field string) binlog.Key { return binlog.HashKey([]byte(name), []byte(field)) }

func zsetMember(name, member string) binlog.Key { return binlog.ZSetKey([]byte(name), []byte(member)) }

func queueItem(name string, index uint64) binlog.Key {
	return binlog.QueueKey([]byte(name), index, binlog.Stamp{Time: 1, Node: sourceNode})
}

func put(key binlog.Key, value string) binlog.Change {
	return binlog.Change{Row: binlog.Row{Key: key, Value: []byte(value)}}
}

func del(key binlog.Key) binlog.Change {
	return binlog.Change{Row: binlog.Row{Key: key, Deleted: true}}
}

// withOp gives a change another operation than the plain write or delete of its type.
func withOp(op binlog.Op, change binlog.Change) binlog.Change {
	change.Op = op
	return change
}

// withDeadline gives a change a deadline that lies far beyond the end of the test.
func withDeadline(change binlog.Change) binlog.Change {
	change.Row.Deadline = time.Now().Add(24 * time.Hour).UnixMilli()
	return change
}

// mirroredIncrement returns a row that has no base value, and one tally from a mirror.
// The row exists although Deleted is set, and a reader sees sum as its value.
func mirroredIncrement(key binlog.Key, sum int64) binlog.Change {
	tally := binlog.Tally{Since: binlog.Stamp{Time: 1, Node: peerNode}, Time: 2, Sum: sum}
	return binlog.Change{Origin: peerNode, Row: binlog.Row{Key: key, Deleted: true, Tallies: []binlog.Tally{tally}}}
}
