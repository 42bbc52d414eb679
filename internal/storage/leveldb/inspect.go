package leveldb

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/syndtr/goleveldb/leveldb/storage"
)

// errNoStore says that a folder holds none of a store's data files.
var errNoStore = corruptf("its files are gone")

// inspection is the consistent state that a store's files were found to hold. The files are
// inspected before goleveldb opens them, because goleveldb would accept some damaged stores, and
// show data that lack writes from the middle of their history.
//
// LevelDB gives each write a sequence number. The manifest says up to which number the tables
// reach, and each batch in a journal says at which number it begins. So the files are consistent
// if the tables are those that the manifest describes, and the journals continue from there
// without a gap. This relies only on LevelDB's own format, so it works whichever release of
// ssdbjet last wrote the folder.
//
// This file reads the files, sequence.go checks the numbers, and recovery.go shows the result to
// goleveldb.
type inspection struct {
	manifestFile storage.FileDesc
	manifest     *manifest
	journals     []journalContents // The oldest comes first.

	// lostCurrent says that no CURRENT file named the manifest.
	lostCurrent bool
	// adopted lists the tables that the manifest had lost, and that were added to it again.
	adopted []storage.FileDesc
}

// journalContents is a journal whose writes may not be in the tables yet.
type journalContents struct {
	file storage.FileDesc
	// batches are the batches to replay.
	batches [][]byte
	// torn says that the journal ends in writes that are not replayed, because they are
	// unfinished or damaged, or come after a gap.
	torn bool
	// discarded says that the file has batches, but none of them is replayed.
	discarded bool
}

// inspect finds the consistent state that the files hold, or fails with ErrCorrupt. It changes no
// file.
func inspect(files storage.Storage) (*inspection, error) {
	i := new(inspection)
	err := i.findManifest(files)
	if err != nil {
		return nil, err
	}
	i.manifest, err = readManifest(files, i.manifestFile)
	if err != nil {
		return nil, err
	}
	if err := checkTables(files, i.manifest.Tables); err != nil {
		return nil, err
	}
	if err := i.readJournals(files); err != nil {
		return nil, err
	}

	hasGap := i.hasJournalGap()
	if hasGap {
		if err := i.checkNoLaterManifest(files); err != nil {
			return nil, err
		}
	}

	// The manifest may have lost its last records, and with them some tables. LevelDB removes a
	// journal only if it is empty, or after the record that names the next journal. So as long as
	// the journal that the manifest names is there, no table is lost, and an unlisted table is only
	// left over from an unfinished compaction. The exception is a folder over which older files
	// have been copied, and that shows as a gap before the newest journal.
	hasNamedJournal := len(i.journals) > 0 && i.journals[0].file.Num == i.manifest.Journal
	var unlisted []unlistedTable
	if !hasNamedJournal || hasGap {
		unlisted, err = readUnlistedTables(files, i.manifest)
		if err != nil {
			return nil, err
		}
	}
	return i, i.reconcile(unlisted)
}

// findManifest finds the manifest that the CURRENT file names. If that file is missing or damaged,
// and there is exactly one manifest, it takes that one.
func (i *inspection) findManifest(files storage.Storage) (err error) {
	i.manifestFile, err = files.GetMeta()
	currentIsLost := errors.Is(err, fs.ErrNotExist) || errors.As(err, new(*storage.ErrCorrupted))
	if !currentIsLost {
		return err
	}

	dataFiles, err := files.List(storage.TypeJournal | storage.TypeTable)
	if err != nil {
		return err
	}
	manifests, err := files.List(storage.TypeManifest)
	switch {
	case err != nil:
		return err
	case len(dataFiles) == 0:
		return errNoStore
	case len(manifests) == 0:
		return corruptf("its manifest is missing")
	case len(manifests) > 1:
		return corruptf("CURRENT names none of its %d manifests", len(manifests))
	}
	i.manifestFile = manifests[0]
	i.lostCurrent = true
	return nil
}

// readJournals reads the journal that the manifest names, and all later ones.
func (i *inspection) readJournals(files storage.Storage) error {
	all, err := files.List(storage.TypeJournal)
	if err != nil {
		return err
	}
	slices.SortFunc(all, func(a, b storage.FileDesc) int { return cmp.Compare(a.Num, b.Num) })

	for _, fd := range all {
		if fd.Num < i.manifest.Journal {
			continue // The tables have all its writes.
		}
		batches, damage, err := readRecords(files, fd)
		if err != nil {
			return err
		}
		i.journals = append(i.journals, journalContents{file: fd, batches: batches, torn: damage != undamaged})
	}
	return nil
}

// checkNoLaterManifest is called if there is a gap before a journal. After a crash, such a journal
// can be discarded. But it may also come from a later run of the store, over whose files older ones
// have been copied, and then the store must be refused.
//
// A later manifest tells the two cases apart. Opening a store empties the journals after a gap
// before it writes a new manifest. So if there is a later manifest, those journals were written
// after it.
func (i *inspection) checkNoLaterManifest(files storage.Storage) error {
	manifests, err := files.List(storage.TypeManifest)
	for _, other := range manifests {
		if other.Num > i.manifestFile.Num {
			return corruptf("CURRENT names %v, but %v and its journals are newer, "+
				"as if older files had been copied over them", i.manifestFile, other)
		}
	}
	return err
}

// logWarnings logs the problems in the files that did not keep the store from opening.
func (i *inspection) logWarnings(log *slog.Logger) {
	if i.lostCurrent {
		log.Warn("the store's CURRENT file is missing or damaged; continuing with its only manifest",
			"manifest", i.manifestFile.String())
	}
	for _, fd := range i.adopted {
		log.Warn("the store's manifest lacks the record of a table; the table is intact, and is added again",
			"table", fd.String())
	}
	for _, contents := range i.journals {
		if contents.torn {
			log.Warn("the store's journal ends in an unfinished or damaged write; continuing from the write before it",
				"journal", contents.file.String())
		}
	}
}
