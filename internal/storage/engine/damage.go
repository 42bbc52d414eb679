package engine

import (
	"errors"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// isDamage reports whether what a read has failed on is lost for good.
func isDamage(err error) bool {
	return errors.Is(err, codec.ErrDamaged) || leveldb.IsDamage(err) && !leveldb.IsTransient(err)
}

// recordDamage remembers a read that met a damaged file, and returns err.
func (e *Engine) recordDamage(err error) error { return e.db.RecordDamage(err) }

// Damage returns what to do about a damaged file that a read or a compaction has
// met since the store was opened, or nil.
func (e *Engine) Damage() error { return e.db.Damage() }
