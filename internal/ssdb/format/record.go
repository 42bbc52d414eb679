package format

import (
	"encoding/binary"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// RecordType says which part of the stream a record belongs to.
type RecordType byte

// The types of records.
const (
	Noop RecordType = iota
	Sync
	Mirror
	Copy
	Control
)

// OutOfSync is the key of the one Control record.
const OutOfSync = "OUT_OF_SYNC"

// OwnIndexes, as a fifth argument of sync140, asks ssdbjet to number queue items
// as it does itself, and not as an SSDB slave will.
const OwnIndexes = "own-indexes"

// Command is what a record does.
type Command byte

// The commands of records.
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
	_
	QPushBack
	QPushFront
	QPopBack
	QPopFront
	QSet
)

var commands = [...]struct {
	op       binlog.Op
	letter   byte // what its stored key begins with
	hasValue bool
}{
	Set: {binlog.OpSet, 'k', true}, Del: {binlog.OpDel, 'k', false},
	HSet: {binlog.OpHSet, 'h', true}, HDel: {binlog.OpHDel, 'h', false},
	ZSet: {binlog.OpZSet, 's', true}, ZDel: {binlog.OpZDel, 's', false},
	QPushBack: {binlog.OpQPushBack, 'q', true}, QPushFront: {binlog.OpQPushFront, 'q', true},
	QPopBack: {op: binlog.OpQPopBack}, QPopFront: {op: binlog.OpQPopFront},
	QSet: {binlog.OpQSet, 'q', true},
}

// Op returns the change that c stands for, or 0 if it changes nothing.
func (c Command) Op() binlog.Op { return commands[c].op }

// HasValue reports whether c writes a value.
func (c Command) HasValue() bool { return commands[c].hasValue }

// IsPop reports whether c pops. A pop's key is the queue's bare name.
func (c Command) IsPop() bool { return c == QPopBack || c == QPopFront }

// CommandOf returns the command for op, or None if SSDB has none.
func CommandOf(op binlog.Op) Command {
	for c := range commands {
		if commands[c].op == op {
			return Command(c)
		}
	}
	return None
}

const headerSize = 10

// A Record is one packet of a sync140 stream.
type Record struct {
	Seq        uint64
	Type       RecordType
	Command    Command
	Key, Value []byte
}

// ParseRecord reads a packet's blocks, and shares their memory.
func ParseRecord(packet [][]byte) (Record, error) {
	if len(packet) == 0 || len(packet) > 2 || len(packet[0]) < headerSize {
		return Record{}, fmt.Errorf("%.40q is not a record of SSDB's log", packet[:min(len(packet), 2)])
	}
	head := packet[0]
	r := Record{Seq: binary.LittleEndian.Uint64(head), Type: RecordType(head[8]), Command: Command(head[9]), Key: head[headerSize:]}
	if !r.known() {
		return Record{}, fmt.Errorf("record %d has type %d and command %d, which SSDB 1.9 never sends", r.Seq, r.Type, r.Command)
	}
	if letter := commands[r.Command].letter; letter != 0 && (len(r.Key) == 0 || r.Key[0] != letter) || r.Command.IsPop() && len(r.Key) > MaxName {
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

func (r Record) known() bool {
	if r.Command > QSet {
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

// AppendHead appends the first block of the record's packet. Value is the
// second, if the command has one.
func (r Record) AppendHead(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, r.Seq)
	return append(append(dst, byte(r.Type), byte(r.Command)), r.Key...)
}
