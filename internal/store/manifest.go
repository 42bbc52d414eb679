package store

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/syndtr/goleveldb/leveldb/storage"
)

// The tags of the fields in a LevelDB manifest record.
const (
	tagComparer       = 1
	tagJournal        = 2
	tagNextFile       = 3
	tagSequence       = 4
	tagCompactPointer = 5
	tagDeleteTable    = 6
	tagAddTable       = 7
	tagPrevJournal    = 9
)

// manifest is what the records of a LevelDB manifest add up to.
type manifest struct {
	// records are the whole records, as goleveldb is to read them.
	records [][]byte
	// journal is the number of the oldest journal whose writes the tables lack.
	journal int64
	// sequence is LevelDB's number of the last write in the tables. After a
	// recovery it is one more than that.
	sequence uint64
	nextFile int64
	tables   map[int64]tableEntry
}

// tableEntry describes a table as a manifest does.
type tableEntry struct {
	number, size int64
	// first and last are internal keys: a key, then its sequence number and kind.
	first, last []byte
}

func (t tableEntry) file() storage.FileDesc {
	return storage.FileDesc{Type: storage.TypeTable, Num: t.number}
}

var errManifestRecord = errors.New("a record cannot be decoded")

// apply adds one record. goleveldb writes a record's deleted tables before its
// added ones, so a table that moves to another level stays.
func (m *manifest) apply(record []byte) error {
	m.records = append(m.records, record)
	in := fields{rest: record}
	for len(in.rest) > 0 {
		switch in.number() {
		case tagComparer:
			in.bytes()
		case tagJournal:
			m.journal = int64(in.number())
		case tagNextFile:
			m.nextFile = int64(in.number())
		case tagSequence:
			m.sequence = in.number()
		case tagPrevJournal:
			in.number()
		case tagCompactPointer:
			in.number() // the level
			in.bytes()
		case tagDeleteTable:
			in.number() // the level
			delete(m.tables, int64(in.number()))
		case tagAddTable:
			in.number() // the level
			table := tableEntry{number: int64(in.number()), size: int64(in.number()), first: in.bytes(), last: in.bytes()}
			m.tables[table.number] = table
		default:
			return errManifestRecord
		}
	}
	if in.short {
		return errManifestRecord
	}
	return nil
}

// adopt adds the record that put a table in level 0, for a manifest that has
// lost it. The table holds the writes up to sequence.
func (m *manifest) adopt(table tableEntry, sequence uint64) error {
	var record []byte
	for _, number := range []uint64{
		tagNextFile, uint64(max(m.nextFile, table.number+1)),
		tagSequence, sequence,
		tagAddTable, 0, uint64(table.number), uint64(table.size),
	} {
		record = binary.AppendUvarint(record, number)
	}
	for _, key := range [][]byte{table.first, table.last} {
		record = binary.AppendUvarint(record, uint64(len(key)))
		record = append(record, key...)
	}
	return m.apply(record)
}

// fields reads a manifest record. Past its end it gives zeros, and sets short.
type fields struct {
	rest  []byte
	short bool
}

func (f *fields) number() uint64 {
	number, size := binary.Uvarint(f.rest)
	if size <= 0 {
		*f = fields{short: true}
		return 0
	}
	f.rest = f.rest[size:]
	return number
}

func (f *fields) bytes() []byte {
	size := f.number()
	if size > uint64(len(f.rest)) {
		*f = fields{short: true}
		return nil
	}
	field := slices.Clip(f.rest[:size])
	f.rest = f.rest[size:]
	return field
}

// readManifest reads a manifest up to its last whole record. By itself goleveldb
// would take the journal number from a torn one, and drop a journal that it needs.
func readManifest(files storage.Storage, fd storage.FileDesc) (*manifest, error) {
	records, damage, err := readRecords(files, fd)
	switch {
	case err != nil:
		return nil, err
	case len(records) == 0 || damage == damagedInside:
		return nil, broken("%v is cut or overwritten", fd)
	}
	m := &manifest{tables: map[int64]tableEntry{}}
	for _, record := range records {
		if err := m.apply(record); err != nil {
			return nil, broken("in %v, %w", fd, err)
		}
	}
	return m, nil
}
