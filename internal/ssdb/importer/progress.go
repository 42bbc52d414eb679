package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// progress says how far an import has come. Each step stores it as local metadata,
// atomically with the step's rows, so that an interrupted import can resume.
type progress struct {
	Version int    `json:"version"`
	Format  Format `json:"format"`
	// InputFingerprint tells whether a later run reads the same, unchanged input.
	InputFingerprint uint64 `json:"input"`
	// Cursor is the lowest key of the input that has not been read.
	Cursor []byte `json:"cursor"`
	Counts Counts `json:"counts"`
	// Queue and Warnings are the state of the rowReader at Cursor.
	Queue    queueEnds `json:"queue"`
	Warnings warnings  `json:"warnings"`
}

const (
	progressMetaName = engine.NodeMetaPrefix + "import"
	progressVersion  = 1
)

// advance moves p past the rows that reader has just returned.
func (p *progress) advance(reader *rowReader, rows []binlog.Row) {
	p.Cursor = bytes.Clone(reader.cursor)
	p.Queue = reader.queue
	p.Warnings = reader.warnings
	for _, row := range rows {
		p.Counts.add(row)
	}
}

func (p *progress) save(tx *engine.Tx) error {
	encoded, err := json.Marshal(p)
	tx.SetLocalMeta(progressMetaName, encoded)
	return err
}

// loadProgress returns the progress to go on from, and whether the import has already
// finished. initial is the progress of this import before its first step.
//
// If the store holds an interrupted import of other data, or of the same folder before
// it changed, loadProgress deletes those rows and returns initial.
func loadProgress(store *engine.Engine, initial progress) (p progress, finished bool, err error) {
	var stored progress
	err = store.Read(func(v *engine.View) error {
		if encoded := v.LocalMeta(progressMetaName); encoded != nil {
			return json.Unmarshal(encoded, &stored)
		}
		return nil
	})
	if err != nil {
		return stored, false, err
	}

	state := store.State()
	sameInput := stored.Version == initial.Version &&
		stored.Format == initial.Format &&
		stored.InputFingerprint == initial.InputFingerprint
	neverServed := state.Position.Epoch == 0
	switch {
	case state.Dataset == 0: // The store is new.
		return initial, false, nil
	case sameInput && neverServed:
		return stored, !state.Loading, nil
	case state.Loading:
		return initial, false, deleteAllRows(store)
	default:
		return stored, false, errors.New("--dir holds a store already: import into an empty folder")
	}
}

// deleteAllRows removes the rows and the progress of an unfinished import. The first
// write removes the progress, so a half-deleted import can never be resumed.
func deleteAllRows(store *engine.Engine) error {
	var after binlog.Key
	for more := true; more; {
		err := store.Load(false, func(tx *engine.Tx) error {
			var keys []binlog.Key
			tx.ScanRows(after, binlog.EndKey(), false, func(row binlog.Row) bool {
				keys = append(keys, slices.Clone(row.Key))
				return len(keys) < stepRows
			})
			for _, key := range keys {
				tx.Delete(key)
				after = key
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
