package engine

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

func TestAStoreThatHasLostItsStateIsRefused(t *testing.T) {
	dir := t.TempDir()
	if err := mustOpen(t, dir, Options{}).Close(); err != nil {
		t.Fatal(err)
	}

	// Leave a row in the store, but no State.
	db, err := leveldb.Open(dir, leveldb.Options{}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	batch := new(leveldb.Batch)
	batch.Put([]byte("krow"), nil)
	batch.Delete(stateKey)
	handle := db.Acquire()
	err = handle.Write(batch, leveldb.WriteOptions{})
	handle.Release()
	if err := errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}

	// The second attempt shows that the first one has not written a new State.
	for range 2 {
		if _, err := Open(dir, Options{}); err == nil || !strings.Contains(err.Error(), "no record of its state") {
			t.Fatalf("Open gave %v", err)
		}
	}
}

func TestAStoreThatHasLostItsHistoryIsRefused(t *testing.T) {
	dir := t.TempDir()
	e := mustOpen(t, dir, Options{})
	_, err := e.Lead(LeadOptions{})
	if err == nil {
		_, err = e.Write(func(tx *Tx) error {
			tx.overlay.delete(historyKey)
			return nil
		})
	}
	if err := errors.Join(err, e.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir, Options{}); err == nil || !strings.Contains(err.Error(), "record of its history") {
		t.Fatalf("Open gave %v", err)
	}
}
