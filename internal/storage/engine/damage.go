package engine

import (
	"errors"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// This file connects the engine's reads to the record of damage that package leveldb
// keeps. The daemon reports a node with damage as unhealthy.

// Damage returns an error if a read or a compaction has met a damaged file since the
// store was opened. The error tells the operator what to do.
func (e *Engine) Damage() error { return e.db.Damage() }

// recordDamage makes err the store's Damage if it reports a damaged file. It returns
// err in any case.
func (e *Engine) recordDamage(err error) error { return e.db.RecordDamage(err) }

// isPermanentDamage reports whether err says that data is lost for good. That is not
// so after an I/O error, because the same read may succeed later.
func isPermanentDamage(err error) bool {
	if errors.Is(err, codec.ErrDamaged) {
		return true
	}
	return leveldb.IsDamage(err) && !leveldb.IsTransient(err)
}
