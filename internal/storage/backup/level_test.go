package backup

import (
	"bytes"
	"os"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// A dataset's format level must survive a restore, and must decide the version of the next
// backup, so that release 1 refuses a file that it cannot read.
func TestABackupKeepsItsLevel(t *testing.T) {
	frozen, err := os.ReadFile("testdata/level2.sjb")
	must(t, err)
	for level, file := range map[binlog.Level][]byte{binlog.Level1: frozenSample(t), binlog.Level2: frozen} {
		dir := t.TempDir()
		_, err := Restore(t.Context(), bytes.NewReader(file), dir, false)
		must(t, err)
		store := openStore(t, dir)
		var value []byte
		must(t, store.Read(func(v *engine.View) error {
			value, _ = v.Value(binlog.KVKey([]byte("raised")))
			return nil
		}))
		if got := store.State().Level; got != level || level == binlog.Level2 && string(value) != "v" {
			t.Errorf("a backup of level %v was restored at level %v, with the value %q", level, got, value)
		}

		var again bytes.Buffer
		_, err = Write(&again, store, func(binlog.Key) error { return nil })
		must(t, err)
		if version := again.Bytes()[len(Magic)]; int(version) != level.Number() {
			t.Errorf("a backup of level %v has version %d", level, version)
		}
	}
}
