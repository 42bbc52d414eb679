package sinktest

import (
	"context"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
)

// engineTarget makes the storage engine a sink.Scanner, as a replica does.
type engineTarget struct{ store *engine.Engine }

func (e engineTarget) Checkpoint(context.Context) (binlog.Checkpoint, error) {
	return e.store.State().Checkpoint, nil
}

func (e engineTarget) Apply(_ context.Context, batch binlog.Batch) error { return e.store.Apply(batch) }

func (e engineTarget) Scan(_ context.Context, after binlog.Key, visit func(binlog.Row) bool) error {
	_, err := e.store.ScanAll(after, visit)
	return err
}

func TestEngineConforms(t *testing.T) {
	Run(t, func(t *testing.T) Store {
		dir := t.TempDir()
		var store *engine.Engine
		closeStore := func() {
			if store == nil {
				return
			}
			if err := store.Close(); err != nil {
				t.Error(err)
			}
		}
		t.Cleanup(closeStore)

		return Store{
			Open: func() sink.Target {
				closeStore()
				var err error
				store, err = engine.Open(dir, engine.Options{})
				if err != nil {
					t.Fatal(err)
				}
				return engineTarget{store: store}
			},
			Rows: func() []Row { return engineRows(t, store) },
		}
	})
}

func engineRows(t *testing.T, store *engine.Engine) (rows []Row) {
	_, err := store.ScanAll(nil, func(row binlog.Row) bool {
		if row.Exists() {
			rows = append(rows, visibleRow(row))
		}
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return rows
}
