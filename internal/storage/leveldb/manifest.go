package leveldb

import (
	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/internal/storage/ldbfile"
)

// manifest is a LevelDB manifest up to its last intact record. Each record adds or removes tables,
// and says which journal holds the writes that come after them.
type manifest struct {
	ldbfile.Manifest // What the records add up to.
	// records are what goleveldb is given to read in place of the file.
	records [][]byte
}

// readManifest reads a manifest up to its last intact record. goleveldb must not see a torn last
// record. It would take the journal number from that record without the table that goes with it,
// and would then drop a journal that it still needs.
func readManifest(files storage.Storage, fd storage.FileDesc) (*manifest, error) {
	records, damage, err := readRecords(files, fd)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 || damage == damagedInside {
		return nil, corruptf("%v is truncated or overwritten", fd)
	}

	m := &manifest{}
	for _, record := range records {
		if err := m.addRecord(record); err != nil {
			return nil, corruptf("in %v, %w", fd, err)
		}
	}
	return m, nil
}

func (m *manifest) addRecord(record []byte) error {
	m.records = append(m.records, record)
	return m.Apply(record)
}

// adopt recreates a lost record: the one that added a flushed table to level 0. lastSequence is the
// sequence number of the table's newest write.
func (m *manifest) adopt(flushed ldbfile.Table, lastSequence uint64) error {
	return m.addRecord(m.FlushRecord(flushed, lastSequence))
}
