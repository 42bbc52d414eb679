package syncserver

import (
	"encoding/json"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// sentSeqs remembers which seqs this node has sent to slaves, in order to detect a
// slave that holds writes that the store has lost.
//
// A slave names only a seq when it resumes, and no epoch. But a store that has gone
// back in time, as after a restore, uses the same seqs again in a new epoch. So if
// the slave's seq lies in an epoch that this node led, and this node never sent that
// seq to any slave, then the slave has it from the writes that were lost.
type sentSeqs struct {
	store *engine.Engine
	log   *slog.Logger

	mu sync.Mutex
	// lowest has the lowest seq that was sent, for each epoch that this node has led.
	// Nothing is known about other epochs.
	lowest map[binlog.Epoch]uint64
}

// nothingSent is the lowest seq of an epoch from which no slave has been sent anything.
const nothingSent = math.MaxUint64

const (
	sentSeqsMetaName = engine.NodeMetaPrefix + "slaves"
	sentSeqsVersion  = 1
)

// storedSentSeqs is the form of sentSeqs in the store's local metadata.
type storedSentSeqs struct {
	Version int                     `json:"version"`
	Lowest  map[binlog.Epoch]uint64 `json:"lowest"`
}

// loadSentSeqs reads the stored record. It starts an empty one if that fails.
func loadSentSeqs(store *engine.Engine, log *slog.Logger) *sentSeqs {
	s := &sentSeqs{store: store, log: log, lowest: map[binlog.Epoch]uint64{}}
	var stored storedSentSeqs
	err := store.ReadLatest(func(v *engine.View) error {
		if encoded := v.LocalMeta(sentSeqsMetaName); encoded != nil {
			return json.Unmarshal(encoded, &stored)
		}
		return nil
	})
	if err != nil {
		log.Warn("cannot read which seqs SSDB slaves have been sent; a slave from before this start resumes unchecked",
			"error", err)
	} else if stored.Version == sentSeqsVersion {
		maps.Copy(s.lowest, stored.Lowest)
	}
	return s
}

// trackEpoch adds the current epoch to the record, if this node leads it.
func (s *sentSeqs) trackEpoch(state engine.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, tracked := s.lowest[state.Position.Epoch]
	if state.Leading && !tracked {
		s.lowest[state.Position.Epoch] = nothingSent
		s.save()
	}
}

// recordSent records that a slave is about to be sent seq, and the seqs after it.
func (s *sentSeqs) recordSent(seq uint64) {
	state := s.store.State()
	s.trackEpoch(state)

	s.mu.Lock()
	defer s.mu.Unlock()
	epoch := epochOf(state.History, seq)
	if lowest, tracked := s.lowest[epoch]; tracked && seq < lowest {
		s.lowest[epoch] = seq
		s.save()
	}
}

// mayHaveSent reports whether a slave can have got seq from the store's current
// history. It gives true for an epoch about which nothing is known.
func (s *sentSeqs) mayHaveSent(seq uint64) bool {
	state := s.store.State()
	s.trackEpoch(state)

	s.mu.Lock()
	defer s.mu.Unlock()
	lowest, tracked := s.lowest[epochOf(state.History, seq)]
	return !tracked || lowest <= seq
}

// save drops the epochs that have left the store's history, and stores the rest.
// s.mu must be held.
//
// A failure does not stop any slave. At worst, a slave is wrongly told OUT_OF_SYNC
// after the next restart.
func (s *sentSeqs) save() {
	history := s.store.State().History
	maps.DeleteFunc(s.lowest, func(epoch binlog.Epoch, _ uint64) bool {
		return !slices.ContainsFunc(history, func(start binlog.Position) bool { return start.Epoch == epoch })
	})

	encoded, _ := json.Marshal(storedSentSeqs{Version: sentSeqsVersion, Lowest: s.lowest}) // It always encodes.
	_, err := s.store.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(sentSeqsMetaName, encoded)
		return nil
	})
	if err != nil {
		s.log.Debug("cannot store which seqs SSDB slaves have been sent", "error", err)
	}
}

// epochOf returns the epoch in which the change with this seq was made, or 0 if that
// was before the history begins.
func epochOf(history binlog.History, seq uint64) binlog.Epoch {
	for _, start := range slices.Backward(history) {
		if start.Seq < seq {
			return start.Epoch
		}
	}
	return 0
}
