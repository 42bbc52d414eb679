package leveldb_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/storage/ldbfile"
)

// These tests damage the files of a real data folder, and check that the store never opens with
// wrong data.

// outcome is what becomes of a data folder at its next start.
type outcome string

const (
	complete outcome = "complete" // The store has every write.
	older    outcome = "older"    // It is exactly as it was after an earlier write.
	refused  outcome = "refused"  // It does not open, and its files are unchanged.
	damaged  outcome = "damaged"  // A read fails, and the engine reports Damage.
)

// startOutcome opens a copy of a folder to which a number of writes were made, and returns the
// outcome. It fails the test if the result is none of the four outcomes.
func startOutcome(t *testing.T, files folderImage, writes int64) outcome {
	t.Helper()
	dir := files.write(t)
	w, err := openFolder(t, dir)
	if err != nil {
		before := files.with("store/LOG", nil).with("store/LOCK", nil)
		after := readImage(t, dir).with("store/LOG", nil).with("store/LOCK", nil)
		if !maps.EqualFunc(before, after, bytes.Equal) {
			t.Errorf("the refusal has changed the folder: %v", err)
		}
		return refused
	}
	defer w.Close()
	if err := errors.Join(w.check(0), w.checkOutbox()); err != nil {
		if w.Damage() == nil {
			t.Errorf("the store reports no damage, but %v", err)
		}
		return damaged
	}
	if w.check(writes) != nil {
		return older
	}
	return complete
}

// fileFaults damages the file name in several ways, and returns the resulting folders under the names
// of the faults. earlier is an older image of the same folder.
func fileFaults(files, earlier folderImage, name string) map[string]folderImage {
	data := files[name]
	zeroed := func(from, to int) folderImage {
		changed := slices.Clone(data)
		clear(changed[from:to])
		return files.with(name, changed)
	}
	faults := map[string]folderImage{"removed": files.with(name, nil)}
	if size := len(data); size > 0 && filepath.Base(name) != "LOG" {
		faults["emptied"] = files.with(name, data[:0])
		faults["cut in half"] = files.with(name, data[:size/2])
		faults["cut by a byte"] = files.with(name, data[:size-1])
		if strings.HasSuffix(name, ".ldb") {
			// A footer has no checksum. This one gives its first block a huge length.
			footer := slices.Clone(data)
			copy(footer[size-ldbfile.FooterSize:], "\x00\xff\xff\xff\xff\xff\xff\xff\xff\x3f")
			faults["with a wrong footer"] = files.with(name, footer)
		}
		faults["zeroed"] = zeroed(0, size)
		faults["zeroed in the middle"] = zeroed(size/2, size/2+size/8+1)
	}
	// Give the file older contents. A table never changes, so it gets those of another table.
	pattern := map[string]string{".ldb": "store/*.ldb", ".log": "store/*.log"}[filepath.Ext(name)]
	if strings.Contains(name, "MANIFEST") {
		pattern = "store/MANIFEST-*"
	}
	for _, other := range append(earlier.names(pattern), name) {
		if old := earlier[other]; old != nil && !bytes.Equal(old, data) {
			faults["put back"] = files.with(name, old)
		}
	}
	return faults
}

// allowedOutcomes returns the outcomes that are correct for a fault in one file.
func allowedOutcomes(files folderImage, name, fault string) []outcome {
	flushing := len(files.names("store/*.log")) > 1
	switch {
	case flushing && (strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".ldb")):
		// During a flush, a crash may lose the newer journal, and the new table may not be listed yet.
		return []outcome{complete, older, refused, damaged}
	case name == "FORMAT" && fault == "cut by a byte": // Only the newline is lost.
		return []outcome{complete}
	case name == "FORMAT":
		return []outcome{refused}
	case strings.Contains(name, "MANIFEST"):
		return []outcome{complete, refused}
	case strings.HasSuffix(name, ".log") && fault == "removed":
		return []outcome{refused}
	case strings.HasSuffix(name, ".log"):
		// A truncated journal cannot be told from one that a power cut has left.
		return []outcome{complete, older, refused}
	case strings.HasSuffix(name, ".ldb") && fault == "zeroed in the middle":
		return []outcome{refused, damaged}
	case strings.HasSuffix(name, ".ldb"):
		return []outcome{refused}
	}
	return []outcome{complete}
}

