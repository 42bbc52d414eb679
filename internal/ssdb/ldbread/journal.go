package ldbread

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/syndtr/goleveldb/leveldb/comparer"
	"github.com/syndtr/goleveldb/leveldb/journal"
	"github.com/syndtr/goleveldb/leveldb/memdb"
	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// batchHeader is the sequence number and count before a journal record's writes.
const batchHeader = 12

// journalOverlay holds the writes that are in no table yet. An empty value is a
// delete, and any other has one byte put before it.
type journalOverlay struct{ *memdb.DB }

// replay applies one record of a journal.
func (o journalOverlay) replay(record []byte) error {
	if len(record) < batchHeader {
		return errors.New("a record is too short")
	}
	r := codec.NewReader(record[batchHeader:])
	for r.Len() > 0 && r.Err() == nil {
		isPut := r.Bool()
		key := r.Bytes()
		var value []byte
		if isPut {
			value = append([]byte{1}, r.Bytes()...)
		}
		_ = o.Put(key, value) // it never fails
	}
	return r.Err()
}

func (f *folder) replayJournals() (journalOverlay, error) {
	o := journalOverlay{memdb.New(comparer.DefaultComparer, 0)}
	if err := f.readRecords(f.manifestFile, f.manifest.Apply); err != nil {
		return o, err
	}
	first := uint64(f.manifest.Journal)
	journals := f.list(storage.TypeJournal)
	slices.SortFunc(journals, func(a, b storage.FileDesc) int { return cmp.Compare(a.Num, b.Num) })
	if named := (storage.FileDesc{Type: storage.TypeJournal, Num: int64(first)}); first != 0 && f.paths[named] == "" {
		return o, fmt.Errorf("%s, which holds the newest writes, is missing; copy the whole folder, .log files too", named)
	}
	for _, fd := range journals {
		if uint64(fd.Num) < first {
			continue
		}
		if err := f.readRecords(fd, o.replay); err != nil {
			return o, err
		}
	}
	return o, nil
}

// corruptionRecorder notes what a journal reader skipped.
type corruptionRecorder struct{ err, checksum error }

func (d *corruptionRecorder) Drop(err error) {
	d.err = err
	if c, ok := errors.AsType[*journal.ErrCorrupted](err); ok && c.Reason == "checksum mismatch" {
		d.checksum = err
	}
}

// readRecords reads a file in the journal format. A last record that was cut short
// is a write that never finished; any other damage is an error.
func (f *folder) readRecords(fd storage.FileDesc, each func([]byte) error) error {
	file, err := f.Open(fd)
	if err != nil {
		return err
	}
	defer file.Close()
	var skipped corruptionRecorder
	reader := journal.NewReader(file, &skipped, false, true)
	for {
		var record []byte
		r, err := reader.Next()
		if err == nil {
			record, err = io.ReadAll(r)
		}
		switch {
		case skipped.checksum != nil:
			err = skipped.checksum
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			continue
		case err == nil && skipped.err != nil:
			err = skipped.err
		case err == nil:
			err = each(record)
		}
		if err != nil {
			return fmt.Errorf("%s is damaged: %w", fd, err)
		}
	}
}
