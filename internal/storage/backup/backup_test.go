package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t testing.TB, dir string) *engine.Engine {
	store, err := engine.Open(dir, engine.Options{Retention: 1 << 20})
	must(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

// frozenSample returns a backup in version 1, which every later release must read.
func frozenSample(t testing.TB) []byte {
	file, err := os.ReadFile("testdata/format1.sjb")
	must(t, err)
	return file
}

func TestTheFrozenSampleRestores(t *testing.T) {
	dir := t.TempDir()
	summary, err := Restore(t.Context(), bytes.NewReader(frozenSample(t)), dir, false)
	must(t, err)
	store := openStore(t, dir)
	var rows []string
	must(t, store.Read(func(v *engine.View) error {
		v.ScanRows(nil, binlog.EndKey(), true, func(r binlog.Row) bool {
			rows = append(rows, fmt.Sprintf("%v=%s/%v/%v", r.Key.Type(), r.Visible(), r.Exists(), r.Deadline != 0))
			return true
		})
		return nil
	}))
	want := "hash=v/true/false kv=5/true/false kv=/false/false kv=v/true/true queue=item/true/false zset=-7/true/false"
	state := store.State()
	if strings.Join(rows, " ") != want || !state.Mirrored || state.Position != summary.Position || state.CanLead() != nil {
		t.Errorf("restored %q as %+v", rows, state)
	}
}

func TestEveryTruncationAndBitFlipIsRefused(t *testing.T) {
	file := frozenSample(t)
	for at := range file {
		flipped := slices.Clone(file)
		flipped[at] ^= 0x10
		for _, bad := range [][]byte{file[:at], flipped, append(slices.Clone(file), 0)} {
			if _, err := Check(bytes.NewReader(bad)); err == nil {
				t.Fatalf("damage at byte %d passes", at)
			}
		}
	}
	file[len(Magic)] = versionWithLevel + 1
	if _, err := Check(bytes.NewReader(file)); !errors.Is(err, codec.ErrVersion) {
		t.Errorf("a later format gave %v", err)
	}
}

func TestAFailedRestoreLeavesNothing(t *testing.T) {
	file := frozenSample(t)
	root := t.TempDir()
	for _, dir := range []string{root, filepath.Join(root, "a", "b")} {
		_, err := Restore(t.Context(), bytes.NewReader(file[:len(file)-1]), dir, false)
		if left, readErr := os.ReadDir(root); !errors.Is(err, codec.ErrDamaged) || readErr != nil || len(left) > 0 {
			t.Errorf("a truncated file gave %v, and left %v (%v)", err, left, readErr)
		}
	}
}

func TestARunningBackupIsOneSnapshotAndDoesNotDoubleDiskUse(t *testing.T) {
	const rows = 4000
	dir := t.TempDir()
	noise := rand.NewChaCha8([32]byte{})
	store := openStore(t, dir)
	_, err := store.Lead(engine.LeadOptions{})
	must(t, err)
	writeAndCompact := func(step int, suffix string) {
		value := make([]byte, 4096)
		for i := 0; i < rows; i += step {
			_, _ = noise.Read(value)
			_, err := store.Write(func(tx *engine.Tx) error {
				tx.Set(binlog.KVKey(fmt.Append(nil, i, suffix)), value)
				return nil
			})
			must(t, err)
		}
		must(t, store.Compact())
	}
	size := func() (total int64) {
		_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
			if err == nil { // A compaction may have removed the file since it was listed.
				total += info.Size()
			}
			return nil
		})
		return total
	}

	writeAndCompact(1, "")
	before := size()
	at := store.State().Position
	written := false
	summary, err := Write(io.Discard, store, func(binlog.Key) error {
		if written {
			return nil
		}
		written = true
		writeAndCompact(100, "new") // These keys fall into every table, so all are rewritten.
		// goleveldb removes the tables of a compaction a moment after it has returned.
		testkit.Eventually(t, func() string {
			during := size()
			return testkit.Unless(during <= before*3/2, "the folder grew from %d to %d bytes", before, during)
		})
		return nil
	})
	must(t, err)
	if summary.Rows != rows || summary.Position != at || !written {
		t.Errorf("the backup has %d rows at %v", summary.Rows, summary.Position)
	}
}

func FuzzCheck(f *testing.F) {
	f.Add(frozenSample(f))
	f.Fuzz(func(t *testing.T, file []byte) {
		if summary, err := Check(bytes.NewReader(file)); err == nil && summary.Bytes != int64(len(file)) {
			t.Errorf("%d of %d bytes were read", summary.Bytes, len(file))
		}
	})
}

// FuzzFrames fuzzes the payloads of frames. FuzzCheck hardly reaches them, because a changed
// payload fails its checksum first.
func FuzzFrames(f *testing.F) {
	h := header{
		checkpoint: binlog.Checkpoint{Dataset: 1, Cursor: binlog.EndKey()},
		history:    binlog.History{{Epoch: 1}},
		localMeta:  []metaEntry{{name: []byte("n"), value: []byte("v")}},
	}
	f.Add(h.encode(), binlog.Row{Key: binlog.KVKey([]byte("k"))}.Append(nil))
	f.Fuzz(func(t *testing.T, headerPayload, rowsPayload []byte) {
		_, err := parseHeader(headerPayload)
		if err != nil && !errors.Is(err, codec.ErrDamaged) && !errors.Is(err, codec.ErrVersion) {
			t.Errorf("a header gave %v", err)
		}
		rows, _ := parseRows(rowsPayload, nil)
		for i, row := range rows {
			if !row.Key.Valid() || i > 0 && rows[i-1].Key.Compare(row.Key) >= 0 {
				t.Errorf("row %d, %v, is invalid or out of order", i, row.Key)
			}
		}
	})
}
