package engine

import (
	"errors"
	"fmt"

	dberrors "github.com/syndtr/goleveldb/leveldb/errors"

	"github.com/ssdbjet/ssdbjet/internal/codec"
)

func isBadBlock(err error) bool { return errors.As(err, new(*dberrors.ErrCorrupted)) }

func isDamage(err error) bool { return errors.Is(err, codec.ErrDamaged) || isBadBlock(err) }

// noted remembers a read that met a damaged block, and returns err.
func (e *Engine) noted(err error) error {
	if err != nil && isBadBlock(err) {
		advice := fmt.Errorf("the disk has damaged this store (%w): stop the node, promote a replica if it is the master, and start it again as a replica with an empty --dir", err)
		if e.damage.CompareAndSwap(nil, &advice) {
			e.options.Logger.Error("damage", "error", advice)
		}
	}
	return err
}

// Damage returns what to do about a damaged block that a read has met since the
// store was opened, or nil. No COPY can mend one, since LevelDB cannot rewrite it.
func (e *Engine) Damage() error {
	if err := e.damage.Load(); err != nil {
		return *err
	}
	return nil
}
