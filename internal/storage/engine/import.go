package engine

import (
	"cmp"
	"errors"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file has the writes of an offline import, which fills a new store from another
// database's files.

// Load is like Write, for an import into a store that has never led or followed a feed.
// Its rows get the lowest stamp, and are not logged. last says that this call finishes the
// import. Until such a call has succeeded, the store cannot lead.
func (e *Engine) Load(last bool, fn func(*Tx) error) error {
	load := func(tx *Tx) error {
		state := &tx.state
		if state.Position != (binlog.Position{}) {
			return errors.New("this folder has been served already: import into an empty --dir")
		}
		state.Dataset = cmp.Or(state.Dataset, randomID[binlog.DatasetID]())
		state.Cursor = binlog.EndKey()
		state.Loading = !last
		tx.importing = true
		return fn(tx)
	}
	_, err := e.submit(load, jobOptions{exclusive: true, durable: last})
	return err
}

// CountImport counts the whole import as one change, so that the store's seq is 1. Call it
// in the last Load. A store with rows must not be at seq 0, because SSDB's slaves take
// that seq to mean that they hold nothing.
func (tx *Tx) CountImport() {
	tx.state.Position.Seq = 1
	tx.state.Oldest = tx.state.Position
}
