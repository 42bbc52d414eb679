package ldbread

import (
	"errors"
	"io"

	"github.com/ssdbjet/ssdbjet/internal/codec"
)

// goleveldb trusts the numbers in a manifest and in a table's footer, and panics
// or allocates without bound on wrong ones. So they are checked here first.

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
	// maxLevel is far above any real store's: C++ LevelDB has seven levels.
	maxLevel = 63
	// keyTrailer is the type and sequence number that end each key in a table.
	keyTrailer  = 8
	maxSequence = 1<<56 - 1
	footerSize  = 48
)

// manifest is what this package needs from a manifest's records.
type manifest struct {
	// journal is the number of the oldest live journal.
	journal    uint64
	tableSizes map[int64]uint64
}

// readEdit takes one record.
func (m *manifest) readEdit(edit []byte) error {
	r := codec.NewReader(edit)
	level := func() { r.Require(r.Uvarint() <= maxLevel, "a level is out of range") }
	key := func() {
		key := r.Bytes()
		r.Require(len(key) >= keyTrailer && key[len(key)-keyTrailer] <= 1, "a key is malformed")
	}
	for r.Len() > 0 && r.Err() == nil {
		switch r.Uvarint() {
		case tagComparer:
			r.Bytes()
		case tagJournal:
			m.journal = r.Uvarint()
		case tagNextFile, tagPreviousJournal:
			r.Uvarint()
		case tagSequence:
			r.Require(r.Uvarint() <= maxSequence, "the sequence number is out of range")
		case tagCompactPointer:
			level()
			key()
		case tagDeletedTable:
			level()
			r.Uvarint()
		case tagNewTable:
			level()
			number := int64(r.Uvarint())
			m.tableSizes[number] = r.Uvarint()
			key()
			key()
		default:
			r.Require(false, "not LevelDB's format (is it RocksDB's?)")
		}
	}
	return r.Err()
}

// checkFooter makes sure that the two blocks which a table's footer points to lie
// within the table. The footer has no checksum.
func checkFooter(table io.ReaderAt, size uint64) error {
	footer := make([]byte, footerSize)
	if _, err := table.ReadAt(footer, int64(size-footerSize)); err != nil {
		return errors.New("it does not have the size that the manifest gives")
	}
	r := codec.NewReader(footer)
	for range 2 {
		offset := r.Uvarint()
		length := r.Uvarint()
		r.Require(offset <= size && length <= size-offset, "its footer points outside it")
	}
	return r.Err()
}
