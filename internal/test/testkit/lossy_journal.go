package testkit

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A LossyJournal is a disk that can accept a store's newest writes and lose
// them. Its Wrap goes in store.Options.
type LossyJournal struct {
	losing, failing atomic.Bool
}

// Wrap puts the disk under a store.
func (j *LossyJournal) Wrap(files storage.Storage) storage.Storage { return lossyStorage{files, j} }

// Lose makes the writes from now until Fail succeed without reaching the disk.
func (j *LossyJournal) Lose() { j.losing.Store(true) }

// Fail makes a write fail, and returns once the engine has reopened its store.
func (j *LossyJournal) Fail(t testing.TB, eng *engine.Engine) {
	t.Helper()
	before := eng.State().Incarnation
	j.failing.Store(true)
	_, err := eng.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(engine.NodeMetaPrefix+"test", []byte("a write that fails"))
		return nil
	})
	if err == nil && j.failing.Load() {
		t.Fatal("the write did not reach the journal")
	}
	Eventually(t, func() string {
		return Unless(eng.State().Incarnation != before && eng.WriteError() == nil, "the store was not reopened")
	})
}

type lossyStorage struct {
	storage.Storage
	disk *LossyJournal
}

func (s lossyStorage) Create(fd storage.FileDesc) (storage.Writer, error) {
	w, err := s.Storage.Create(fd)
	if err != nil || fd.Type != storage.TypeJournal {
		return w, err
	}
	return lossyWriter{w, s.disk}, nil
}

type lossyWriter struct {
	storage.Writer
	disk *LossyJournal
}

func (w lossyWriter) Write(p []byte) (int, error) {
	if w.disk.failing.Swap(false) {
		w.disk.losing.Store(false)
		return 0, errors.New("input/output error")
	}
	if w.disk.losing.Load() {
		return len(p), nil
	}
	return w.Writer.Write(p)
}
