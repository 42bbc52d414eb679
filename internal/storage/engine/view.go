package engine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// View reads the store as it was at one moment. The View of a Tx also sees the
// writes of the group so far.
//
// A failed read gives an empty result, and fails the Read or Write that made
// the View. What a View returns is valid until that call ends; what it hands to
// a visitor, only during the visit. A visitor returns false to stop, and must
// not write.
type View struct {
	db  leveldb.Reader
	tx  *Tx // nil for a snapshot
	now int64
	err error
}

// Read calls fn with a snapshot. It never waits for a write.
func (e *Engine) Read(fn func(*View) error) error {
	db := e.db.Acquire()
	defer db.Release()
	snap, err := db.GetSnapshot()
	if err != nil {
		return err
	}
	defer snap.Release()
	v := &View{db: snap, now: e.options.Now().UnixMilli()}
	err = fn(v)
	return cmp.Or(e.recordDamage(v.err), err)
}

// ReadLatest is Read without the cost of a snapshot: each Get, Value or Size sees the
// latest write, and two of them may see different moments.
func (e *Engine) ReadLatest(fn func(*View) error) error {
	db := e.db.Acquire()
	defer db.Release()
	v := &View{db: db, now: e.options.Now().UnixMilli()}
	err := fn(v)
	return cmp.Or(e.recordDamage(v.err), err)
}

// Now returns the time by which the View hides keys, in Unix milliseconds.
func (v *View) Now() int64 { return v.now }

// Err returns the first failure so far.
func (v *View) Err() error { return v.err }

// State returns the store's state at the View's moment.
func (v *View) State() State {
	if v.tx != nil {
		return v.tx.state
	}
	return v.state()
}

func (v *View) fail(err error) {
	if err != nil && v.err == nil {
		v.err = fmt.Errorf("cannot read the store: %w", err)
	}
}

func (v *View) get(key []byte) ([]byte, bool) {
	if v.tx != nil {
		if e := v.tx.overlay.find(key); e != nil {
			return e.value, !e.deleted
		}
		if last := &v.tx.lastRead; bytes.Equal(key, last.key) {
			return last.value, !last.deleted
		}
	}
	value, err := v.db.Get(key, nil)
	if err != nil && !errors.Is(err, leveldb.ErrNotFound) {
		v.fail(err)
	} else if v.tx != nil {
		v.tx.lastRead = entry{key: append(v.tx.lastRead.key[:0], key...), value: value, deleted: err != nil}
	}
	return value, err == nil
}

// cursor steps through a range of the store's keys, as the overlay leaves it.
type cursor struct {
	key, value []byte
	next       func() bool
	close      func()
}

// uncached keeps a walk over everything from pushing out what clients read.
var uncached = &leveldb.ReadOptions{DontFillCache: true}

func (v *View) open(r leveldb.Range, reverse bool, o *leveldb.ReadOptions) *cursor {
	if bytes.Compare(r.Start, r.Limit) >= 0 {
		return &cursor{next: func() bool { return false }, close: func() {}}
	}
	if o == uncached {
		// That would also keep the tables' indexes out of the cache, and read them
		// again for every chunk of a COPY. An iterator's first step loads them.
		primer := v.db.NewIterator(&r, nil)
		primer.First()
		primer.Release()
	}
	stored := v.db.NewIterator(&r, o)
	c := &cursor{close: func() {
		v.fail(stored.Error())
		stored.Release()
	}}
	first := stored.First
	step := stored.Next
	direction := 1
	if reverse {
		first = stored.Last
		step = stored.Prev
		direction = -1
	}
	pending := func() *entry { return nil }
	if v.tx != nil && len(v.tx.overlay.entries) > 0 {
		pending = v.tx.overlay.walk(r.Start, r.Limit, reverse)
	}
	// The iterator moves on only when its next key is needed: that step may
	// have to pass a great many deleted keys.
	write := pending()
	valid := first()
	used := false
	c.next = func() bool {
		for {
			if used {
				valid = step()
				used = false
			}
			order := 1
			if valid && write != nil {
				order = direction * bytes.Compare(stored.Key(), write.key)
			}
			if write == nil || order < 0 {
				c.key, c.value, used = stored.Key(), stored.Value(), valid
				return valid
			}
			e := write
			write = pending()
			used = order == 0
			if !e.deleted {
				c.key = e.key
				c.value = e.value
				return true
			}
		}
	}
	return c
}

func (v *View) walk(r leveldb.Range, reverse bool, visit func(key, value []byte) bool) {
	c := v.open(r, reverse, nil)
	defer c.close()
	for c.next() && visit(c.key, c.value) && v.err == nil {
	}
}

func (v *View) parse(key, state []byte) binlog.Row {
	row, err := binlog.ParseRow(key, state)
	v.fail(err)
	return row
}

// Stored returns the row at key even if its deadline has passed.
func (v *View) Stored(key binlog.Key) (binlog.Row, bool) {
	state, ok := v.get(key)
	if !ok {
		return binlog.Row{Key: key, Deleted: true}, false
	}
	return v.parse(key, state), true
}

// Get returns the row at key, unless there is none or it has expired.
func (v *View) Get(key binlog.Key) (binlog.Row, bool) {
	row, ok := v.Stored(key)
	if row.Expired(v.now) {
		return binlog.Row{Key: key, Deleted: true}, false
	}
	return row, ok
}

// Value returns the value, or decimal score, that Get's row shows.
func (v *View) Value(key binlog.Key) ([]byte, bool) {
	row, ok := v.Get(key)
	return row.Visible(), ok
}

// NodeMetaPrefix begins the names of notes that are about the node and not its rows.
// They may hold a password, and no backup carries them.
const NodeMetaPrefix = "local/"

// LocalMeta returns what SetLocalMeta stored under name, or nil.
func (v *View) LocalMeta(name string) []byte {
	if note, ok := v.get(withPrefix(prefixLocalMeta, []byte(name))); ok {
		return note
	}
	return nil
}
