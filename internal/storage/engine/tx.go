package engine

import (
	"cmp"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

const (
	// maxJobBytes limits the encoded changes of one Write. It leaves room below
	// binlog.MaxCommit for the other jobs of the write group, and for what a mirror
	// adds when it logs the changes again.
	maxJobBytes = 192 << 20
	// maxCommitBytes limits the encoded changes of a whole write group. It leaves room
	// for the commit's header.
	maxCommitBytes = binlog.MaxCommit - 1024
)

// Tx is the transaction that the function given to Engine.Write works in. Its reads
// see the writes of the write group so far. It copies the keys and values that it is
// given. write.go has the methods that change rows.
//
// As with a View, most methods return no error. The first failure is remembered, and
// fails the whole Write.
type Tx struct {
	View
	state    State   // The store's State with the writes so far.
	overlay  overlay // The writes so far.
	nowNanos int64   // The wall clock for this write group, in Unix nanoseconds.

	changes     []byte // The encoded changes that will make up the commit.
	changeCount uint64
	jobStart    int // The offset in changes at which the current job began.
	logLimit    int // The limit on LoggedBytes, or 0 for none; see LimitLog.
	// importing says that this is a Load. Its writes get the lowest stamp, and are not logged.
	importing bool

	grace      time.Duration            // Options.TombstoneGrace
	checkLevel func(binlog.Level) error // Options.CheckLevel
	// caughtUp is when the store last had the writes of all its peers, in Unix
	// nanoseconds, or 0 if that is not known.
	caughtUp int64

	// staleBounds lists the containers whose first or last item has been removed in
	// this write group. See refreshStaleBounds.
	staleBounds map[containerID]struct{}
	// removalMeta is the metadata of the container that RemoveAll is working on, or nil.
	removalMeta *containerMeta

	expiryIndex  timeIndex // Rows by their deadline.
	arrivalIndex timeIndex // Tombstones by the time that they were stored.
	ttlKeys      ttlKeyFilter

	// lastRead caches LevelDB's last answer. A command often reads a row and then writes
	// it, which reads it again, and a lookup costs more than the rest of the command.
	lastRead entry
	scratch  []byte // A buffer for encoding one value at a time.
}

// Savepoint is a point in a Tx to which Rollback can return.
type Savepoint struct {
	overlayEntries int
	changeBytes    int
	changeCount    uint64
	deadlines      int64
	level          binlog.Level
}

// Savepoint returns the current point in the Tx.
func (tx *Tx) Savepoint() Savepoint {
	return Savepoint{
		overlayEntries: len(tx.overlay.entries),
		changeBytes:    len(tx.changes),
		changeCount:    tx.changeCount,
		deadlines:      tx.state.Deadlines,
		level:          tx.state.Level,
	}
}

// Rollback undoes the writes that were made since the savepoint.
func (tx *Tx) Rollback(to Savepoint) {
	tx.overlay.truncate(to.overlayEntries)
	tx.changes = tx.changes[:to.changeBytes]
	tx.changeCount = to.changeCount
	tx.state.Deadlines = to.deadlines
	tx.state.Level = to.level
}

// BeginCommand starts one client command. The caller promises not to roll back to a
// savepoint that lies between this call and EndCommand. In return, a command that
// writes many rows of a container keeps one copy of the container's metadata in the
// overlay, and not one for each row.
func (tx *Tx) BeginCommand() {
	tx.overlay.coalescing = true
	tx.overlay.coalesceFrom = len(tx.overlay.entries)

	// A Meter must see each command's large reads, so the cache must not answer them.
	if len(tx.lastRead.value) >= WorkBytes {
		tx.lastRead.key = tx.lastRead.key[:0]
	}
}

// EndCommand ends what BeginCommand started.
func (tx *Tx) EndCommand() { tx.overlay.coalescing = false }

// Position returns the position that the store has with the writes so far.
func (tx *Tx) Position() binlog.Position {
	return binlog.Position{Epoch: tx.state.Position.Epoch, Seq: tx.Seq()}
}

// Seq returns the seq of the latest change, including the changes of this Tx.
func (tx *Tx) Seq() uint64 { return tx.state.Position.Seq + tx.changeCount }

// abort fails the Write with err, unless it has failed already.
func (tx *Tx) abort(err error) { tx.err = cmp.Or(tx.err, err) }

// nextStamp returns the stamp for a new write, which is later than every stamp that the
// store has seen. The stamp names the data folder and not the incarnation, so that a
// master's writes before and after a restart never count as a conflict.
func (tx *Tx) nextStamp() binlog.Stamp {
	if tx.importing {
		return binlog.Stamp{}
	}
	tx.state.clock = max(tx.state.clock+1, tx.nowNanos)
	return binlog.Stamp{Time: tx.state.clock, Node: tx.state.Node}
}

// storeAndLog stores the change's row in place of old, and adds the change to the
// commit. It does nothing once the Write has failed.
func (tx *Tx) storeAndLog(old binlog.Row, change binlog.Change) {
	if tx.err != nil {
		return
	}
	if tx.importing {
		tx.replaceRow(old, change.Row)
		return
	}
	if !tx.state.Leading {
		tx.abort(ErrNotLeading)
		return
	}
	if !tx.MayLog(len(change.Row.Key) + len(change.Row.Value)) {
		return
	}

	// Replaced lets a peer tell whether this write had seen the peer's version of the row.
	if tx.state.Mirrored && change.Row.Stamp != old.Stamp {
		change.Replaced = old.Stamp
	}
	// Added promises that nothing was stored at the key. That is known only for the rows
	// of a container, since a plain key may be written without a read; see rowToOverwrite.
	change.Added = isInContainer(old.Key) && !old.Exists() && !isTombstone(old)

	tx.replaceRow(old, change.Row)
	tx.changes = change.Append(tx.changes)
	tx.changeCount++

	// A peer's changes are exempt from the limit on one job, which they have passed there.
	jobTooLarge := tx.LoggedBytes() > maxJobBytes && change.Origin == 0
	if jobTooLarge || len(tx.changes) > maxCommitBytes {
		tx.abort(ErrTooLarge)
	}
}
