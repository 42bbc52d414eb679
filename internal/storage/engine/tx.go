package engine

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/rowtype"
)

// maxJob bounds the changes of one Write. It leaves room below
// binlog.MaxCommit for the rest of the group, and for what a mirror adds.
const maxJob = 192 << 20

// Tx reads and writes within a group. It copies what it is given. As with a
// View, a failure sticks, and fails the whole Write.
type Tx struct {
	View
	state    State
	overlay  overlay
	nanos    int64 // the wall clock for this group
	changes  []byte
	count    uint64 // of changes
	jobFrom  int    // where this job's changes begin
	logLimit int    // of Written, or 0; see LimitLog
	loading  bool   // writes get the lowest stamp, and no place in the binlog

	// grace is Options.TombstoneGrace.
	grace time.Duration
	// caughtUp is when the store last had the writes of all its peers, in Unix
	// nanoseconds, or 0 if that is not known.
	caughtUp int64

	checkLevel func(binlog.Level) error // Options.CheckLevel

	staleBounds               map[containerID]struct{}
	expiryIndex, arrivalIndex timeIndex
	ttlKeys                   ttlKeyFilter
	scratch                   []byte
	// lastRead is what LevelDB last answered. A command often looks at a row
	// before it writes it, and a lookup costs more than the rest of it.
	lastRead entry
	// shrinking is the box of the container that RemoveAll is working on, or nil.
	shrinking *containerMeta
}

// Savepoint is a moment in a Tx.
type Savepoint struct {
	entries, changes int
	count            uint64
	deadlines        int64
	level            binlog.Level
}

// Savepoint returns the present moment, for Rollback.
func (tx *Tx) Savepoint() Savepoint {
	return Savepoint{len(tx.overlay.entries), len(tx.changes), tx.count, tx.state.Deadlines, tx.state.Level}
}

// Rollback undoes the writes since p.
func (tx *Tx) Rollback(p Savepoint) {
	tx.overlay.truncate(p.entries)
	tx.changes = tx.changes[:p.changes]
	tx.count = p.count
	tx.state.Deadlines = p.deadlines
	tx.state.Level = p.level
}

// LoggedBytes returns the bytes of binlog that this Write has made so far.
func (tx *Tx) LoggedBytes() int { return len(tx.changes) - tx.jobFrom }

func (tx *Tx) abort(err error) { tx.err = cmp.Or(tx.err, err) }

// stamp returns the stamp of a write. It names the folder and not the incarnation,
// so that a master's writes before and after a restart never count as a conflict.
func (tx *Tx) stamp() binlog.Stamp {
	if tx.loading {
		return binlog.Stamp{}
	}
	tx.state.clock = max(tx.state.clock+1, tx.nanos)
	return binlog.Stamp{Time: tx.state.clock, Node: tx.state.Node}
}

// record stores a change's row in place of old, and logs the change.
func (tx *Tx) record(old binlog.Row, c binlog.Change) {
	switch {
	case tx.err != nil:
	case tx.loading:
		tx.replace(old, c.Row)
	case !tx.state.Leading:
		tx.abort(ErrNotLeading)
	case tx.MayLog(len(c.Row.Key) + len(c.Row.Value)):
		if tx.state.Mirrored && c.Row.Stamp != old.Stamp {
			c.Replaced = old.Stamp
		}
		c.Added = rowtype.Of(old.Key.Type()).IsContainer() && !old.Exists() && !isTombstone(old)
		tx.replace(old, c.Row)
		tx.changes = c.Append(tx.changes)
		tx.count++
		if tx.LoggedBytes() > maxJob && c.Origin == 0 || len(tx.changes) > binlog.MaxCommit-1024 {
			tx.abort(ErrTooLarge)
		}
	}
}

// overwritten returns old with a new base value, which takes the place of all
// the increments that this node has seen.
func overwritten(old binlog.Row, value []byte, stamp binlog.Stamp) binlog.Row {
	row := old
	row.Value, row.Deleted, row.Stamp, row.Tallies = value, false, stamp, slices.Clone(old.Tallies)
	for i, t := range row.Tallies {
		row.Tallies[i].FloorTime = max(t.FloorTime, t.Time)
		row.Tallies[i].FloorSum = t.Sum
	}
	return row
}

func withDeadline(row binlog.Row, deadline int64, stamp binlog.Stamp) binlog.Row {
	if rowtype.Of(row.Key.Type()).CanExpire {
		row.Deadline = deadline
		row.DeadlineStamp = stamp
	}
	return row
}

func deleted(old binlog.Row, stamp binlog.Stamp) binlog.Row {
	row := withDeadline(overwritten(old, nil, stamp), 0, stamp)
	row.Deleted = true
	return row
}

func (tx *Tx) live(row binlog.Row) bool { return row.Exists() && !row.Expired(tx.now) }

// Set writes a value, or a score in decimal; a key keeps its deadline. It
// reports whether a hash or sorted set grew. On a queue's item it is a qset.
func (tx *Tx) Set(key binlog.Key, value []byte) (added bool) {
	old := tx.rowToOverwrite(key)
	tx.set(old, value)
	return !old.Exists() && rowtype.Of(key.Type()).IsContainer()
}

