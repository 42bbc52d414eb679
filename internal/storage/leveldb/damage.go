package leveldb

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"

	dberrors "github.com/syndtr/goleveldb/leveldb/errors"
	"github.com/syndtr/goleveldb/leveldb/storage"
)

// rebuild is the advice for a damaged store. No COPY can mend one, since LevelDB
// cannot rewrite what it cannot read.
const rebuild = "stop the node, promote a replica if it is the master, and start it again as a replica with an empty --dir, or restore a backup"

// ErrCorrupt says that the files of a store do not form one unbroken state.
var ErrCorrupt = errors.New("the store is damaged")

// unreadable is an error of the system under a read. It may pass, and the data be sound.
type unreadable struct{ error }

func (u unreadable) Unwrap() error { return u.error }

// IsTransient reports whether damage may be only a passing failure to read. Nothing
// may be given up because of it.
func IsTransient(err error) bool { return errors.As(err, new(unreadable)) }

func corruptf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrCorrupt, fmt.Errorf(format, args...))
}

// IsDamage reports whether err says that stored data is lost or cannot be trusted.
func IsDamage(err error) bool {
	return errors.Is(err, ErrCorrupt) || errors.As(err, new(*dberrors.ErrCorrupted))
}

// Damage returns what to do about the first damage that was met since Open, or nil.
func (d *DB) Damage() error {
	if err := d.damage.first.Load(); err != nil {
		return *err
	}
	return nil
}

// RecordDamage remembers err as the store's Damage if it tells of any, and returns it.
func (d *DB) RecordDamage(err error) error { return d.damage.note(err) }

// damageLog keeps the first damage that any reader of a store has met.
type damageLog struct {
	log   *slog.Logger
	first atomic.Pointer[error]
}

func (d *damageLog) note(err error) error {
	if err != nil && IsDamage(err) {
		d.record(err)
	}
	return err
}

func (d *damageLog) record(cause error) {
	advice := fmt.Errorf("the disk has damaged this store (%w): %s", cause, rebuild)
	if IsTransient(cause) {
		advice = fmt.Errorf("the disk may have damaged this store (%w): restart the node and run `ssdbjet verify --local`; if either fails, %s", cause, rebuild)
	}
	if d.first.CompareAndSwap(nil, &advice) {
		d.log.Error("damage", "error", advice)
	}
}

// damageMonitor sees the damage that goleveldb meets where no caller hears of it, as in
// a compaction, and the damage that it reports as an ordinary error.
type damageMonitor struct {
	storage.Storage
	damage *damageLog
	// failure is the last line of goleveldb's log about a failed compaction.
	failure atomic.Pointer[string]
}

// Log is the only place where goleveldb tells that a compaction has met damage.
func (m *damageMonitor) Log(line string) {
	m.Storage.Log(line)
	if !strings.HasPrefix(line, "table@build ") {
		return
	}
	if !strings.HasSuffix(line, "(corruption detected)") {
		m.failure.Store(&line)
	} else if failure := m.failure.Load(); failure != nil {
		m.damage.record(fmt.Errorf("a compaction has failed: %s", *failure))
	}
}

func (m *damageMonitor) Open(fd storage.FileDesc) (storage.Reader, error) {
	file, err := m.Storage.Open(fd)
	switch {
	case fd.Type != storage.TypeTable:
		return file, err
	case errors.Is(err, fs.ErrNotExist):
		return nil, m.damage.note(corruptf("cannot open the table %v: %w", fd, err))
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EIO):
		return nil, m.damage.note(corruptf("cannot open the table %v: %w", fd, unreadable{err}))
	case err != nil:
		return nil, err
	}
	return monitoredTable{Reader: file, fd: fd, damage: m.damage}, nil
}

type monitoredTable struct {
	storage.Reader
	fd     storage.FileDesc
	damage *damageLog
}

func (t monitoredTable) ReadAt(p []byte, offset int64) (int, error) {
	n, err := t.Reader.ReadAt(p, offset)
	// A table that ends too early fails its checksum, and one that is closed
	// belongs to a store that is closing.
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, fs.ErrClosed) {
		return n, err
	}
	return n, t.damage.note(corruptf("cannot read the table %v: %w", t.fd, unreadable{err}))
}
