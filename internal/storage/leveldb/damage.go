package leveldb

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	dberrors "github.com/syndtr/goleveldb/leveldb/errors"
)

// This file says which errors mean that the store is damaged, and remembers the first such
// error, so that the node can report itself unhealthy.

// ErrCorrupt says that the files of a store do not form one consistent state.
var ErrCorrupt = errors.New("the store is damaged")

// corruptf formats an error that wraps ErrCorrupt.
func corruptf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrCorrupt, fmt.Errorf(format, args...))
}

// IsDamage reports whether err says that stored data is lost or cannot be trusted.
func IsDamage(err error) bool {
	return errors.Is(err, ErrCorrupt) || errors.As(err, new(*dberrors.ErrCorrupted))
}

// transientError wraps an error that the operating system gave for a read. The data may be
// intact, and the same read may succeed later.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// IsTransient reports whether the damage that err reports may be only a temporary failure to
// read. The caller must not discard any data because of such an error.
func IsTransient(err error) bool { return errors.As(err, new(transientError)) }

// Damage returns the first damage that was met since Open, or nil. The error tells the
// operator what to do.
func (d *DB) Damage() error {
	if err := d.damage.first.Load(); err != nil {
		return *err
	}
	return nil
}

// RecordDamage makes err the store's Damage if it reports damage, and is the first to do so.
// It returns err in any case.
func (d *DB) RecordDamage(err error) error { return d.damage.recordIfDamage(err) }

// damageRecord keeps the first damage that any reader of a store has met.
type damageRecord struct {
	log   *slog.Logger
	first atomic.Pointer[error]
}

func (r *damageRecord) recordIfDamage(err error) error {
	if err != nil && IsDamage(err) {
		r.record(err)
	}
	return err
}

func (r *damageRecord) record(cause error) {
	err := damageError(cause)
	if r.first.CompareAndSwap(nil, &err) {
		r.log.Error("damage", "error", err)
	}
}
