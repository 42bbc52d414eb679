// Package ldbfile reads the parts of LevelDB's files for which goleveldb has no API:
// the records of a manifest (this file) and the footer of a table (footer.go).
//
// goleveldb trusts the numbers in both, and panics or allocates without bound if
// they are wrong. So they are checked here before goleveldb sees them.
package ldbfile

import (
	"encoding/binary"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
)

// A manifest's record, which LevelDB calls a version edit, is a series of fields.
// Each field begins with one of these tags.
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
	// KeyTrailer is the size of the trailer that ends each key in a table. It is one
	// byte for the kind of write, and then the write's sequence number.
	KeyTrailer = 8
	// MaxSequence is the highest sequence number that LevelDB can give to a write.
	MaxSequence = 1<<56 - 1
	// maxKeyKind is the highest kind in a key's trailer: 0 is a delete, and 1 a put.
	maxKeyKind = 1
	// maxLevel is far above the level of any real table. C++ LevelDB has seven levels.
	maxLevel = 63
)

// Manifest is the state of a LevelDB that results from applying the records of its
// manifest in order. The zero value is the state before the first record.
type Manifest struct {
	// Journal is the number of the oldest journal whose writes are in no table yet.
	Journal int64
	// Sequence is the sequence number of the last write in the tables. After a
	// recovery it is one more than that.
	Sequence uint64
	// NextFile is the number that the next new file will get.
	NextFile int64
	// Tables are the live tables, by their file numbers.
	Tables map[int64]Table
}

// Table is what a manifest records about one table file.
type Table struct {
	Number int64
	Size   int64
	// First and Last are the table's lowest and highest keys, with their trailers.
	First, Last []byte
}

// Apply checks one record and applies it to m.
//
// When a table moves to another level, one record both deletes and adds it. LevelDB
// writes the deleted tables first, so applying the fields in order keeps the table.
func (m *Manifest) Apply(record []byte) error {
	if m.Tables == nil {
		m.Tables = map[int64]Table{}
	}
	in := codec.NewReader(record)
	for in.Len() > 0 {
		switch in.Uvarint() {
		case tagComparer:
			in.Bytes()
		case tagJournal:
			m.Journal = int64(in.Uvarint())
		case tagNextFile:
			m.NextFile = int64(in.Uvarint())
		case tagPreviousJournal:
			in.Uvarint()
		case tagSequence:
			m.Sequence = in.Uvarint()
			in.Require(m.Sequence <= MaxSequence, "the sequence number is out of range")
		case tagCompactPointer:
			skipLevel(&in)
			readKey(&in)
		case tagDeletedTable:
			skipLevel(&in)
			delete(m.Tables, int64(in.Uvarint()))
		case tagNewTable:
			skipLevel(&in)
			table := readTable(&in)
			m.Tables[table.Number] = table
		default:
			in.Require(false, "not LevelDB's format (is it RocksDB's?)")
		}
	}
	return in.Err()
}

// skipLevel checks the number of a level, which Manifest does not keep.
func skipLevel(in *codec.Reader) {
	in.Require(in.Uvarint() <= maxLevel, "a level is out of range")
}

// readKey reads a key, and checks that it has a valid trailer.
func readKey(in *codec.Reader) []byte {
	key := in.Bytes()
	in.Require(len(key) >= KeyTrailer && key[len(key)-KeyTrailer] <= maxKeyKind, "a key is malformed")
	return key
}

func readTable(in *codec.Reader) Table {
	var table Table
	table.Number = int64(in.Uvarint())
	table.Size = int64(in.Uvarint())
	table.First = readKey(in)
	table.Last = readKey(in)
	return table
}

// FlushRecord returns a record that adds a table to level 0, as a flush of the
// memtable does. sequence is the sequence number of the last write in the table.
func (m *Manifest) FlushRecord(table Table, sequence uint64) []byte {
	const level = 0
	nextFile := max(m.NextFile, table.Number+1)

	var record []byte
	for _, number := range []uint64{
		tagNextFile, uint64(nextFile),
		tagSequence, sequence,
		tagNewTable, level, uint64(table.Number), uint64(table.Size),
	} {
		record = binary.AppendUvarint(record, number)
	}
	record = codec.AppendBytes(record, table.First)
	return codec.AppendBytes(record, table.Last)
}
