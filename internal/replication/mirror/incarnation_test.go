package mirror_test

import (
	"os"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// These tests check that no increment is lost when a master's store goes back in time. A
// peer then holds more of the master's old tally than the master does, so the master must
// count in a new one.

// snapshotForCopy returns a function that takes the master back to its present state. It
// does so by a COPY, as if from a replica that was disconnected now and promoted later.
func (m *master) snapshotForCopy() (copyBack func()) {
	state := m.store.State()
	rows := m.rows(nil, true, 1000)
	return func() {
		m.store.StepDown()
		m.must(m.store.Apply(binlog.Batch{
			Reset: true, Synced: true, History: state.History, Checkpoint: state.Checkpoint,
			Spans: []binlog.Span{{Through: binlog.EndKey(), Rows: rows}},
		}))
		_, err := m.store.Lead(engine.LeadOptions{Mirrored: true})
		m.must(err)
	}
}

func TestACounterSurvivesACopyBackInTime(t *testing.T) {
	a, b, _ := threeSyncedMasters(t)
	a.incr(kv("n"), 5)
	copyBack := a.snapshotForCopy()
	a.incr(kv("n"), 2)
	b.pull(a)
	b.wantValue(kv("n"), "7")

	copyBack()
	a.incr(kv("n"), 1)
	b.pull(a)
	b.wantValue(kv("n"), "8")
}

func TestACounterSurvivesAFolderRestoredFromASnapshot(t *testing.T) {
	t.Parallel()
	// count opens a folder, adds to the counter, and closes the folder cleanly.
	count := func(dir string, by int64) (row binlog.Row) {
		store, err := engine.Open(dir, engine.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		if _, err := store.Lead(engine.LeadOptions{Mirrored: true}); err != nil {
			t.Fatal(err)
		}
		_, err = store.Write(func(tx *engine.Tx) error {
			_, err := tx.Incr(kv("n"), by)
			stored, _ := tx.Stored(kv("n"))
			row = stored.Clone()
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		return row
	}
	folder := t.TempDir()
	snapshot := t.TempDir()
	count(folder, 5)
	if err := os.CopyFS(snapshot, os.DirFS(folder)); err != nil {
		t.Fatal(err)
	}
	onPeer := count(folder, 2)
	merged := binlog.Merge(onPeer, count(snapshot, 1))
	if got := string(merged.Visible()); got != "8" {
		t.Errorf("the peer counts %s, want 8", got)
	}
}
