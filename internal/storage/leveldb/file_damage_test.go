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

// outcome is what becomes of a data folder at its next start.
type outcome string

const (
	complete outcome = "whole"   // it has every write
	older    outcome = "older"   // it is as it was after an earlier write
	refused  outcome = "refused" // it does not open, and is left as it was
	damaged  outcome = "damaged" // a read fails, and the engine reports Damage
)

// startOutcome opens a folder that has had a number of writes. Whatever is none of the
// four outcomes fails the test.
func startOutcome(t *testing.T, files folderImage, writes int64) outcome {
	t.Helper()
	dir := files.write(t)
	l, err := openFolder(t, dir)
	if err != nil {
		before := files.with("store/LOG", nil).with("store/LOCK", nil)
		after := readImage(t, dir).with("store/LOG", nil).with("store/LOCK", nil)
		if !maps.EqualFunc(before, after, bytes.Equal) {
			t.Errorf("the refusal has changed the folder: %v", err)
		}
		return refused
	}
	defer l.Close()
	if err := errors.Join(l.check(0), l.checkOutbox()); err != nil {
		if l.Damage() == nil {
			t.Errorf("the store reports no damage, but %v", err)
		}
		return damaged
	}
	if l.check(writes) != nil {
		return older
	}
	return complete
}

// fileFaults returns each way to spoil one file, by its name.
func fileFaults(files, earlier folderImage, name string) map[string]folderImage {
	data := files[name]
	zeroed := func(from, to int) folderImage {
		spoilt := slices.Clone(data)
		clear(spoilt[from:to])
		return files.with(name, spoilt)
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
	// A table never changes, so it is given the contents of another.
	kind := map[string]string{".ldb": "store/*.ldb", ".log": "store/*.log"}[filepath.Ext(name)]
	if strings.Contains(name, "MANIFEST") {
		kind = "store/MANIFEST-*"
	}
	for _, other := range append(earlier.names(kind), name) {
		if old := earlier[other]; old != nil && !bytes.Equal(old, data) {
			faults["put back"] = files.with(name, old)
		}
	}
	return faults
}

// allowedOutcomes returns the right outcomes of a fault in a file.
func allowedOutcomes(files folderImage, name, fault string) []outcome {
	flushing := len(files.names("store/*.log")) > 1
	switch {
	case flushing && (strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".ldb")):
		// A crash may take the newer journal, and a table may not count yet.
		return []outcome{complete, older, refused, damaged}
	case name == "FORMAT" && fault == "cut by a byte": // that is its newline
		return []outcome{complete}
	case name == "FORMAT":
		return []outcome{refused}
	case strings.Contains(name, "MANIFEST"):
		return []outcome{complete, refused}
	case strings.HasSuffix(name, ".log") && fault == "removed":
		return []outcome{refused}
	case strings.HasSuffix(name, ".log"):
		// A cut journal cannot be told from one that a power cut has left.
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
	l := leadFolder(t, first.dir)
	l.writeMany(t, 50)
	earlier := l.imageAfterKill(t)
	l.writeMany(t, 60)
	killed := l.imageAfterKill(t)
	if err := l.Compact(); err != nil {
		t.Fatal(err)
	}
	l.writeMany(t, 5)
	l.imageAfterClose(t)
	l = leadFolder(t, l.dir) // this removes the tables that the compaction has replaced
	for how, folder := range map[string]struct {
		files  folderImage
		writes int64
	}{"killed": {killed, 120}, "compacted and stopped": {l.imageAfterClose(t), 125}} {
		for name := range folder.files {
			for fault, files := range fileFaults(folder.files, earlier, name) {
				t.Run(fmt.Sprint(how, "/", filepath.Base(name), " ", fault), func(t *testing.T) {
					t.Parallel()
					if got, want := startOutcome(t, files, folder.writes), allowedOutcomes(folder.files, name, fault); !slices.Contains(want, got) {
						t.Errorf("the store is %s; want one of %q", got, want)
					}
				})
			}
		}
	}
}

func TestTablesThatTheManifestHasLostAreRecovered(t *testing.T) {
	t.Parallel()
	l := leadFolder(t, t.TempDir())
	name := l.imageAfterKill(t).names("store/MANIFEST-*")[0]
	bare := len(l.imageAfterKill(t)[name])
	l.writeMany(t, 120)
	files := l.imageAfterKill(t)
	for size := len(files[name]) - 1; size >= bare; size -= 41 {
		if got := startOutcome(t, files.with(name, files[name][:size]), 120); got != complete {
			t.Errorf("with %d of the manifest's %d bytes, the store is %s", size, len(files[name]), got)
		}
	}
	table := files.names("store/*.ldb")[0]
	if got := startOutcome(t, files.with(name, files[name][:bare]).with(table, nil), 120); got != refused {
		t.Errorf("without %s too, the store is %s", table, got)
	}
}

// goleveldb then removes the journal that the manifest names, and writes no record.
func TestOlderFilesCopiedOverAStoreLoseNoTable(t *testing.T) {
	t.Parallel()
	l := leadFolder(t, t.TempDir())
	l.writeMany(t, 40)
	earlier := l.imageAfterKill(t)
	l.writeMany(t, 120)
	files := l.imageAfterKill(t)
	maps.Copy(files, earlier)
	if got := startOutcome(t, files, 160); got != complete && got != refused {
		t.Errorf("the store is %s", got)
	}
}

func TestStoreOpensAfterCompactingAnEmptyWriteBuffer(t *testing.T) {
	t.Parallel()
	l := leadFolder(t, t.TempDir())
	l.writeMany(t, 50)
	if err := errors.Join(l.Compact(), l.Compact()); err != nil {
		t.Fatal(err)
	}
	for _, writes := range []int{0, 1, 15, 15, 15} {
		l.writeMany(t, writes)
		if got := startOutcome(t, l.imageAfterKill(t), l.acknowledged.Load()); got != complete {
			t.Errorf("after %d writes the store is %s", l.acknowledged.Load(), got)
		}
	}
}

func TestLostStoreIsNotTakenForANewOne(t *testing.T) {
	t.Parallel()
	l := leadFolder(t, t.TempDir())
	l.writeMany(t, 3)
	files := l.imageAfterClose(t)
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
	for _, step := range [][2]string{
		{"CREATING", ""}, {"FORMAT", "ssdbjet 1\n"}, {"store/LOCK", ""}, {"store/MANIFEST-000000", "torn"}, {"store/CURRENT.0", ""},
	} {
		files[step[0]] = []byte(step[1])
		if got := startOutcome(t, files, 0); got != complete {
			t.Errorf("cut short after %s, the store is %s", step[0], got)
		}
	}
}

func TestOlderStoreFolderOpensAsItWas(t *testing.T) {
	t.Parallel()
	l := leadFolder(t, t.TempDir())
	l.writeMany(t, 50)
	earlier := l.imageAfterClose(t)
	l = leadFolder(t, l.dir)
	l.writeMany(t, 50)
	mixed := l.imageAfterClose(t)
	if got := startOutcome(t, earlier, 50); got != complete {
		t.Errorf("put back in place of the newer one, the store is %s", got)
	}
	// Opening this mix as the older store would delete the newer one's tables.
	maps.Copy(mixed, earlier)
	if got := startOutcome(t, mixed, 100); got != complete && got != refused {
		t.Errorf("put back on top of the newer one, the store is %s", got)
	}
}
