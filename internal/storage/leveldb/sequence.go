package leveldb

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/syndtr/goleveldb/leveldb/storage"
)

// This file decides which of a store's tables and journal batches form one run of LevelDB's
// sequence numbers without a gap. It does no I/O: inspect.go has read the files.

// A batch in a journal begins with its first sequence number in 8 bytes, and the number of its
// writes in 4.
const (
	batchCountOffset = 8
	batchHeaderSize  = batchCountOffset + 4
)

// hasJournalGap reports whether any journal fails to continue from the one before it, or the first
// journal from the manifest.
func (i *inspection) hasJournalGap() bool {
	run := newSequenceRun(i.manifest)
	// Each contents is a copy, so the inspection's journals are not changed.
	for _, contents := range i.journals {
		if !run.extendByJournal(&contents) {
			return true
		}
	}
	return false
}

// reconcile follows the sequence numbers from the manifest, through the unlisted tables that
// continue from it, to the end of the journals. It adds those tables to the manifest, and cuts the
// journals back to the batches that continue the run. It fails if writes are missing in a way that
// a crash cannot explain.
func (i *inspection) reconcile(unlisted []unlistedTable) error {
	// Only the first manifest record of a store that is being created names no journal.
	if len(i.journals) == 0 && i.manifest.Journal != 0 {
		named := storage.FileDesc{Type: storage.TypeJournal, Num: i.manifest.Journal}
		return corruptf("the journal %v, which holds its latest writes, is missing", named)
	}

	run := newSequenceRun(i.manifest)
	if err := i.adoptTables(&run, unlisted); err != nil {
		return err
	}

	for n := range i.journals {
		contents := &i.journals[n]
		continues := run.extendByJournal(contents)
		// A crash can lose the end of a journal, and so leave a gap before the next one. It
		// cannot leave a gap before the first.
		if !continues && n == 0 {
			return corruptf("the journal %v does not continue from where %v ends, so writes between them are lost",
				contents.file, i.manifestFile)
		}
	}

	// A table with writes beyond the end of the run shows that the store once got further.
	for _, candidate := range unlisted {
		if candidate.newest >= run.next {
			return corruptf("%v has lost its record of the table %v", i.manifestFile, tableFile(candidate.Table))
		}
	}
	return nil
}

// adoptTables adds to the manifest each unlisted table that continues the run.
func (i *inspection) adoptTables(run *sequenceRun, unlisted []unlistedTable) error {
	// Of two tables that begin at the same write, the one that reaches further comes first.
	slices.SortFunc(unlisted, func(a, b unlistedTable) int {
		return cmp.Or(cmp.Compare(a.oldest, b.oldest), cmp.Compare(b.newest, a.newest))
	})
	for _, candidate := range unlisted {
		if !candidate.isContiguous() || !run.extend(candidate.oldest, candidate.writes) {
			continue
		}
		if err := i.manifest.adopt(candidate.Table, candidate.newest); err != nil {
			return err
		}
		i.adopted = append(i.adopted, tableFile(candidate.Table))
		run.adoptedThrough = candidate.newest
	}
	return nil
}

// sequenceRun is a run of sequence numbers without a gap, which begins with the manifest's tables.
type sequenceRun struct {
	// next is the number that the next write must have.
	next uint64
	// mayBeOneTooHigh says that the next write may also have the number next-1. When goleveldb
	// writes a manifest between the recovery of two journals, it records a number that is one too
	// high. So this is set until the run is first extended.
	mayBeOneTooHigh bool
	// adoptedThrough is the last write in an adopted table. A journal may have the same writes.
	adoptedThrough uint64
}

func newSequenceRun(m *manifest) sequenceRun {
	return sequenceRun{next: m.Sequence + 1, mayBeOneTooHigh: true}
}

// extend adds count writes that begin at first, and reports true, if they come next.
func (r *sequenceRun) extend(first, count uint64) bool {
	comesNext := first == r.next || (r.mayBeOneTooHigh && first+1 == r.next)
	if comesNext {
		r.next = first + count
		r.mayBeOneTooHigh = false
	}
	return comesNext
}

// extendByJournal adds a journal's batches to the run for as long as they come next, and drops the
// others from contents. By itself, goleveldb would skip a lost batch and apply those after it.
// The result says whether the journal is empty or begins without a gap.
func (r *sequenceRun) extendByJournal(contents *journalContents) (continues bool) {
	all := contents.batches
	contents.batches = nil
	continues = len(all) == 0

	for _, batch := range all {
		if len(batch) < batchHeaderSize {
			contents.torn = true
			break
		}
		first := binary.LittleEndian.Uint64(batch)
		count := uint64(binary.LittleEndian.Uint32(batch[batchCountOffset:]))

		if inAdoptedTable := first <= r.adoptedThrough; !inAdoptedTable {
			if !r.extend(first, count) {
				contents.torn = true
				break
			}
			contents.batches = append(contents.batches, batch)
		}
		continues = true
	}

	contents.discarded = len(all) > 0 && len(contents.batches) == 0
	return continues
}
