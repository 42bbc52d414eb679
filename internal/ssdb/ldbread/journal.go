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

// This file replays a folder's journals into memory. The journals are LevelDB's
// write-ahead logs, the .log files. They hold the newest writes, which are in no table yet.

// journalOverlay holds the last write to each key in the journals. It must keep deletes
// too, because they hide keys in the tables. So a delete is stored as an empty value,
// and a put as putMarker followed by the value.
type journalOverlay struct{ *memdb.DB }

const putMarker = 1

// decodeOverlayValue reads a value of a journalOverlay.
func decodeOverlayValue(stored []byte) (value []byte, isPut bool) {
	if len(stored) == 0 {
		return nil, false
	}
	return stored[1:], true
}

// batchHeader is the size of the sequence number and the count that begin each record
// of a journal.
const batchHeader = 8 + 4

// replay applies one record of a journal, which is a batch of puts and deletes.
func (o journalOverlay) replay(record []byte) error {
	if len(record) < batchHeader {
		return errors.New("a record is too short")
	}
	in := codec.NewReader(record[batchHeader:])
	for in.Len() > 0 && in.Err() == nil {
		isPut := in.Bool()
		key := in.Bytes()
		var stored []byte
		if isPut {
			stored = append([]byte{putMarker}, in.Bytes()...)
		}
		_ = o.Put(key, stored) // It never fails.
	}
	return in.Err()
}

// replayJournals replays the journals whose writes are in no table, oldest first. The
// manifest must have been read, since it names the oldest of them.
func (f *folder) replayJournals() (journalOverlay, error) {
	oldest := storage.FileDesc{Type: storage.TypeJournal, Num: f.manifest.Journal}
	if oldest.Num != 0 && f.paths[oldest] == "" {
		err := fmt.Errorf("%s, which holds the newest writes, is missing; "+
			"copy the whole folder, .log files too", oldest)
		return journalOverlay{}, err
	}

	journals := f.filesOfTypes(storage.TypeJournal)
	slices.SortFunc(journals, func(a, b storage.FileDesc) int { return cmp.Compare(a.Num, b.Num) })

	overlay := journalOverlay{memdb.New(comparer.DefaultComparer, 0)}
	for _, fd := range journals {
		if uint64(fd.Num) < uint64(oldest.Num) {
			continue
		}
		if err := f.readRecords(fd, overlay.replay); err != nil {
			return journalOverlay{}, err
		}
	}
	return overlay, nil
}

// readRecords calls apply with each record of a journal, or of a manifest, which has the
// same framing.
//
// A truncated record at the end of the file is ignored: it is a write that a crash
// interrupted, and that was never acknowledged. Any other damage is an error.
func (f *folder) readRecords(fd storage.FileDesc, apply func(record []byte) error) error {
	file, err := f.Open(fd)
	if err != nil {
		return err
	}
	defer file.Close()

	// A strict reader would fail at a truncated last record. This one skips whatever is
	// damaged, and tells skipped about it.
	const strict, verifyChecksums = false, true
	var skipped corruptionRecorder
	reader := journal.NewReader(file, &skipped, strict, verifyChecksums)
	for {
		record, err := nextRecord(reader)
		switch {
		case skipped.checksumErr != nil:
			// A wrong checksum is damage even in the last record.
			err = skipped.checksumErr
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			// The record is truncated. The next read shows whether it was the last.
			continue
		case err == nil && skipped.lastErr != nil:
			// A good record follows the skipped bytes, so those were not at the end.
			err = skipped.lastErr
		case err == nil:
			err = apply(record)
		}
		if err != nil {
			return fmt.Errorf("%s is damaged: %w", fd, err)
		}
	}
}

func nextRecord(reader *journal.Reader) ([]byte, error) {
	record, err := reader.Next()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(record)
}

// corruptionRecorder remembers why a journal.Reader has skipped bytes.
type corruptionRecorder struct{ lastErr, checksumErr error }

// Drop implements journal.Dropper.
func (r *corruptionRecorder) Drop(err error) {
	r.lastErr = err
	if corrupted, ok := errors.AsType[*journal.ErrCorrupted](err); ok && corrupted.Reason == "checksum mismatch" {
		r.checksumErr = err
	}
}
