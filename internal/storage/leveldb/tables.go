package leveldb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math"

	"github.com/syndtr/goleveldb/leveldb/iterator"
	"github.com/syndtr/goleveldb/leveldb/storage"
	"github.com/syndtr/goleveldb/leveldb/table"
	"golang.org/x/sync/errgroup"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/ldbfile"
)

const (
	// tablesAtOnce is how many tables are checked at the same time.
	tablesAtOnce = 8
)

// checkTables fails unless each table is the one that the manifest describes.
// It reads only a table's index, and its first and last block.
func checkTables(files storage.Storage, tables map[int64]ldbfile.Table) error {
	var checks errgroup.Group
	checks.SetLimit(tablesAtOnce)
	for _, want := range tables {
		checks.Go(func() error { return checkTable(files, want) })
	}
	return checks.Wait()
}

func checkTable(files storage.Storage, want ldbfile.Table) error {
	got, err := readTable(files, tableFile(want), func(iterator.Iterator) {})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return corruptf("the table %v is missing, or the manifest has lost the record that replaced it", tableFile(want))
	case IsDamage(err):
		return corruptf("the table %v is cut or overwritten: %w", tableFile(want), err)
	case err != nil:
		return err
	case got.Size != want.Size || !bytes.Equal(got.First, want.First) || !bytes.Equal(got.Last, want.Last):
		return corruptf("%v is another table than the manifest describes", tableFile(want))
	}
	return nil
}

// readTable describes a table's file, and lets walk go through its keys.
func readTable(files storage.Storage, fd storage.FileDesc, walk func(iterator.Iterator)) (ldbfile.Table, error) {
	entry := ldbfile.Table{Number: fd.Num}
	file, err := files.Open(fd)
	if err != nil {
		return entry, err
	}
	defer file.Close()
	entry.Size, err = file.Seek(0, io.SeekEnd)
	if err != nil {
		return entry, err
	}
	if err := ldbfile.CheckFooter(file, entry.Size); errors.Is(err, codec.ErrDamaged) {
		return entry, corruptf("%w", err)
	} else if err != nil {
		return entry, err
	}
	// The section hides the file's Close, which the reader would call too.
	reader, err := table.NewReader(io.NewSectionReader(file, 0, entry.Size), entry.Size, fd, nil, nil, nil)
	if err != nil {
		return entry, err
	}
	defer reader.Release()
	keys := reader.NewIterator(nil, nil)
	defer keys.Release()
	if keys.First() {
		entry.First = bytes.Clone(keys.Key())
	}
	if keys.Last() {
		entry.Last = bytes.Clone(keys.Key())
	}
	walk(keys)
	return entry, keys.Error()
}

// unlistedTable is a whole table that the manifest does not name.
type unlistedTable struct {
	ldbfile.Table
	// oldest and newest are the sequence numbers of its writes.
	oldest, newest uint64
	writes         uint64
}

// unbroken reports whether the table holds every write from its oldest to its
// newest, as one that was made from a write buffer does.
func (t unlistedTable) unbroken() bool { return t.writes == t.newest-t.oldest+1 }

// readUnlisted reads through the tables that the manifest does not name. It
// leaves out those that were never finished.
func readUnlisted(files storage.Storage, m *manifest) ([]unlistedTable, error) {
	all, err := files.List(storage.TypeTable)
	if err != nil {
		return nil, err
	}
	var found []unlistedTable
	for _, fd := range all {
		if _, listed := m.Tables[fd.Num]; listed {
			continue
		}
		t := unlistedTable{oldest: math.MaxUint64}
		t.Table, err = readTable(files, fd, t.count)
		if err == nil && t.writes > 0 {
			found = append(found, t)
		} else if err != nil && !IsDamage(err) {
			return nil, err
		}
	}
	return found, nil
}

func (t *unlistedTable) count(keys iterator.Iterator) {
	for more := keys.First(); more && len(keys.Key()) >= ldbfile.KeyTrailer; more = keys.Next() {
		key := keys.Key()
		sequence := binary.LittleEndian.Uint64(key[len(key)-ldbfile.KeyTrailer:]) >> 8
		t.oldest = min(t.oldest, sequence)
		t.newest = max(t.newest, sequence)
		t.writes++
	}
}
