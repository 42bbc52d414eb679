package syncserver

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	sentSeqsMetaName = engine.NodeMetaPrefix + "slaves"
	sentSeqsVersion  = 1
	// nothingSent is the lowest seq of an epoch of which no slave has been sent anything.
	nothingSent = math.MaxUint64
	// watchEvery spaces the looks for a new epoch while the store takes writes.
	watchEvery = 100 * time.Millisecond
)

// sentSeqs remembers which seqs this node has given to slaves.
//
// A slave names only a seq when it resumes, and a store that went back in time
// uses the same seqs again, in a new epoch. If the slave's seq lies in an epoch
// that this node led, and this node never gave that seq out, then the slave has it
// from the branch that was lost.
type sentSeqs struct {
	eng *engine.Engine
	log *slog.Logger

	mu sync.Mutex
	// lowest has the lowest seq given out in each epoch that this node has led.
	// Nothing is known of the others.
	lowest map[binlog.Epoch]uint64
}

type storedSentSeqs struct {
	Version int                     `json:"version"`
	Lowest  map[binlog.Epoch]uint64 `json:"lowest"`
}

func loadSentSeqs(eng *engine.Engine, log *slog.Logger) *sentSeqs {
	l := &sentSeqs{eng: eng, log: log, lowest: map[binlog.Epoch]uint64{}}
	var stored storedSentSeqs
	err := eng.ReadLatest(func(v *engine.View) error {
		if note := v.LocalMeta(sentSeqsMetaName); note != nil {
			return json.Unmarshal(note, &stored)
		}
		return nil
	})
	if err != nil {
		log.Warn("cannot read which seqs SSDB slaves have been sent; a slave from before this start resumes unchecked", "error", err)
	} else if stored.Version == sentSeqsVersion {
		maps.Copy(l.lowest, stored.Lowest)
	}
	return l
}

// Run notes each epoch that the node leads, until ctx ends. It returns nil.
func (s *Server) Run(ctx context.Context) error {
	for {
		state, changed := s.store.Watch()
		s.sentSeqs.watch(state)
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(watchEvery):
		}
	}
}

// watch begins the record of the present epoch, if this node leads it.
func (l *sentSeqs) watch(state engine.State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, watched := l.lowest[state.Position.Epoch]; state.Leading && !watched {
		l.lowest[state.Position.Epoch] = nothingSent
		l.save()
	}
}

// give notes that a slave is about to be sent a seq, and those after it.
func (l *sentSeqs) give(seq uint64) {
	state := l.eng.State()
	l.watch(state)
	l.mu.Lock()
	defer l.mu.Unlock()
	epoch := epochOf(state.History, seq)
	if lowest, watched := l.lowest[epoch]; watched && seq < lowest {
		l.lowest[epoch] = seq
		l.save()
	}
}

// mayHaveGiven reports whether a slave can have its seq from this store's history.
func (l *sentSeqs) mayHaveGiven(seq uint64) bool {
	state := l.eng.State()
	l.watch(state)
	l.mu.Lock()
	defer l.mu.Unlock()
	lowest, watched := l.lowest[epochOf(state.History, seq)]
	return !watched || lowest <= seq
}

// save stores the record, without the epochs that the store has forgotten. l.mu
// must be held. A slave is still fed if this fails: at worst it is told
// OUT_OF_SYNC after the next restart.
func (l *sentSeqs) save() {
	history := l.eng.State().History
	maps.DeleteFunc(l.lowest, func(epoch binlog.Epoch, _ uint64) bool {
		return !slices.ContainsFunc(history, func(start binlog.Position) bool { return start.Epoch == epoch })
	})
	note, _ := json.Marshal(storedSentSeqs{sentSeqsVersion, l.lowest}) // it always encodes
	_, err := l.eng.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(sentSeqsMetaName, note)
		return nil
	})
	if err != nil {
		l.log.Debug("cannot store which seqs SSDB slaves have been sent", "error", err)
	}
}

// epochOf returns the epoch in which the change with this seq was made, or 0 if
// that was before the history begins.
func epochOf(history binlog.History, seq uint64) binlog.Epoch {
	for _, start := range slices.Backward(history) {
		if start.Seq < seq {
			return start.Epoch
		}
	}
	return 0
}

// continues reports whether a store in a new incarnation still has all that a
// slave was sent in an earlier one, up to the position sent. It has after a failed
// write that lost nothing, and it has not after a COPY.
func continues(before, now engine.State, sent binlog.Position) bool {
	copied := !now.Complete() || now.Dataset != before.Dataset || now.Gaps != before.Gaps || now.RelayEdition != before.RelayEdition
	return !copied && now.History.Contains(sent, now.Position)
}
