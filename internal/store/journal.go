package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/syndtr/goleveldb/leveldb/journal"
	"github.com/syndtr/goleveldb/leveldb/storage"
)

// batchHeader is the size of a journal record's first sequence number and count.
const batchHeader = 12

// recovery shows goleveldb its journals and manifest only as far as they are
// whole, so that the store opens as it was at one moment. By itself goleveldb
// would skip a lost batch and apply those after it, and would take the journal
// number from a torn manifest record, and so drop a journal that it needs.
//
// It serves one Open, which reads just the live journals, from the oldest on.
type recovery struct {
	storage.Storage
	log *slog.Logger

	begun bool   // a journal has been read
	next  uint64 // the sequence number that must come next, if any batch has come
}

func (r *recovery) Open(fd storage.FileDesc) (storage.Reader, error) {
	file, err := r.Storage.Open(fd)
	if err != nil || fd.Type != storage.TypeJournal && fd.Type != storage.TypeManifest {
		return file, err
	}
	defer file.Close()
	records, damage, err := readRecords(file)
	switch {
	case err != nil:
	case fd.Type == storage.TypeJournal:
		records, err = r.keep(fd, records, damage)
	case damage == damagedInside:
		err = fmt.Errorf("%v is damaged", fd)
	}
	if err != nil {
		return nil, err
	}
	return writeRecords(records)
}

// keep returns those of a journal's batches that follow the ones before.
func (r *recovery) keep(fd storage.FileDesc, batches [][]byte, damage damage) ([][]byte, error) {
	// goleveldb leaves a journal only once it has written to it, so an empty one
	// before this has lost its batches.
	orphaned := r.begun && r.next == 0
	r.begun = true
	for i, batch := range batches {
		if orphaned || len(batch) < batchHeader || r.next != 0 && binary.LittleEndian.Uint64(batch) != r.next {
			batches, damage = batches[:i], damagedInside
			break
		}
		r.next = binary.LittleEndian.Uint64(batch) + uint64(binary.LittleEndian.Uint32(batch[8:]))
	}
	if damage == undamaged {
		return batches, nil
	}
	r.log.Warn("the store's journal ends in an unfinished or damaged write; going on from the write before it", "journal", fd.String())
	if len(batches) > 0 {
		fd.Num++
	}
	return batches, r.emptyFrom(fd.Num)
}

// emptyFrom empties the journals that lie beyond a hole. If this Open is cut
// short, the next one may see them without the journal that shows the hole.
func (r *recovery) emptyFrom(first int64) error {
	journals, err := r.List(storage.TypeJournal)
	for _, fd := range journals {
		if fd.Num >= first {
			file, err := r.Create(fd)
			if err == nil {
				err = errors.Join(file.Sync(), file.Close())
			}
			if err != nil {
				return err
			}
		}
	}
	return err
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
func readRecords(file io.Reader) (records [][]byte, d damage, err error) {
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
