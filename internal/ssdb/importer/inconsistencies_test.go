package importer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/format"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// inconsistentFolder returns an SSDB's folder with the inconsistencies that old versions of
// SSDB, and ssdb-repair, can leave behind.
func inconsistentFolder(t *testing.T) string {
	size := func(n uint64) string { return string(format.AppendNumber(nil, n)) }
	tooLongKey := "k" + strings.Repeat("x", binlog.MaxName+1)
	stored := map[string]string{
		"kplain":   "v",
		"ktimed":   "v",
		tooLongKey: "too long",
		// This key ends before the nine bytes that it announces for the hash's name.
		"h\x09cut": "no key of SSDB's",
		// These hashes have a right size, a wrong size, no size, and a size without fields.
		"h\x05sound=f": "v", "Hsound": size(1),
		"h\x05wrong=f": "v", "Hwrong": size(5),
		"h\x07unsized=f": "v",
		"Hgone":          size(2),
	}
	testkit.AddSSDBMember(stored, "z", "fraction", "2.5", 2)
	testkit.AddSSDBMember(stored, "z", "word", "abc", 0)
	testkit.AddSSDBMember(stored, format.ExpirySet, "timed", "4000000000000.5", 4000000000000)
	testkit.SSDBQueue{Items: []string{"a", "b"}, Back: 1, Size: 2}.AddTo(stored, "sound")
	testkit.SSDBQueue{Items: []string{"a", "", "c"}, Back: 2, Size: 2}.AddTo(stored, "gap")
	revived := []string{"popped", "b", "c", "", "popped"}
	testkit.SSDBQueue{Items: revived, Front: 1, Back: 2, Size: 2}.AddTo(stored, "revived")
	return testkit.SSDBFolder(t, stored)
}

func TestInconsistenciesAreReportedAndTheRestIsImported(t *testing.T) {
	o := Options{Format: SSDB, Folder: inconsistentFolder(t), Dir: t.TempDir()}
	want := testkit.Contents{
		Keys:      map[string]string{"plain": "v", "timed": "v"},
		Deadlines: map[string]int64{"timed": 4000000000000},
		Hashes:    map[string]map[string]string{"sound": {"f": "v"}, "wrong": {"f": "v"}, "unsized": {"f": "v"}},
		ZSets:     map[string]map[string]string{"z": {"fraction": "2", "word": "0"}},
		Queues:    map[string][]string{"sound": {"a", "b"}, "gap": {"a", "c"}, "revived": {"b", "c"}},
	}
	named := []string{
		`"2.5"`, `"abc"`, `"timed"`, `"xxxx`, `cut"`,
		`hash "wrong"`, `hash "unsized"`, `hash "gone"`, `queue "gap"`, `queue "revived"`,
	}
	// A second run finds the import finished, and says the same.
	for range 2 {
		counts, err := Run(t.Context(), o)
		if err != nil {
			t.Fatal(err)
		}
		all := strings.Join(counts.Warnings, "\n")
		for _, name := range named {
			if !strings.Contains(all, name) {
				t.Errorf("no warning names %s", name)
			}
		}
		if len(counts.Warnings) != len(named) {
			t.Errorf("the warnings are:\n%s", all)
		}
		if diff := importedContents(t, o.Dir).Diff(want); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestRealSSDBReadsInconsistentDataAsTheImportDoes(t *testing.T) {
	testkit.SSDBServer(t)
	o := Options{Format: SSDB, Folder: inconsistentFolder(t), Dir: t.TempDir()}
	must(Run(t.Context(), o))
	got := importedContents(t, o.Dir)
	want := testkit.ServedContents(t, testkit.StartSSDB(t, testkit.SSDBOptions{Dir: o.Folder}).Client())
	if !maps.Equal(got.ZSets["z"], want.ZSets["z"]) ||
		!maps.Equal(got.Deadlines, want.Deadlines) ||
		!slices.Equal(got.Queues["revived"], want.Queues["revived"]) {
		t.Fatalf("got %.100v, want %.100v", got, want)
	}
}

func TestWarningsAreBoundedAndOutlastAnInterruption(t *testing.T) {
	stored := map[string]string{}
	for i := range maxWarnings + 5 {
		testkit.AddSSDBMember(stored, "z", fmt.Sprint(i), "0.5", 0)
	}
	// The interruption falls within this queue, whose last item lies past its back.
	items := slices.Repeat([]string{"item"}, stepRows+2)
	testkit.SSDBQueue{Items: items, Back: stepRows, Size: stepRows + 1}.AddTo(stored, "q")
	stored["h\x09cut"] = ""
	folder := testkit.SSDBFolder(t, stored)
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	interrupt := func(Counts, float64) { cancel() }
	if _, err := Run(ctx, Options{Format: SSDB, Folder: folder, Dir: dir, Progress: interrupt}); err == nil {
		t.Fatal("the import was not interrupted")
	}
	counts := must(Run(t.Context(), Options{Format: SSDB, Folder: folder, Dir: dir}))
	warnings := counts.Warnings
	if counts.Items != stepRows+1 || len(warnings) != maxWarnings+1 ||
		!strings.Contains(warnings[0], "cut") || !strings.Contains(warnings[maxWarnings], "7 more") {
		t.Fatalf("got %+v", counts)
	}
}
