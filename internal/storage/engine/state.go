package engine

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// State is what a store knows of itself. It is stored with every batch.
type State struct {
	// Checkpoint says which data the store holds. A master's is complete.
	binlog.Checkpoint
	History binlog.History
	// Node names this data folder.
	Node binlog.NodeID
	// Readable says that the store has held a whole copy of its dataset.
	Readable bool
	// Loading says that an import has begun and not finished.
	Loading bool
	// Leading says that the engine takes writes. It is not stored.
	Leading bool
	// Incarnation changes whenever the store may have gone back in time. It is not
	// stored, so the State of a snapshot lacks it: take it from Engine.State before
	// the snapshot, or from a Tx.
	Incarnation Incarnation
	// RelayEdition is the store's edition as a relay. Each COPY draws a new one,
	// since it may have mended rows that the relay's sinks hold too.
	RelayEdition binlog.Edition
	// CommitTime is the Time of the latest commit.
	CommitTime int64
	// Oldest is where the outbox begins. It runs unbroken from there to Position,
	// and takes OutboxBytes.
	Oldest      binlog.Position
	OutboxBytes int64
	// Deadlines counts the keys that have one.
	Deadlines int64

	// author names the tallies and queue items of this incarnation.
	author     binlog.NodeID
	clock      int64
	generation uint32 // of the outbox; older ones wait to be swept
	clean      bool   // Close wrote this state; release 1 then keeps the author
}

func randomID[T ~uint32 | ~uint64]() T {
	for {
		if id := T(rand.Uint64()); id != 0 {
			return id
		}
	}
}

func (s *State) append(dst []byte) []byte {
	for _, flag := range [...]bool{s.Readable, s.Loading, s.clean} {
		dst = codec.AppendBool(dst, flag)
	}
	for _, n := range [...]uint32{uint32(s.Node), uint32(s.author), s.generation} {
		dst = binary.BigEndian.AppendUint32(dst, n)
	}
	for _, n := range [...]int64{s.clock, s.CommitTime, s.OutboxBytes, s.Deadlines, int64(s.RelayEdition)} {
		dst = binary.BigEndian.AppendUint64(dst, uint64(n))
	}
	dst, _ = s.AppendBinary(codec.AppendPosition(dst, s.Oldest))
	return dst
}

func appendHistory(dst []byte, h binlog.History) []byte {
	for _, start := range h {
		dst = codec.AppendPosition(dst, start)
	}
	return dst
}

// state reads the stored State. A new store has the zero State.
func (v *View) state() State {
	stored, ok := v.get(stateKey)
	if !ok {
		return State{}
	}
	in := codec.NewReader(stored)
	s := State{
		Readable: in.Bool(), Loading: in.Bool(), clean: in.Bool(),
		Node: binlog.NodeID(in.Uint32()), author: binlog.NodeID(in.Uint32()), generation: in.Uint32(),
		clock: int64(in.Uint64()), CommitTime: int64(in.Uint64()), OutboxBytes: int64(in.Uint64()), Deadlines: int64(in.Uint64()),
		RelayEdition: binlog.Edition(in.Uint64()), Oldest: codec.ReadPosition[binlog.Epoch](&in),
	}
	v.fail(s.UnmarshalBinary(in.Rest()))
	stored, _ = v.get(historyKey)
	for in = codec.NewReader(stored); in.Len() > 0; {
		s.History = append(s.History, codec.ReadPosition[binlog.Epoch](&in))
	}
	v.fail(in.Err())
	return s
}

// checkNew refuses a store that has keys but no state. Taken for a new one, it
// would keep its rows through a COPY, whatever had become of their indexes. It also
// refuses one that has a position but no history, which could not find its place in a feed.
func (v *View) checkNew(s State) (err error) {
	if s.Position.Epoch != 0 && len(s.History) == 0 {
		return errors.New("it has lost the record of its history, and so other data too: restore a backup, or rebuild this node as a replica in an empty --dir")
	}
	if s.Node == 0 {
		v.walk(leveldb.Range{Limit: []byte{0xff}}, false, func(_, _ []byte) bool {
			err = errors.New("it has data but no record of its state: restore a backup, or rebuild this node as a replica in an empty --dir")
			return false
		})
	}
	return err
}
