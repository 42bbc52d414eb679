package engine

import (
	"bytes"

	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// cursor steps through a range of the store's raw keys. In a Tx it merges two sorted
// sequences: the keys in LevelDB, and the pending writes in the overlay. A pending write
// hides the stored value of the same key.
type cursor struct {
	// key and value are the current entry, after next has returned true.
	key, value []byte

	view    *View
	reverse bool

	stored      leveldb.Iterator // It is nil if the range is empty.
	storedValid bool             // Stored is on a key.
	// storedConsumed says that the key which stored is on has been returned or hidden.
	// The iterator moves on only when its next key is needed, because that step may have
	// to pass a great many deleted keys.
	storedConsumed bool

	pending     *entry        // The next pending write, or nil if none is left.
	nextPending func() *entry // It yields the pending writes after that one.
}

// bypassCache is for a scan of the whole store. It keeps the scan from evicting the
// blocks that clients read from LevelDB's cache.
var bypassCache = &leveldb.ReadOptions{DontFillCache: true}

// newCursor returns a cursor that is before the first key of a range, or with reverse
// after its last key. The caller must close it.
func (v *View) newCursor(keys leveldb.Range, reverse bool, options *leveldb.ReadOptions) *cursor {
	c := &cursor{view: v, reverse: reverse}
	if isEmptyRange(keys) {
		return c
	}

	if options == bypassCache {
		// That option also keeps the tables' index blocks out of the cache, so they would
		// be read again for every chunk of a COPY. One step of an ordinary iterator
		// loads them.
		primer := v.db.NewIterator(&keys, nil)
		primer.First()
		primer.Release()
	}
	c.stored = v.db.NewIterator(&keys, options)

	if v.tx != nil && len(v.tx.overlay.entries) > 0 {
		c.nextPending = v.tx.overlay.iterate(keys.Start, keys.Limit, reverse)
		c.pending = c.nextPending()
	}
	if reverse {
		c.storedValid = c.stored.Last()
	} else {
		c.storedValid = c.stored.First()
	}
	return c
}

// next moves to the next key, and reports whether there is one.
func (c *cursor) next() bool {
	if c.stored == nil {
		return false
	}
	for {
		if c.storedConsumed {
			c.advanceStored()
		}

		order := c.compareSources()
		if order < 0 {
			c.key = c.stored.Key()
			c.value = c.stored.Value()
			c.storedConsumed = c.storedValid
			return c.storedValid
		}

		write := c.pending
		c.pending = c.nextPending()
		c.storedConsumed = order == 0
		if !write.deleted {
			c.key = write.key
			c.value = write.value
			return true
		}
	}
}

func (c *cursor) advanceStored() {
	if c.reverse {
		c.storedValid = c.stored.Prev()
	} else {
		c.storedValid = c.stored.Next()
	}
	c.storedConsumed = false
}

// compareSources says which of the two sequences comes next. The result is negative for
// LevelDB, positive for the overlay, and zero if both are on the same key.
func (c *cursor) compareSources() int {
	switch {
	case c.pending == nil:
		return -1
	case !c.storedValid:
		return 1
	case c.reverse:
		return bytes.Compare(c.pending.key, c.stored.Key())
	default:
		return bytes.Compare(c.stored.Key(), c.pending.key)
	}
}

// close releases the cursor, and fails the View if the iterator has met an error.
func (c *cursor) close() {
	if c.stored != nil {
		c.view.fail(c.stored.Error())
		c.stored.Release()
	}
}

// walk visits the raw keys and values in a range, until visit returns false or the View fails.
func (v *View) walk(keys leveldb.Range, reverse bool, visit func(key, value []byte) bool) {
	c := v.newCursor(keys, reverse, nil)
	defer c.close()
	for c.next() {
		if !visit(c.key, c.value) || v.err != nil {
			return
		}
	}
}
