package engine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// View reads the store. The View that Read provides sees a snapshot, and the View of a
// Tx sees the store with the writes of the write group so far.
//
// A View's methods return no errors. A failed read gives an empty result, and then fails
// the call of Read or Write that provided the View.
//
// What a method returns is valid until that call ends. What a scan passes to its visit
// function is valid only during the visit. A visit function returns false to stop the
// scan, and must not write.
type View struct {
	db  leveldb.Reader
	tx  *Tx   // It is nil unless this is the View of a Tx.
	now int64 // See Now.
	err error // The first failure.
}

// Read calls fn with a snapshot of the store. It never waits for a write.
func (e *Engine) Read(fn func(*View) error) error {
	db := e.db.Acquire()
	defer db.Release()

	snapshot, err := db.GetSnapshot()
	if err != nil {
		return err
	}
	defer snapshot.Release()
	return e.readFrom(snapshot, fn)
}

// ReadLatest is like Read, but saves the cost of a snapshot. Each call of Get, Value or
// Size sees the latest write, so two calls may see the store at different moments.
func (e *Engine) ReadLatest(fn func(*View) error) error {
	db := e.db.Acquire()
	defer db.Release()
	return e.readFrom(db, fn)
}

// readFrom calls fn with a View of db. A failed read takes precedence over fn's own
// error, because the empty result of that read may have caused it.
func (e *Engine) readFrom(db leveldb.Reader, fn func(*View) error) error {
	v := &View{db: db, now: e.options.Now().UnixMilli()}
	err := fn(v)
	return cmp.Or(e.recordDamage(v.err), err)
}

// Now returns the View's time in Unix milliseconds. The View hides the keys whose
// deadline is at or before this time.
func (v *View) Now() int64 { return v.now }

// Err returns the first failure so far.
func (v *View) Err() error { return v.err }

// State returns the store's State as the View sees it.
func (v *View) State() State {
	if v.tx != nil {
		return v.tx.state
	}
	return v.readState()
}

// Stored returns the row at key, even if its deadline has passed.
func (v *View) Stored(key binlog.Key) (binlog.Row, bool) {
	state, ok := v.get(key)
	if !ok {
		return absentRow(key), false
	}
	return v.parseRow(key, state), true
}

// Get returns the row at key, unless there is none or it has expired.
func (v *View) Get(key binlog.Key) (binlog.Row, bool) {
	row, ok := v.Stored(key)
	if row.Expired(v.now) {
		return absentRow(key), false
	}
	return row, ok
}

// Value is like Get, but returns only the value that a client sees. For a member of a
// sorted set, that is its score in decimal.
func (v *View) Value(key binlog.Key) ([]byte, bool) {
	row, ok := v.Get(key)
	return row.Visible(), ok
}

// Size returns the number of items in a container.
func (v *View) Size(rowType binlog.Type, name []byte) int64 { return v.storedMeta(rowType, name).size }

// fail records err as the View's failure, unless it is nil or the View has failed already.
func (v *View) fail(err error) {
	if err != nil && v.err == nil {
		v.err = fmt.Errorf("cannot read the store: %w", err)
	}
}

// get returns the raw value of any stored key, and whether the key exists. In a Tx it
// looks in the overlay first.
func (v *View) get(key []byte) ([]byte, bool) {
	if v.tx != nil {
		if write := v.tx.overlay.find(key); write != nil {
			return write.value, !write.deleted
		}
		if last := &v.tx.lastRead; bytes.Equal(key, last.key) {
			return last.value, !last.deleted
		}
	}

	value, err := v.db.Get(key, nil)
	found := err == nil
	if !found && !errors.Is(err, leveldb.ErrNotFound) {
		v.fail(err)
		return value, false
	}
	if v.tx != nil {
		keyCopy := append(v.tx.lastRead.key[:0], key...)
		v.tx.lastRead = entry{key: keyCopy, value: value, deleted: !found}
	}
	return value, found
}

// parseRow decodes a stored row, and fails the View if the row is damaged.
func (v *View) parseRow(key, state []byte) binlog.Row {
	row, err := binlog.ParseRow(key, state)
	v.fail(err)
	return row
}
