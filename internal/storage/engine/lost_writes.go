package engine

import (
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// holeNote marks a store in which an audit has found that writes are lost.
const holeNote = NodeMetaPrefix + "hole/1"

var errHole = fmt.Errorf("%w: writes from before its position are missing", leveldb.ErrCorrupt)

// LostWrites returns an error if an audit has ever found that this store has lost writes,
// and makes that its Damage. Such a store reads without errors, so nothing else
// keeps others from copying it.
func (e *Engine) LostWrites() error {
	return e.recordDamage(e.ReadLatest(func(v *View) error {
		if v.LocalMeta(holeNote) != nil {
			return errHole
		}
		return nil
	}))
}

// noteHole makes Hole fail from now on, and returns the store's Damage.
func (e *Engine) noteHole() error {
	_, err := e.Write(func(tx *Tx) error {
		tx.SetLocalMeta(holeNote, []byte{1})
		return nil
	})
	if err != nil {
		e.options.Logger.Error("cannot store that writes are missing: verify again after a restart", "error", err)
	}
	_ = e.recordDamage(errHole) // Damage adds the advice
	return e.Damage()
}

// hasHole reports whether a commit is missing from the outbox. A commit is stored
// in one batch with its rows, so they are missing too.
func (a *audit) hasHole() bool {
	s := a.State()
	var stored int64
	a.pages(*leveldb.PrefixRange(outboxPrefix(s.generation)), func(key binlog.Key, record []byte) {
		stored += int64(len(key) + len(record))
	})
	if a.stop != nil || stored >= s.OutboxBytes {
		return false
	}
	// The sum is quick, but only the commits themselves are proof.
	for at := s.Oldest; at != s.Position; {
		record, found := a.get(outboxKey(s.generation, at))
		if !found {
			return a.err == nil
		}
		commit, err := binlog.ParseHeader(record)
		if err != nil || commit.End == at {
			return false
		}
		at = commit.End
	}
	return false
}
