package leveldb

import (
	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/ssdbjet/ssdbjet/internal/storage/ldbfile"
)

// manifest is a LevelDB manifest up to its last whole record.
type manifest struct {
	ldbfile.Manifest
	// records are the whole records, as goleveldb is to read them.
	records [][]byte
}

func tableFile(t ldbfile.Table) storage.FileDesc {
	return storage.FileDesc{Type: storage.TypeTable, Num: t.Number}
}

func (m *manifest) apply(record []byte) error {
	m.records = append(m.records, record)
	return m.Apply(record)
}

// adopt adds the record that put a table in level 0, for a manifest that has
// lost it. The table holds the writes up to sequence.
func (m *manifest) adopt(table ldbfile.Table, sequence uint64) error {
	return m.apply(m.FlushRecord(table, sequence))
}

// readManifest reads a manifest up to its last whole record. By itself goleveldb
// would take the journal number from a torn one, and drop a journal that it needs.
func readManifest(files storage.Storage, fd storage.FileDesc) (*manifest, error) {
	records, damage, err := readRecords(files, fd)
	switch {
	case err != nil:
		return nil, err
	case len(records) == 0 || damage == damagedInside:
		return nil, corruptf("%v is cut or overwritten", fd)
	}
	m := &manifest{}
	for _, record := range records {
		if err := m.apply(record); err != nil {
			return nil, corruptf("in %v, %w", fd, err)
		}
	}
	return m, nil
}
