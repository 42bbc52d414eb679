package importer

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/util"

	"github.com/ssdbjet/ssdbjet/internal/ssdb/ldbread"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// unpackRecordedSSDB unpacks a real SSDB's work folder, whose newest writes are only in
// its journal.
func unpackRecordedSSDB(t *testing.T) string {
	dir := t.TempDir()
	file := must(os.Open("testdata/datadir.tar.gz"))
	defer file.Close()
	archive := tar.NewReader(must(gzip.NewReader(file)))
	for h, err := archive.Next(); err == nil; h, err = archive.Next() {
		path := filepath.Join(dir, h.Name)
		if h.FileInfo().IsDir() {
			must(0, os.Mkdir(path, 0o700))
		} else {
			must(0, os.WriteFile(path, must(io.ReadAll(archive)), 0o600))
		}
	}
	return dir
}

// fileStates returns the modification time and the contents of everything below dir.
func fileStates(dir string) map[string]string {
	all := map[string]string{}
	must(0, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		all[path] = fmt.Sprint(must(d.Info()).ModTime(), string(data))
		return err
	}))
	return all
}

// importedContents returns what the store in dir holds, and fails unless it can be served.
func importedContents(t *testing.T, dir string) testkit.Contents {
	store := must(engine.Open(dir, engine.Options{}))
	defer store.Close()
	if err := store.State().CanLead(); err != nil {
		t.Fatal(err)
	}
	return testkit.EngineContents(t, store)
}

func TestRecordedSSDB(t *testing.T) {
	folder := unpackRecordedSSDB(t)
	want := testkit.RecordedContents(t, "testdata/datadir.json")
	before := fileStates(folder)
	for _, from := range []string{folder, filepath.Join(folder, "data")} {
		o := Options{Format: SSDB, Folder: from, Dir: t.TempDir()}
		for range 2 {
			counts, err := Run(t.Context(), o)
			countsMatch := counts.Keys == int64(len(want.Keys)) && counts.Deadlines == 3
			if err != nil || !countsMatch || len(counts.Warnings) > 0 {
				t.Fatalf("got %+v, %v", counts, err)
			}
		}
		if diff := importedContents(t, o.Dir).Diff(want); diff != "" {
			t.Fatal(diff)
		}
	}
	if !maps.Equal(fileStates(folder), before) {
		t.Fatal("the import changed its input")
	}
}

// plainLevelDB makes a LevelDB with about n keys, and returns its folder and what it holds.
func plainLevelDB(t *testing.T, prefix string, n int) (string, testkit.Contents) {
	dir := t.TempDir()
	want := testkit.Contents{Keys: map[string]string{}}
	db := must(leveldb.OpenFile(dir, nil))
	defer db.Close()
	for i := range n {
		key := fmt.Sprint(prefix, i)
		must(0, db.Put([]byte(key), []byte(key), nil))
		want.Keys[key] = key
	}
	// What follows stays in the journal, and overrides the tables.
	must(0, db.CompactRange(util.Range{}))
	must(0, db.Delete([]byte(prefix+"0"), nil))
	delete(want.Keys, prefix+"0")
	for _, key := range []string{"", "\xff", prefix + "1"} {
		must(0, db.Put([]byte(key), nil, nil))
		want.Keys[key] = ""
	}
	return dir, want
}

