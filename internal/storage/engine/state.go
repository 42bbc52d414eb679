package engine

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// State is a store's own metadata: which data it holds, and the extent of its outbox.
// It is written with every batch, so it always matches the rows.
type State struct {
	// Checkpoint says which data the store holds. A master's is always complete.
	binlog.Checkpoint
	// History lists the position at which each epoch began.
	History binlog.History
	// Node identifies this data folder.
	Node binlog.NodeID
	// Readable says that the store has held a complete copy of its dataset at some time.
	Readable bool
	// Loading says that an import has begun and has not finished.
	Loading bool
	// Leading says that the engine takes client writes. It is not stored.
	Leading bool
	// Incarnation changes whenever the store may have gone back in time. It is not
	// stored, so the State that a snapshot returns lacks it. Take it from Engine.State
	// before the snapshot is made, or from a Tx.
	Incarnation Incarnation
	// RelayEdition is the edition that the store publishes when it acts as a relay.
	// Each COPY into the store picks a new one, because the COPY may have repaired rows
	// that are still wrong in the relay's sinks.
	RelayEdition binlog.Edition
	// CommitTime is the Time of the latest commit.
	CommitTime int64
	// Oldest is the position at which the outbox begins. The outbox holds every commit
	// from there to Position, and they take OutboxBytes.
	Oldest      binlog.Position
	OutboxBytes int64
	// Deadlines counts the keys that have a deadline.
	Deadlines int64

	// author is the id under which this incarnation creates tallies and queue items.
	author binlog.NodeID
	// clock is the hybrid logical clock: the latest time in any stamp that the store
	// has issued or stored, in Unix nanoseconds.
	clock int64
	// outboxGeneration is part of the key of each commit in the outbox. See dropOutbox.
	outboxGeneration uint32
	// closedCleanly says that Close wrote this state. Only release 1 acts on it: it
	// keeps the author when it opens such a store.
	closedCleanly bool
}

// randomID returns a random id that is not zero, since zero means "none".
func randomID[T ~uint32 | ~uint64]() T {
	for {
		if id := T(rand.Uint64()); id != 0 {
			return id
		}
	}
}

// append appends the value of stateKey. The History is stored apart, under
// historyKey, so that it is written only when it changes.
func (s *State) append(dst []byte) []byte {
	dst = codec.AppendBool(dst, s.Readable)
	dst = codec.AppendBool(dst, s.Loading)
	dst = codec.AppendBool(dst, s.closedCleanly)
	dst = binary.BigEndian.AppendUint32(dst, uint32(s.Node))
	dst = binary.BigEndian.AppendUint32(dst, uint32(s.author))
	dst = binary.BigEndian.AppendUint32(dst, s.outboxGeneration)
	dst = binary.BigEndian.AppendUint64(dst, uint64(s.clock))
	dst = binary.BigEndian.AppendUint64(dst, uint64(s.CommitTime))
	dst = binary.BigEndian.AppendUint64(dst, uint64(s.OutboxBytes))
	dst = binary.BigEndian.AppendUint64(dst, uint64(s.Deadlines))
	dst = binary.BigEndian.AppendUint64(dst, uint64(s.RelayEdition))
	dst = codec.AppendPosition(dst, s.Oldest)
	dst, _ = s.AppendBinary(dst) // This appends the embedded Checkpoint, and never fails.
	return dst
}

// parseState reverses State.append.
func parseState(stored []byte) (State, error) {
	in := codec.NewReader(stored)
	state := State{
		Readable:         in.Bool(),
		Loading:          in.Bool(),
		closedCleanly:    in.Bool(),
		Node:             binlog.NodeID(in.Uint32()),
		author:           binlog.NodeID(in.Uint32()),
		outboxGeneration: in.Uint32(),
		clock:            int64(in.Uint64()),
		CommitTime:       int64(in.Uint64()),
		OutboxBytes:      int64(in.Uint64()),
		Deadlines:        int64(in.Uint64()),
		RelayEdition:     binlog.Edition(in.Uint64()),
		Oldest:           codec.ReadPosition[binlog.Epoch](&in),
	}
	err := state.UnmarshalBinary(in.Rest()) // The rest is the embedded Checkpoint.
	return state, err
}

// setHistory replaces the store's History.
func (tx *Tx) setHistory(history binlog.History) {
	var encoded []byte
	for _, epochStart := range history {
		encoded = codec.AppendPosition(encoded, epochStart)
	}
	tx.state.History = history
	tx.overlay.put(historyKey, encoded)
}

// parseHistory decodes what setHistory stored.
func parseHistory(stored []byte) (binlog.History, error) {
	var history binlog.History
	in := codec.NewReader(stored)
	for in.Len() > 0 {
		history = append(history, codec.ReadPosition[binlog.Epoch](&in))
	}
	return history, in.Err()
}

// readState reads the stored State. A new store has the zero State.
func (v *View) readState() State {
	stored, ok := v.get(stateKey)
	if !ok {
		return State{}
	}
	state, err := parseState(stored)
	v.fail(err)

	stored, _ = v.get(historyKey)
	state.History, err = parseHistory(stored)
	v.fail(err)
	return state
}

// checkStateNotLost returns an error if the store has lost its State or its History.
//
// A store with keys but no State would be taken for a new one. A COPY would then keep
// the rows that match its source, whatever had become of their indexes. A store with a
// position but no History could not find its place in a feed.
func (v *View) checkStateNotLost(state State) error {
	const advice = "restore a backup, or rebuild this node as a replica in an empty --dir"
	if state.Position.Epoch != 0 && len(state.History) == 0 {
		return errors.New("it has lost the record of its history, and so other data too: " + advice)
	}
	if state.Node == 0 && v.hasAnyKey() {
		return errors.New("it has data but no record of its state: " + advice)
	}
	return nil
}

func (v *View) hasAnyKey() bool {
	found := false
	v.walk(allKeys(), false, func(_, _ []byte) bool {
		found = true
		return false
	})
	return found
}