func (tx *Tx) set(old binlog.Row, value []byte) {
	row := old
	stamp := tx.stamp()
	if tx.state.Mirrored {
		row = tx.writable(old)
	} else if !tx.live(old) {
		row = withDeadline(old, 0, stamp)
	}
	row = overwritten(row, value, stamp)
	op := row.Op()
	if op == binlog.OpQPushBack {
		op = binlog.OpQSet
	}
	tx.record(old, binlog.Change{Op: op, Row: row})
}

// SetExpiring writes a plain key with a deadline in Unix milliseconds, or with 0
// without one.
func (tx *Tx) SetExpiring(key binlog.Key, value []byte, deadline int64) {
	if tx.state.Mirrored && deadline != 0 && deadline <= tx.now {
		// If it were stored, a peer's renewal could bring this value to life.
		tx.Delete(key)
		return
	}
	tx.Put(binlog.OpSet, key, value, deadline)
}

// Put writes a row as it is given, and logs it as op.
func (tx *Tx) Put(op binlog.Op, key binlog.Key, value []byte, deadline int64) {
	old := tx.rowToOverwrite(key)
	stamp := tx.stamp()
	tx.record(old, binlog.Change{Op: op, Row: withDeadline(overwritten(old, value, stamp), deadline, stamp)})
}

// Expire gives a plain key a deadline in Unix milliseconds, or with 0 takes it
// away. It reports whether there is such a key.
func (tx *Tx) Expire(key binlog.Key, deadline int64) bool {
	old, ok := tx.Get(key)
	if ok {
		op := binlog.OpExpire
		if deadline == 0 {
			op = binlog.OpPersist
		}
		tx.record(old, binlog.Change{Op: op, Row: withDeadline(old, deadline, tx.stamp())})
	}
	return ok
}

// Delete removes a row, and reports whether a reader would have found it.
func (tx *Tx) Delete(key binlog.Key) bool { return tx.Remove(absent(key).Op(), key) }

// Remove is Delete, logged as op. With the key of a queue's item it is a pop.
func (tx *Tx) Remove(op binlog.Op, key binlog.Key) bool {
	old, ok := tx.Stored(key)
	return ok && tx.remove(op, old)
}

func (tx *Tx) remove(op binlog.Op, old binlog.Row) bool {
	row := deleted(old, tx.stamp())
	if tx.state.Mirrored && !tx.live(old) {
		// Here the deadline has ended by its expiry, and not by this delete.
		row = withDeadline(row, 0, justAbove(old.DeadlineStamp))
	}
	tx.record(old, binlog.Change{Op: op, Row: row})
	return tx.live(old)
}

// Incr adds to a value or score, of which an absent or empty one is 0, and
// returns the sum. After ErrNotInteger or ErrOverflow nothing has changed.
func (tx *Tx) Incr(key binlog.Key, by int64) (int64, error) {
	old := tx.current(key)
	var n int64
	if value := old.Visible(); tx.live(old) && len(value) > 0 {
		var err error
		if n, err = strconv.ParseInt(string(value), 10, 64); err != nil {
			return 0, ErrNotInteger
		}
	}
	sum := n + by
	if (sum > n) != (by > 0) {
		return 0, ErrOverflow
	}
	if !tx.state.Mirrored {
		var digits [20]byte
		tx.set(old, strconv.AppendInt(digits[:0], sum, 10))
		return sum, nil
	}
	row := tx.compacted(tx.writable(old))
	row.Tallies = tx.tallied(row.Tallies, tx.stamp().Time, by)
	tx.record(old, binlog.Change{Op: row.Op(), Row: row})
	return sum, nil
}

// Push adds an item at one end of a queue, and returns the queue's new size.
func (tx *Tx) Push(name, value []byte, front bool) int64 {
	b := tx.exactMeta(binlog.Queue, name)
	stamp := tx.stamp()
	op := binlog.OpQPushBack
	// A queue that has run empty begins again far from the keys that it deleted.
	index := uint64(max(stamp.Time, tx.nanos))
	if front {
		op = binlog.OpQPushFront
	}
	if b.size > 0 && front {
		index = decodeIndex(b.first) - 1
	} else if b.size > 0 {
		index = decodeIndex(b.last) + 1
	}
	// The author keeps the key unique even if the store's clock has gone back.
	key := binlog.QueueKey(name, index, binlog.Stamp{Time: stamp.Time, Node: tx.state.author})
	tx.record(absent(key), binlog.Change{Op: op, Row: binlog.Row{Key: key, Value: value, Stamp: stamp}})
	return b.size + 1
}

// SetLocalMeta stores bytes that belong to this node alone, atomically with the rest
// of the Write; nil removes them. Notes are not replicated, and need no Lead.
func (tx *Tx) SetLocalMeta(name string, note []byte) {
	if key := withPrefix(prefixLocalMeta, []byte(name)); note == nil {
		tx.overlay.delete(key)
	} else {
		tx.overlay.put(key, note)
	}
}