// An interrupted import is followed by an import of the same folder, which must resume, or of
// another folder, which must start over.
func TestInterruptedImport(t *testing.T) {
	first, want := plainLevelDB(t, "a", 2*stepRows)
	other, wantOther := plainLevelDB(t, "b", 5)
	for folder, want := range map[string]testkit.Contents{first: want, other: wantOther} {
		dir := t.TempDir()
		ctx, cancel := context.WithCancel(t.Context())
		interrupt := func(Counts, float64) { cancel() }
		_, err := Run(ctx, Options{Format: LevelDB, Folder: first, Dir: dir, Progress: interrupt})
		cancel()
		store := must(engine.Open(dir, engine.Options{}))
		if !errors.Is(err, context.Canceled) || store.State().CanLead() == nil {
			t.Fatalf("half an import could be served: %v", err)
		}
		store.Close()

		counts, err := Run(t.Context(), Options{Format: LevelDB, Folder: folder, Dir: dir})
		if err != nil || counts.Keys != int64(len(want.Keys)) {
			t.Fatalf("got %+v, %v", counts, err)
		}
		if diff := importedContents(t, dir).Diff(want); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestRefusals(t *testing.T) {
	ssdb := unpackRecordedSSDB(t)
	full := t.TempDir()
	plain, _ := plainLevelDB(t, "user:", 3)
	busy, _ := plainLevelDB(t, "", 3)
	defer must(leveldb.OpenFile(busy, nil)).Close()
	must(Run(t.Context(), Options{Format: LevelDB, Folder: plain, Dir: full}))

	// damaged returns the recorded SSDB with one file changed, or removed if change is nil.
	damaged := func(name string, change func([]byte) []byte) string {
		dir := unpackRecordedSSDB(t)
		path := filepath.Join(dir, "data", name)
		if change == nil {
			must(0, os.Remove(path))
		} else {
			must(0, os.WriteFile(path, change(must(os.ReadFile(path))), 0o600))
		}
		return dir
	}
	flipBit := func(data []byte) []byte {
		data[len(data)*3/4] ^= 1
		return data
	}
	for want, o := range map[string]Options{
		"is in use":                  {Format: LevelDB, Folder: busy, Dir: t.TempDir()},
		"ssdbjet import leveldb":     {Format: SSDB, Folder: plain, Dir: t.TempDir()},
		"ssdbjet import ssdb":        {Format: LevelDB, Folder: ssdb, Dir: t.TempDir()},
		"has no data/CURRENT":        {Format: SSDB, Folder: t.TempDir(), Dir: t.TempDir()},
		"unpack an archive":          {Format: SSDB, Folder: "testdata/datadir.tar.gz", Dir: t.TempDir()},
		"name a folder outside it":   {Format: SSDB, Folder: ssdb, Dir: filepath.Join(ssdb, "new", "dir")},
		"holds a store already":      {Format: SSDB, Folder: ssdb, Dir: full},
		"newest writes, is missing":  {Format: SSDB, Folder: damaged("000006.log", nil), Dir: t.TempDir()},
		"000006.log is damaged":      {Format: SSDB, Folder: damaged("000006.log", flipBit), Dir: t.TempDir()},
		"missing":                    {Format: SSDB, Folder: damaged("000008.ldb", nil), Dir: t.TempDir()},
		"corruption on data-block":   {Format: SSDB, Folder: damaged("000008.ldb", flipBit), Dir: t.TempDir()},
		"MANIFEST-000002 is damaged": {Format: SSDB, Folder: damaged("MANIFEST-000002", flipBit), Dir: t.TempDir()},
	} {
		if _, err := Run(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	// A truncated last record is not refused: it is a write that was never acknowledged.
	torn := damaged("000006.log", func(data []byte) []byte { return append(data, data[:20]...) })
	dir := t.TempDir()
	must(Run(t.Context(), Options{Format: SSDB, Folder: torn, Dir: dir}))
	if diff := importedContents(t, dir).Diff(testkit.RecordedContents(t, "testdata/datadir.json")); diff != "" {
		t.Fatal(diff)
	}
}

func TestRealSSDB(t *testing.T) {
	ssdb := testkit.StartSSDB(t, testkit.SSDBOptions{})
	client := ssdb.Client()
	testkit.Fill(t, client, 60000)
	for i := range 300 {
		testkit.MustDo(t, client, "setx", strings.Repeat("\xff", i%255)+"t", "v", "1000")
	}
	want := testkit.ServedContents(t, client)
	o := Options{Format: SSDB, Folder: ssdb.Dir, Dir: t.TempDir()}
	if _, err := Run(t.Context(), o); !errors.Is(err, ldbread.ErrInUse) {
		t.Fatalf("import from a running SSDB: %v", err)
	}
	ssdb.Kill()
	must(Run(t.Context(), o))
	if diff := importedContents(t, o.Dir).Diff(want); diff != "" {
		t.Fatal(diff)
	}
}
