package testkit

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A LossyJournal simulates a disk that reports writes to LevelDB's journal as
// successful, and then loses them. A test puts Wrap in the store's options, calls
// Lose, makes the writes that are to be lost, and calls Fail. The engine then
// reopens its store, which no longer has those writes.
type LossyJournal struct {
	discardWrites atomic.Bool
	failNextWrite atomic.Bool
}

// Wrap returns a storage that is like files, except that j controls its journals.
func (j *LossyJournal) Wrap(files storage.Storage) storage.Storage {
	return lossyStorage{Storage: files, journal: j}
}

// Lose makes the writes from now until Fail succeed without reaching the disk.
func (j *LossyJournal) Lose() { j.discardWrites.Store(true) }

// Fail makes a write fail, and returns once the engine has reopened its store.
func (j *LossyJournal) Fail(t testing.TB, eng *engine.Engine) {
	t.Helper()
	oldIncarnation := eng.State().Incarnation
	j.failNextWrite.Store(true)
	_, err := eng.Write(func(tx *engine.Tx) error {
		tx.SetLocalMeta(engine.NodeMetaPrefix+"test", []byte("a write that fails"))
		return nil
	})
	if err == nil && j.failNextWrite.Load() {
		t.Fatal("the write did not reach the journal")
	}

	Eventually(t, func() string {
		reopened := eng.State().Incarnation != oldIncarnation
		return Unless(reopened && eng.WriteError() == nil, "the store was not reopened")
	})
}

// lossyStorage gives each new journal file a lossyWriter. Other files are unaffected.
type lossyStorage struct {
	storage.Storage
	journal *LossyJournal
}

func (s lossyStorage) Create(fd storage.FileDesc) (storage.Writer, error) {
	w, err := s.Storage.Create(fd)
	if err != nil || fd.Type != storage.TypeJournal {
		return w, err
	}
	return lossyWriter{Writer: w, journal: s.journal}, nil
}

// lossyWriter writes a journal file, unless its LossyJournal says to discard or fail.
type lossyWriter struct {
	storage.Writer
	journal *LossyJournal
}

func (w lossyWriter) Write(p []byte) (int, error) {
	if w.journal.failNextWrite.Swap(false) {
		w.journal.discardWrites.Store(false)
		return 0, errors.New("input/output error")
	}
	if w.journal.discardWrites.Load() {
		return len(p), nil
	}
	return w.Writer.Write(p)
}
