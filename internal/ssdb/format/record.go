package format

import (
	"encoding/binary"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// A Record is one packet of SSDB's replication stream, which a slave opens with
// the request sync140.
//
// The packet's first block is the head: the seq (eight bytes, little-endian), the
// type, the command, and then the key. If the command writes a value, the second
// block is that value.
type Record struct {
	// Seq is a position in the master's log. Gaps between records are normal.
	Seq     uint64
	Type    RecordType
	Command Command
	// Key is the row's stored key, except in a pop, where it is only the name of the
	// queue. Value is what the row held when the master sent the record, which may
	// be newer than the write that the record stands for.
	Key, Value []byte
}

// The offsets of the parts of a record's head.
const (
	typeOffset    = 8
	commandOffset = 9
	keyOffset     = 10
)

// RecordType says which part of the stream a record belongs to.
type RecordType byte

// The types of records.
const (
	// Noop is a heartbeat. It changes nothing, but tells the slave its seq.
	Noop RecordType = iota
	// Sync is a change from the master's log.
	Sync
	// Mirror is a change that the master itself received from another master.
	Mirror
	// Copy is one row of a COPY, or its Begin or End.
	Copy
	// Control tells the slave that the log cannot go on from the slave's seq.
	Control
)

// OutOfSync is the key of the only Control record that SSDB has.
const OutOfSync = "OUT_OF_SYNC"

// OwnIndexes is our extension of sync140, sent as the fifth word of the request.
// SSDB ignores it. An ssdbjet then sends queue items under their real indexes, and
// not under those that an SSDB slave would give them. It confirms this by making
// OwnIndexes the key of its Begin and End records.
const OwnIndexes = "own-indexes"

// Command says what a record does.
type Command byte

// The commands, with SSDB's numbers. Begin and End enclose a COPY, and None is the
// command of Noop and Control records.
const (
	None Command = iota
	Set
	Del
	HSet
	HDel
	ZSet
	ZDel
	Begin
	End
	_ // SSDB does not use 9.
	QPushBack
	QPushFront
	QPopBack
	QPopFront
	QSet
)

// commands describes the commands that change a row. The others have a zero entry.
var commands = [...]struct {
	op binlog.Op
	// keyTag is the first byte of the record's key, or 0 if that is not a stored key.
	keyTag   byte
	hasValue bool
}{
	Set:        {op: binlog.OpSet, keyTag: tagKV, hasValue: true},
	Del:        {op: binlog.OpDel, keyTag: tagKV},
	HSet:       {op: binlog.OpHSet, keyTag: tagField, hasValue: true},
	HDel:       {op: binlog.OpHDel, keyTag: tagField},
	ZSet:       {op: binlog.OpZSet, keyTag: tagMember, hasValue: true},
	ZDel:       {op: binlog.OpZDel, keyTag: tagMember},
	QPushBack:  {op: binlog.OpQPushBack, keyTag: tagItem, hasValue: true},
	QPushFront: {op: binlog.OpQPushFront, keyTag: tagItem, hasValue: true},
	QPopBack:   {op: binlog.OpQPopBack},
	QPopFront:  {op: binlog.OpQPopFront},
	QSet:       {op: binlog.OpQSet, keyTag: tagItem, hasValue: true},
}

// Op returns our operation for c, or 0 if c changes no row.
func (c Command) Op() binlog.Op { return commands[c].op }

// HasValue reports whether c writes a value.
func (c Command) HasValue() bool { return commands[c].hasValue }

// IsPop reports whether c pops an item from a queue. The key of such a record is
// the queue's name, so the record does not say which item was removed.
func (c Command) IsPop() bool { return c == QPopBack || c == QPopFront }

// CommandOf returns SSDB's command for op, or None if it has none.
func CommandOf(op binlog.Op) Command {
	for c := range commands {
		if commands[c].op == op {
			return Command(c)
		}
	}
	return None
}

// ParseRecord reads a record from the blocks of a packet. The record's Key and
// Value share the memory of those blocks.
func ParseRecord(packet [][]byte) (Record, error) {
	if len(packet) == 0 || len(packet) > 2 || len(packet[0]) < keyOffset {
		return Record{}, fmt.Errorf("%.40q is not a record of SSDB's log", packet[:min(len(packet), 2)])
	}

	head := packet[0]
	r := Record{
		Seq:     binary.LittleEndian.Uint64(head),
		Type:    RecordType(head[typeOffset]),
		Command: Command(head[commandOffset]),
		Key:     head[keyOffset:],
	}
	if !r.hasValidCommand() {
		return Record{}, fmt.Errorf("record %d has type %d and command %d, which SSDB 1.9 never sends",
			r.Seq, r.Type, r.Command)
	}
	if !r.hasValidKey() {
		return Record{}, fmt.Errorf("record %d is a %s with the key %.60q", r.Seq, r.Command.Op(), r.Key)
	}

	if r.Command.HasValue() {
		if len(packet) < 2 {
			return Record{}, fmt.Errorf("record %d is a %s without a value", r.Seq, r.Command.Op())
		}
		r.Value = packet[1]
	}
	return r, nil
}

// hasValidCommand reports whether SSDB ever sends this type with this command.
func (r Record) hasValidCommand() bool {
	if int(r.Command) >= len(commands) {
		return false
	}
	switch r.Type {
	case Noop, Control:
		return r.Command == None
	case Sync, Mirror:
		return r.Command.Op() != 0
	case Copy:
		return r.Command == Begin || r.Command == End || r.Command.HasValue()
	}
	return false
}

// hasValidKey reports whether the key is of the kind that the command works on.
func (r Record) hasValidKey() bool {
	if r.Command.IsPop() {
		return len(r.Key) <= MaxName
	}
	tag := commands[r.Command].keyTag
	return tag == 0 || (len(r.Key) > 0 && r.Key[0] == tag)
}

// AppendHead appends the first block of the record's packet. The caller sends
// Value as the second block, if the command has one.
func (r Record) AppendHead(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, r.Seq)
	dst = append(dst, byte(r.Type), byte(r.Command))
	return append(dst, r.Key...)
}
