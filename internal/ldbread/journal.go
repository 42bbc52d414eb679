package ldbread

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/comparer"
	"github.com/syndtr/goleveldb/leveldb/journal"
	"github.com/syndtr/goleveldb/leveldb/memdb"
	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/internal/codec"
)

// batchHeader is the sequence number and count before a journal record's writes.
const batchHeader = 12

// overlay holds the writes that are in no table yet. An empty value is a
// delete, and any other has one byte put before it.
type overlay struct{ *memdb.DB }

func (o overlay) Put(key, value []byte) { _ = o.DB.Put(key, append([]byte{1}, value...)) }
func (o overlay) Delete(key []byte)     { _ = o.DB.Put(key, nil) }

func (f *folder) replayJournals() (overlay, error) {
	o := overlay{memdb.New(comparer.DefaultComparer, 0)}
	var first uint64
	if err := f.records(f.manifest, func(edit []byte) error { return readEdit(edit, &first) }); err != nil {
		return o, err
	}
	journals := f.list(storage.TypeJournal)
	slices.SortFunc(journals, func(a, b storage.FileDesc) int { return cmp.Compare(a.Num, b.Num) })
	if named := (storage.FileDesc{Type: storage.TypeJournal, Num: int64(first)}); first != 0 && f.paths[named] == "" {
		return o, fmt.Errorf("%s, which holds the newest writes, is missing; copy the whole folder, .log files too", named)
	}
	for _, fd := range journals {
		if uint64(fd.Num) < first {
			continue
		}
		err := f.records(fd, func(record []byte) error {
			var batch leveldb.Batch
			if len(record) < batchHeader {
				return io.ErrUnexpectedEOF
			}
			if err := batch.Load(record[batchHeader:]); err != nil {
				return err
			}
			return batch.Replay(o)
		})
		if err != nil {
			return o, err
		}
	}
	return o, nil
}

// readEdit finds the number of the oldest live journal in a manifest's record.
func readEdit(edit []byte, journal *uint64) error {
	r := codec.NewReader(edit)
	for r.Len() > 0 && r.Err() == nil {
		tag := r.Uvarint()
		// Each letter is a field: a number or bytes.
		fields, ok := map[uint64]string{1: "b", 2: "n", 3: "n", 4: "n", 5: "nb", 6: "nn", 7: "nnnbb", 9: "n"}[tag]
		r.Require(ok, "not LevelDB's format (is it RocksDB's?)")
		for _, field := range fields {
			if field == 'b' {
				r.Bytes()
			} else if n := r.Uvarint(); tag == 2 {
				*journal = n
			}
		}
	}
	return r.Err()
}

// damage notes what a journal reader skipped.
type damage struct{ err, checksum error }

func (d *damage) Drop(err error) {
	d.err = err
	if c, ok := errors.AsType[*journal.ErrCorrupted](err); ok && c.Reason == "checksum mismatch" {
		d.checksum = err
	}
}

// records reads a file in the journal format. A last record that was cut short
// is a write that never finished; any other damage is an error.
func (f *folder) records(fd storage.FileDesc, each func([]byte) error) error {
	file, err := f.Open(fd)
	if err != nil {
		return err
	}
	defer file.Close()
	var skipped damage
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
