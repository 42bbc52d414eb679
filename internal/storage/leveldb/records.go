package leveldb

import (
	"bytes"
	"io"

	"github.com/syndtr/goleveldb/leveldb/journal"
	"github.com/syndtr/goleveldb/leveldb/storage"
)

// Journals and manifests have the same format: a series of records, each with a checksum. This file
// reads the records of such a file, and builds such a file in memory.

// recordDamage says where a file of records is damaged.
type recordDamage int

const (
	undamaged recordDamage = iota
	// damagedAtEnd says that no intact record follows the damage. A crash can cause that.
	damagedAtEnd
	// damagedInside says that an intact record follows the damage.
	damagedInside
)

// Drop implements journal.Dropper. A journal.Reader calls it when it skips damaged bytes.
func (d *recordDamage) Drop(error) { *d = damagedAtEnd }

// readRecords returns the records of a file that come before any damage.
func readRecords(files storage.Storage, fd storage.FileDesc) (records [][]byte, damage recordDamage, err error) {
	file, err := files.Open(fd)
	if err != nil {
		return nil, undamaged, err
	}
	defer file.Close()

	// The whole file is read first, because a journal.Reader takes some read errors for the end
	// of the file.
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, undamaged, err
	}

	// The reader must not be strict, so that it looks for intact records after any damage.
	const strict, verifyChecksums = false, true
	reader := journal.NewReader(bytes.NewReader(data), &damage, strict, verifyChecksums)
	for {
		next, err := reader.Next()
		if err != nil { // This is the end of the data.
			return records, damage, nil
		}
		record, err := io.ReadAll(next)
		switch {
		case err != nil:
			damage = damagedAtEnd
		case damage != undamaged:
			return records, damagedInside, nil
		default:
			records = append(records, record)
		}
	}
}

// newRecordFile returns a file in memory that holds the records.
func newRecordFile(records [][]byte) (storage.Reader, error) {
	var data bytes.Buffer
	writer := journal.NewWriter(&data)
	for _, record := range records {
		next, err := writer.Next()
		if err != nil {
			return nil, err
		}
		if _, err := next.Write(record); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return memoryFile{bytes.NewReader(data.Bytes())}, err
}

// memoryFile makes a bytes.Reader a storage.Reader.
type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }
