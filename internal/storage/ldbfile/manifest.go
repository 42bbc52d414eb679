// Package ldbfile reads the parts of LevelDB's files that goleveldb does not
// export: a manifest's records and a table's footer. goleveldb trusts the numbers
// in both, and panics or allocates without bound on wrong ones, so they are
// checked here first.
package ldbfile

import (
	"encoding/binary"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// The tags of the fields in a manifest's record.
const (
	tagComparer        = 1
	tagJournal         = 2
	tagNextFile        = 3
	tagSequence        = 4
	tagCompactPointer  = 5
	tagDeletedTable    = 6
	tagNewTable        = 7
	tagPreviousJournal = 9
)

const (
	// KeyTrailer is the size of the kind and sequence number that end each key in a table.
	KeyTrailer = 8
	// MaxSequence is the highest number that LevelDB can give to a write.
	MaxSequence = 1<<56 - 1
	// maxLevel is far above any real store's: C++ LevelDB has seven levels.
	maxLevel = 63
)

// Manifest is what the records of a manifest add up to. The zero value has no records.
type Manifest struct {
	// Journal is the number of the oldest journal whose writes the tables lack.
	Journal int64
	// Sequence is the number of the last write in the tables. After a recovery it
	// is one more than that.
	Sequence uint64
	NextFile int64
	// Tables are the live tables, by their numbers.
	Tables map[int64]Table
}

// Table describes a table as a manifest does.
type Table struct {
	Number, Size int64
	// First and Last are keys with their trailers.
	First, Last []byte
}

// Apply adds one record. LevelDB writes a record's deleted tables before its new
// ones, so a table that moves to another level stays.
func (m *Manifest) Apply(record []byte) error {
	if m.Tables == nil {
		m.Tables = map[int64]Table{}
	}
	r := codec.NewReader(record)
	skipLevel := func() { r.Require(r.Uvarint() <= maxLevel, "a level is out of range") }
	key := func() []byte {
		key := r.Bytes()
		r.Require(len(key) >= KeyTrailer && key[len(key)-KeyTrailer] <= 1, "a key is malformed")
		return key
	}
	for r.Len() > 0 {
		switch r.Uvarint() {
		case tagComparer:
			r.Bytes()
		case tagJournal:
			m.Journal = int64(r.Uvarint())
		case tagNextFile:
			m.NextFile = int64(r.Uvarint())
		case tagPreviousJournal:
			r.Uvarint()
		case tagSequence:
			m.Sequence = r.Uvarint()
			r.Require(m.Sequence <= MaxSequence, "the sequence number is out of range")
		case tagCompactPointer:
			skipLevel()
			key()
		case tagDeletedTable:
			skipLevel()
			delete(m.Tables, int64(r.Uvarint()))
		case tagNewTable:
			skipLevel()
			table := Table{Number: int64(r.Uvarint()), Size: int64(r.Uvarint()), First: key(), Last: key()}
			m.Tables[table.Number] = table
		default:
			r.Require(false, "not LevelDB's format (is it RocksDB's?)")
		}
	}
	return r.Err()
}

// FlushRecord returns the record that puts a table in level 0. The table holds the
// writes up to sequence.
func (m *Manifest) FlushRecord(table Table, sequence uint64) (record []byte) {
	for _, number := range []uint64{
		tagNextFile, uint64(max(m.NextFile, table.Number+1)),
		tagSequence, sequence,
		tagNewTable, 0, uint64(table.Number), uint64(table.Size),
	} {
		record = binary.AppendUvarint(record, number)
	}
	record = codec.AppendBytes(record, table.First)
	return codec.AppendBytes(record, table.Last)
}
