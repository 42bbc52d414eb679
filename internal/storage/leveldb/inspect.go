package leveldb

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"

	"github.com/syndtr/goleveldb/leveldb/storage"
)

// batchHeader is the size of a journal record's first sequence number and count.
const batchHeader = 12

// errNoStore says that a folder holds nothing of a store.
var errNoStore = corruptf("its files are gone")

// inspection is the one unbroken state that a store's files were found to hold.
//
// LevelDB numbers its writes. The manifest says up to which number its tables
// reach, and each batch in a journal says at which number it begins. So the files
// are whole if the tables are those that the manifest describes, and the journals
// go on from there without a gap. All that this needs is LevelDB's own, so it
// holds whichever release has served the folder.
type inspection struct {
	manifestFile storage.FileDesc
	manifest     *manifest
	journals     []journalContents

	// lostCurrent says that no CURRENT file named the manifest.
	lostCurrent bool
	// adopted are the tables whose records the manifest had lost.
	adopted []storage.FileDesc
}

// journalContents is a journal that the tables may not have caught up with.
type journalContents struct {
	file storage.FileDesc
	// batches are those to replay.
	batches [][]byte
	// torn says that the journal ends in writes that are given up.
	torn bool
	// void says that the file has batches, of which none is to be replayed.
	void bool
}

// inspect finds the state that the files hold, or fails with ErrCorrupt. It
// changes nothing.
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
	if i.hasGap() {
		if err := i.checkNoLaterManifest(files); err != nil {
			return nil, err
		}
	}
	// A journal is removed only after the record that names its successor, or if it
	// is empty. So while the named one is there, no table has been lost from the
	// manifest, and an unlisted one is left over from an unfinished compaction.
	// That does not hold if older files were copied over the folder, which leaves a
	// gap before the newest journal.
	var unlisted []unlistedTable
	if len(i.journals) == 0 || i.journals[0].file.Num != i.manifest.Journal || i.hasGap() {
		unlisted, err = readUnlisted(files, i.manifest)
		if err != nil {
			return nil, err
		}
	}
	return i, i.join(unlisted)
}

// findManifest goes by CURRENT, or takes the only manifest if that file is lost.
func (i *inspection) findManifest(files storage.Storage) (err error) {
	i.manifestFile, err = files.GetMeta()
	if !errors.Is(err, fs.ErrNotExist) && !errors.As(err, new(*storage.ErrCorrupted)) {
		return err
	}
	data, err := files.List(storage.TypeJournal | storage.TypeTable)
	if err != nil {
		return err
	}
	manifests, err := files.List(storage.TypeManifest)
	switch {
	case err != nil:
		return err
	case len(data) == 0:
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

func (i *inspection) readJournals(files storage.Storage) error {
	all, err := files.List(storage.TypeJournal)
	if err != nil {
		return err
	}
	slices.SortFunc(all, func(a, b storage.FileDesc) int { return cmp.Compare(a.Num, b.Num) })
	for _, fd := range all {
		if fd.Num < i.manifest.Journal {
			continue
		}
		batches, damage, err := readRecords(files, fd)
		if err != nil {
			return err
		}
		i.journals = append(i.journals, journalContents{file: fd, batches: batches, torn: damage != undamaged})
	}
	return nil
}

// checkNoLaterManifest is for files with a gap between their journals. A start
// empties the journals behind such a gap before it makes its manifest, so a later
// manifest shows that they belong to a later start.
func (i *inspection) checkNoLaterManifest(files storage.Storage) error {
	manifests, err := files.List(storage.TypeManifest)
	for _, later := range manifests {
		if later.Num > i.manifestFile.Num {
			return corruptf("CURRENT names %v, but %v and its journals are newer, as if older files had been copied over them", i.manifestFile, later)
		}
	}
	return err
}

// hasGap reports whether a journal does not go on from the one before it.
func (i *inspection) hasGap() bool {
	writes := chain{next: i.manifest.Sequence + 1, orOneLess: true}
	return slices.ContainsFunc(i.journals, func(journal journalContents) bool { return !writes.follow(&journal) })
}

// join follows the sequence numbers from the manifest, through the unlisted tables
// that go on from it, to the end of the journals. It does no I/O.
func (i *inspection) join(unlisted []unlistedTable) error {
	m := i.manifest
	// Only the first record of a store that is being made names no journal.
	if len(i.journals) == 0 && m.Journal != 0 {
		named := storage.FileDesc{Type: storage.TypeJournal, Num: m.Journal}
		return corruptf("the journal %v, which holds its latest writes, is missing", named)
	}
	writes := chain{next: m.Sequence + 1, orOneLess: true}
	slices.SortFunc(unlisted, func(a, b unlistedTable) int {
		return cmp.Or(cmp.Compare(a.oldest, b.oldest), cmp.Compare(b.newest, a.newest))
	})
	for _, table := range unlisted {
		if !table.unbroken() || !writes.extend(table.oldest, table.writes) {
			continue
		}
		if err := m.adopt(table.Table, table.newest); err != nil {
			return err
		}
		i.adopted = append(i.adopted, tableFile(table.Table))
		writes.adoptedThrough = table.newest
	}
	for n := range i.journals {
		journal := &i.journals[n]
		// A crash can take the end of a journal, but leaves no gap before the first.
		if !writes.follow(journal) && n == 0 {
			return corruptf("the journal %v does not go on from where %v ends, so writes between them are lost", journal.file, i.manifestFile)
		}
	}
	for _, table := range unlisted {
		if table.newest >= writes.next {
			return corruptf("%v has lost its record of the table %v", i.manifestFile, tableFile(table.Table))
		}
	}
	return nil
}

// chain is an unbroken run of LevelDB's sequence numbers.
type chain struct {
	next uint64
	// orOneLess allows for a manifest that was written between the recovery of two
	// journals, when goleveldb counts one too far.
	orOneLess bool
	// adoptedThrough is the last write in an adopted table. A journal may have it too.
	adoptedThrough uint64
}

// extend adds count writes that begin at first, if they come next.
func (c *chain) extend(first, count uint64) bool {
	follows := first == c.next || c.orOneLess && first+1 == c.next
	if follows {
		c.next = first + count
		c.orOneLess = false
	}
	return follows
}

// follow cuts a journal down to the batches that come next. By itself goleveldb
// would skip a lost batch and apply those after it. follow reports whether the
// journal is empty or begins without a gap.
func (c *chain) follow(journal *journalContents) bool {
	all := journal.batches
	journal.batches = nil
	joined := len(all) == 0
	for _, batch := range all {
		if len(batch) < batchHeader {
			journal.torn = true
			break
		}
		first := binary.LittleEndian.Uint64(batch)
		count := uint64(binary.LittleEndian.Uint32(batch[8:]))
		if first > c.adoptedThrough {
			if !c.extend(first, count) {
				journal.torn = true
				break
			}
			journal.batches = append(journal.batches, batch)
		}
		joined = true
	}
	journal.void = len(all) > 0 && len(journal.batches) == 0
	return joined
}
