package engine

import (
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file detects a store that has lost whole writes from before its position. That can
// happen if release 1 has opened it with a truncated manifest. Such a store reads without
// any error and agrees with itself, so only a commit that is missing from the middle of
// the outbox gives it away.

// lostWritesMeta names the local metadata that is present once an audit has found that
// writes are lost. It keeps the finding across restarts.
const lostWritesMeta = NodeMetaPrefix + "hole/1"

var errLostWrites = fmt.Errorf("%w: writes from before its position are missing", leveldb.ErrCorrupt)

// CheckLostWrites returns an error if an audit has ever found that this store has lost writes,
// and makes that error the store's Damage. Call it before the store serves as the source of
// a COPY: its reads do not fail, so nothing else keeps other nodes from copying it.
func (e *Engine) CheckLostWrites() error {
	err := e.ReadLatest(func(v *View) error {
		if v.LocalMeta(lostWritesMeta) != nil {
			return errLostWrites
		}
		return nil
	})
	return e.recordDamage(err)
}

// recordLostWrites stores the finding that writes are lost. It returns the store's Damage,
// which tells the operator what to do.
func (e *Engine) recordLostWrites() error {
	_, err := e.Write(func(tx *Tx) error {
		tx.SetLocalMeta(lostWritesMeta, []byte{1})
		return nil
	})
	if err != nil {
		e.options.Logger.Error("cannot record that writes are missing: verify again after a restart", "error", err)
	}
	_ = e.recordDamage(errLostWrites) // It only returns its argument.
	return e.Damage()
}

// hasLostWrites reports whether a commit is missing from the outbox. A commit is stored in
// one batch with its rows, so those are then missing too.
func (a *audit) hasLostWrites() bool {
	state := a.State()

	// A quick check comes first: the records must add up to the size in the State.
	var storedBytes int64
	records := *leveldb.PrefixRange(outboxPrefix(state.outboxGeneration))
	a.walkInPages(records, func(key binlog.Key, record []byte) {
		storedBytes += int64(len(key) + len(record))
	})
	if a.stopErr != nil || storedBytes >= state.OutboxBytes {
		return false
	}

	// A wrong sum is no proof. Follow the commits from the oldest, to find one that is missing.
	for position := state.Oldest; position != state.Position; {
		record, found := a.get(outboxKey(state.outboxGeneration, position))
		if !found {
			return a.err == nil // A failed read proves nothing either.
		}
		header, err := binlog.ParseHeader(record)
		if err != nil || header.End == position {
			return false // The record is damaged, but it is there.
		}
		position = header.End
	}
	return false
}
