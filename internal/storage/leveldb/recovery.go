package leveldb

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"log/slog"

	"github.com/syndtr/goleveldb/leveldb/journal"
	"github.com/syndtr/goleveldb/leveldb/storage"
)

// recovery shows goleveldb the manifest and the journals as an inspection has
// left them, so that the store opens as it was at one moment.
type recovery struct {
	storage.Storage
	found *inspection // nil for a new store, and once the store is open
}

func (r *recovery) GetMeta() (storage.FileDesc, error) {
	if r.found == nil {
		return storage.FileDesc{}, fs.ErrNotExist
	}
	return r.found.manifestFile, nil
}

func (r *recovery) Open(fd storage.FileDesc) (storage.Reader, error) {
	if fd.Type == storage.TypeTable || r.found == nil {
		return r.Storage.Open(fd)
	}
	if fd == r.found.manifestFile {
		return writeRecords(r.found.manifest.records)
	}
	for _, journal := range r.found.journals {
		if journal.file == fd {
			return writeRecords(journal.batches)
		}
	}
	return writeRecords(nil) // the tables have all that an older journal holds
}

// emptyVoidJournals must come before goleveldb's recovery. If that is cut short,
// the next one may see them without the journal that shows why they are void.
func (i *inspection) emptyVoidJournals(files storage.Storage) error {
	for _, journal := range i.journals {
		if !journal.void {
			continue
		}
		file, err := files.Create(journal.file)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// report logs what was wrong with the files, and did not keep them from opening.
func (i *inspection) report(log *slog.Logger) {
	if i.lostCurrent {
		log.Warn("the store's CURRENT file is missing or damaged; going on with its only manifest", "manifest", i.manifestFile.String())
	}
	for _, table := range i.adopted {
		log.Warn("the store's manifest lacks the record of a table; the table is whole, and is taken back", "table", table.String())
	}
	for _, journal := range i.journals {
		if journal.torn {
			log.Warn("the store's journal ends in an unfinished or damaged write; going on from the write before it", "journal", journal.file.String())
		}
	}
}

type damage int

const (
	undamaged damage = iota
	damagedAtEnd
	damagedInside
)

// Drop makes a damage a journal.Dropper.
func (d *damage) Drop(error) { *d = damagedAtEnd }

// readRecords returns the records that come before any damage.
func readRecords(files storage.Storage, fd storage.FileDesc) (records [][]byte, d damage, err error) {
	file, err := files.Open(fd)
	if err != nil {
		return nil, d, err
	}
	defer file.Close()
	// Read first: to a journal.Reader, some read errors look like the file's end.
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, d, err
	}
	for in := journal.NewReader(bytes.NewReader(data), &d, false, true); ; {
		part, err := in.Next()
		if err != nil {
			return records, d, nil
		}
		if record, err := io.ReadAll(part); err != nil {
			d = damagedAtEnd
		} else if d != undamaged {
			return records, damagedInside, nil
		} else {
			records = append(records, record)
		}
	}
}

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }

func writeRecords(records [][]byte) (storage.Reader, error) {
	var file bytes.Buffer
	out := journal.NewWriter(&file)
	for _, record := range records {
		part, err := out.Next()
		if err == nil {
			_, err = part.Write(record)
		}
		if err != nil {
			return nil, err
		}
	}
	err := out.Close()
	return memoryFile{bytes.NewReader(file.Bytes())}, err
}
