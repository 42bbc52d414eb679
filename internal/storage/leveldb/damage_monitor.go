package leveldb

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/syndtr/goleveldb/leveldb/storage"
)

// damageMonitor wraps a Storage, to notice two kinds of damage that would otherwise be missed.
// One is damage that only a background compaction meets, where no caller gets the error. The
// other is a missing or unreadable table, which goleveldb reports as an ordinary error.
type damageMonitor struct {
	storage.Storage
	damage *damageRecord
	// lastCompactionLine is the latest line that goleveldb has logged about building a table.
	lastCompactionLine atomic.Pointer[string]
}

// Log watches goleveldb's log, which is the only place where it tells that a compaction has
// met damage. It first logs the error, and then a line that ends in "(corruption detected)".
func (m *damageMonitor) Log(line string) {
	m.Storage.Log(line)
	if !strings.HasPrefix(line, "table@build ") {
		return
	}
	if !strings.HasSuffix(line, "(corruption detected)") {
		m.lastCompactionLine.Store(&line)
		return
	}
	if cause := m.lastCompactionLine.Load(); cause != nil {
		m.damage.record(fmt.Errorf("a compaction has failed: %s", *cause))
	}
}

// Open reports a table that is missing or cannot be read as damage. Other errors, such as too
// many open files, say nothing about the table.
func (m *damageMonitor) Open(fd storage.FileDesc) (storage.Reader, error) {
	file, err := m.Storage.Open(fd)
	switch {
	case fd.Type != storage.TypeTable:
		return file, err
	case errors.Is(err, fs.ErrNotExist):
		return nil, m.damage.recordIfDamage(corruptf("cannot open the table %v: %w", fd, err))
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EIO):
		return nil, m.damage.recordIfDamage(corruptf("cannot open the table %v: %w", fd, transientError{err}))
	case err != nil:
		return nil, err
	}
	return monitoredTable{Reader: file, fd: fd, damage: m.damage}, nil
}

// monitoredTable is an open table that reports its read errors as damage.
type monitoredTable struct {
	storage.Reader
	fd     storage.FileDesc
	damage *damageRecord
}

func (t monitoredTable) ReadAt(p []byte, offset int64) (int, error) {
	n, err := t.Reader.ReadAt(p, offset)
	// Two errors need no report here. A table that ends too early will fail its checksum, and
	// a table that is closed belongs to a store that is closing.
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, fs.ErrClosed) {
		return n, err
	}
	return n, t.damage.recordIfDamage(corruptf("cannot read the table %v: %w", t.fd, transientError{err}))
}
