package importer

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	progressMetaName = engine.NodeMetaPrefix + "import"
	progressVersion  = 1
)

// A bookmark is stored with each step, and says how far an import has come.
type progress struct {
	Version int    `json:"version"`
	Format  Format `json:"format"`
	Input   uint64 `json:"input"`
	// Cursor is the input's first key that has not been read.
	Cursor []byte `json:"cursor"`
	Counts Counts `json:"counts"`
	// Queue and Warnings are the source's, as of Cursor.
	Queue    queueEnds `json:"queue"`
	Warnings warnings  `json:"warnings"`
}

func (b progress) save(tx *engine.Tx) error {
	note, err := json.Marshal(b)
	tx.SetLocalMeta(progressMetaName, note)
	return err
}

// loadProgress returns where to go on from. What is left of an interrupted import of
// other data, or of the same folder before it changed, is removed.
func loadProgress(eng *engine.Engine, start progress) (at progress, finished bool, err error) {
	err = eng.Read(func(v *engine.View) error {
		if note := v.LocalMeta(progressMetaName); note != nil {
			return json.Unmarshal(note, &at)
		}
		return nil
	})
	same := at.Version == start.Version && at.Format == start.Format && at.Input == start.Input
	switch s := eng.State(); {
	case err != nil:
		return at, false, err
	case s.Dataset == 0:
		return start, false, nil
	case same && s.Position.Epoch == 0:
		return at, !s.Loading, nil
	case !s.Loading:
		return at, false, errors.New("--dir holds a store already: import into an empty folder")
	}
	return start, false, deleteAllRows(eng)
}

func deleteAllRows(eng *engine.Engine) error {
	var after binlog.Key
	for more := true; more; {
		err := eng.Load(false, func(tx *engine.Tx) error {
			var keys []binlog.Key
			tx.ScanRows(after, binlog.EndKey(), false, func(row binlog.Row) bool {
				keys = append(keys, slices.Clone(row.Key))
				return len(keys) < stepRows
			})
			for _, after = range keys {
				tx.Delete(after)
			}
			more = len(keys) == stepRows
			tx.SetLocalMeta(progressMetaName, nil)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
