package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"slices"

	dberrors "github.com/syndtr/goleveldb/leveldb/errors"
	"github.com/syndtr/goleveldb/leveldb/journal"
	"github.com/syndtr/goleveldb/leveldb/storage"
)

// batchHeader is the size of a journal record's first sequence number and count.
const batchHeader = 12

// repairJournals cuts the journals at the first batch that is torn, damaged or
// missing, so that the store opens as it was at one moment. goleveldb would
// either refuse to open, or skip the batch and apply those after it.
func repairJournals(files storage.Storage, log *slog.Logger) error {
	journals, err := files.List(storage.TypeJournal)
	if err != nil {
		return err
	}
	slices.SortFunc(journals, func(a, b storage.FileDesc) int { return cmp.Compare(a.Num, b.Num) })
	var next uint64
	for i, fd := range journals {
		records, sound, err := readJournal(files, fd, &next)
		if err != nil {
			return err
		}
		// goleveldb leaves a journal only once it has written to it.
		if last := i == len(journals)-1; sound && (last || len(records) > 0) {
			continue
		}
		log.Warn("the store's journal ends in an unfinished or damaged write; going on from the write before it", "journal", fd.String())
		for _, later := range slices.Backward(journals[i+1:]) {
			if err := rewriteJournal(files, later, nil); err != nil {
				return err
			}
		}
		return rewriteJournal(files, fd, records)
	}
	return nil
}

// readJournal returns the batches that follow one another from sequence number
// next on, and whether those are the whole file.
func readJournal(files storage.Storage, fd storage.FileDesc, next *uint64) (records [][]byte, sound bool, err error) {
	file, err := files.Open(fd)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	in := journal.NewReader(file, nil, true, true)
	for {
		var record []byte
		part, err := in.Next()
		if errors.Is(err, io.EOF) {
			return records, true, nil
		} else if err == nil {
			record, err = io.ReadAll(part)
		}
		if err != nil && !dberrors.IsCorrupted(err) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, false, err
		}
		if err != nil || len(record) < batchHeader {
			return records, false, nil
		}
		first := binary.LittleEndian.Uint64(record)
		if *next != 0 && first != *next {
			return records, false, nil
		}
		*next = first + uint64(binary.LittleEndian.Uint32(record[8:]))
		records = append(records, record)
	}
}

func rewriteJournal(files storage.Storage, fd storage.FileDesc, records [][]byte) error {
	temp := storage.FileDesc{Type: storage.TypeTemp, Num: fd.Num}
	file, err := files.Create(temp)
	if err != nil {
		return err
	}
	if err := errors.Join(writeRecords(file, records), file.Sync(), file.Close()); err != nil {
		return err
	}
	return files.Rename(temp, fd)
}

func writeRecords(file io.Writer, records [][]byte) error {
	out := journal.NewWriter(file)
	for _, record := range records {
		part, err := out.Next()
		if err != nil {
			return err
		}
		if _, err := part.Write(record); err != nil {
			return err
		}
	}
	return out.Close()
}