func TestNoFaultInOneFileGivesWrongData(t *testing.T) {
	t.Parallel()
	first := leadFolder(t, t.TempDir())
	first.writeMany(t, 10)
	first.imageAfterClose(t)
	w := leadFolder(t, first.dir)
	w.writeMany(t, 50)
	earlier := w.imageAfterKill(t)
	w.writeMany(t, 60)
	killed := w.imageAfterKill(t)
	if err := w.Compact(); err != nil {
		t.Fatal(err)
	}
	w.writeMany(t, 5)
	w.imageAfterClose(t)
	w = leadFolder(t, w.dir) // Opening removes the tables that the compaction has replaced.

	folders := map[string]struct {
		files  folderImage
		writes int64
	}{
		"killed":                {files: killed, writes: 120},
		"compacted and stopped": {files: w.imageAfterClose(t), writes: 125},
	}
	for how, folder := range folders {
		for name := range folder.files {
			for fault, files := range fileFaults(folder.files, earlier, name) {
				t.Run(fmt.Sprint(how, "/", filepath.Base(name), " ", fault), func(t *testing.T) {
					t.Parallel()
					got := startOutcome(t, files, folder.writes)
					want := allowedOutcomes(folder.files, name, fault)
					if !slices.Contains(want, got) {
						t.Errorf("the store is %s; want one of %q", got, want)
					}
				})
			}
		}
	}
}

func TestTablesThatTheManifestHasLostAreRecovered(t *testing.T) {
	t.Parallel()
	w := leadFolder(t, t.TempDir())
	name := w.imageAfterKill(t).names("store/MANIFEST-*")[0]
	initialSize := len(w.imageAfterKill(t)[name])
	w.writeMany(t, 120)
	files := w.imageAfterKill(t)
	for size := len(files[name]) - 1; size >= initialSize; size -= 41 {
		if got := startOutcome(t, files.with(name, files[name][:size]), 120); got != complete {
			t.Errorf("with %d of the manifest's %d bytes, the store is %s", size, len(files[name]), got)
		}
	}
	table := files.names("store/*.ldb")[0]
	if got := startOutcome(t, files.with(name, files[name][:initialSize]).with(table, nil), 120); got != refused {
		t.Errorf("without %s too, the store is %s", table, got)
	}
}

// The older CURRENT file and manifest know nothing of the newer tables. Opening the folder as the older
// store would delete those tables.
func TestOlderFilesCopiedOverAStoreLoseNoTable(t *testing.T) {
	t.Parallel()
	w := leadFolder(t, t.TempDir())
	w.writeMany(t, 40)
	earlier := w.imageAfterKill(t)
	w.writeMany(t, 120)
	files := w.imageAfterKill(t)
	maps.Copy(files, earlier)
	if got := startOutcome(t, files, 160); got != complete && got != refused {
		t.Errorf("the store is %s", got)
	}
}

// When it compacts an empty write buffer, goleveldb removes the journal that the manifest names, and
// writes no record of that. The missing journal must not be taken for damage.
func TestStoreOpensAfterCompactingAnEmptyWriteBuffer(t *testing.T) {
	t.Parallel()
	w := leadFolder(t, t.TempDir())
	w.writeMany(t, 50)
	if err := errors.Join(w.Compact(), w.Compact()); err != nil {
		t.Fatal(err)
	}
	for _, writes := range []int{0, 1, 15, 15, 15} {
		w.writeMany(t, writes)
		if got := startOutcome(t, w.imageAfterKill(t), w.acknowledged.Load()); got != complete {
			t.Errorf("after %d writes the store is %s", w.acknowledged.Load(), got)
		}
	}
}

func TestLostStoreIsNotTakenForANewOne(t *testing.T) {
	t.Parallel()
	w := leadFolder(t, t.TempDir())
	w.writeMany(t, 3)
	files := w.imageAfterClose(t)
	for name, left := range map[string]folderImage{
		"no folder":       {"FORMAT": files["FORMAT"]},
		"an empty folder": {"FORMAT": files["FORMAT"], "store/LOCK": {}},
	} {
		if got := startOutcome(t, left, 3); got != refused {
			t.Errorf("with %s the store is %s", name, got)
		}
	}
}

func TestInterruptedFirstStartIsFinished(t *testing.T) {
	t.Parallel()
	files := folderImage{}
	// A first start creates these files in this order.
	for _, step := range []struct{ path, contents string }{
		{"CREATING", ""},
		{"FORMAT", "ssdbjet 1\n"},
		{"store/LOCK", ""},
		{"store/MANIFEST-000000", "torn"},
		{"store/CURRENT.0", ""},
	} {
		files[step.path] = []byte(step.contents)
		if got := startOutcome(t, files, 0); got != complete {
			t.Errorf("interrupted after %s, the store is %s", step.path, got)
		}
	}
}

func TestOlderStoreFolderOpensAsItWas(t *testing.T) {
	t.Parallel()
	w := leadFolder(t, t.TempDir())
	w.writeMany(t, 50)
	earlier := w.imageAfterClose(t)
	w = leadFolder(t, w.dir)
	w.writeMany(t, 50)
	mixed := w.imageAfterClose(t)
	if got := startOutcome(t, earlier, 50); got != complete {
		t.Errorf("put back in place of the newer one, the store is %s", got)
	}
	// Opening this mix as the older store would delete the newer one's tables.
	maps.Copy(mixed, earlier)
	if got := startOutcome(t, mixed, 100); got != complete && got != refused {
		t.Errorf("put back on top of the newer one, the store is %s", got)
	}
}
