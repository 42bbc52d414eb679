package leveldb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math"

	"github.com/syndtr/goleveldb/leveldb/storage"
	"github.com/syndtr/goleveldb/leveldb/table"
	"golang.org/x/sync/errgroup"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/storage/ldbfile"
)

// This file reads table files for an inspection. It checks the tables that the manifest lists, and
// describes those that it does not list.

// parallelTableChecks is how many tables are checked at the same time.
const parallelTableChecks = 8

func tableFile(t ldbfile.Table) storage.FileDesc {
	return storage.FileDesc{Type: storage.TypeTable, Num: t.Number}
}

// checkTables fails unless each table has the size, the first key and the last key that the manifest
// gives for it. To keep a start fast, it reads only a table's index, and its first and last block.
func checkTables(files storage.Storage, tables map[int64]ldbfile.Table) error {
	var checks errgroup.Group
	checks.SetLimit(parallelTableChecks)
	for _, want := range tables {
		checks.Go(func() error { return checkTable(files, want) })
	}
	return checks.Wait()
}

func checkTable(files storage.Storage, want ldbfile.Table) error {
	fd := tableFile(want)
	got, err := readTable(files, fd, func(Iterator) {})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return corruptf("the table %v is missing, or the manifest has lost the record that replaced it", fd)
	case IsDamage(err):
		return corruptf("the table %v is truncated or overwritten: %w", fd, err)
	case err != nil:
		return err
	case got.Size != want.Size, !bytes.Equal(got.First, want.First), !bytes.Equal(got.Last, want.Last):
		return corruptf("%v is not the table that the manifest describes", fd)
	}
	return nil
}

// readTable describes a table file as a manifest would. It also calls scan with an iterator over the
// table's keys.
func readTable(files storage.Storage, fd storage.FileDesc, scan func(Iterator)) (ldbfile.Table, error) {
	described := ldbfile.Table{Number: fd.Num}
	file, err := files.Open(fd)
	if err != nil {
		return described, err
	}
	defer file.Close()

	described.Size, err = file.Seek(0, io.SeekEnd)
	if err != nil {
		return described, err
	}
	// A footer has no checksum, and goleveldb would trust the block lengths in a damaged one.
	err = ldbfile.CheckFooter(file, described.Size)
	if errors.Is(err, codec.ErrDamaged) {
		return described, corruptf("%w", err)
	}
	if err != nil {
		return described, err
	}

	// The section reader hides the file's Close method, which the table reader would call too.
	section := io.NewSectionReader(file, 0, described.Size)
	reader, err := table.NewReader(section, described.Size, fd, nil, nil, nil)
	if err != nil {
		return described, err
	}
	defer reader.Release()

	keys := reader.NewIterator(nil, nil)
	defer keys.Release()
	if keys.First() {
		described.First = bytes.Clone(keys.Key())
	}
	if keys.Last() {
		described.Last = bytes.Clone(keys.Key())
	}
	scan(keys)
	return described, keys.Error()
}

// unlistedTable is an intact table that the manifest does not list.
type unlistedTable struct {
	ldbfile.Table
	// oldest and newest are the lowest and the highest sequence number of its writes.
	oldest, newest uint64
	writes         uint64
}

// isContiguous reports whether the table holds every write from its oldest to its newest. That is
// true of a table that was flushed from a write buffer, and seldom of a compaction's output.
func (t *unlistedTable) isContiguous() bool { return t.writes == t.newest-t.oldest+1 }

// readUnlistedTables reads all the keys of the tables that the manifest does not list. It leaves out
// the tables that are empty or damaged, which is how an unfinished table looks.
func readUnlistedTables(files storage.Storage, m *manifest) ([]unlistedTable, error) {
	all, err := files.List(storage.TypeTable)
	if err != nil {
		return nil, err
	}

	var found []unlistedTable
	for _, fd := range all {
		if _, listed := m.Tables[fd.Num]; listed {
			continue
		}
		unlisted := unlistedTable{oldest: math.MaxUint64}
		unlisted.Table, err = readTable(files, fd, unlisted.countWrites)
		if err != nil && !IsDamage(err) {
			return nil, err
		}
		if err == nil && unlisted.writes > 0 {
			found = append(found, unlisted)
		}
	}
	return found, nil
}

// countWrites sets oldest, newest and writes from the table's keys. Each key ends in a little-endian
// trailer, in which the low byte is the kind of write and the rest is its sequence number.
func (t *unlistedTable) countWrites(keys Iterator) {
	for more := keys.First(); more; more = keys.Next() {
		key := keys.Key()
		if len(key) < ldbfile.KeyTrailer {
			return
		}
		trailer := binary.LittleEndian.Uint64(key[len(key)-ldbfile.KeyTrailer:])
		sequence := trailer >> 8
		t.oldest = min(t.oldest, sequence)
		t.newest = max(t.newest, sequence)
		t.writes++
	}
}
