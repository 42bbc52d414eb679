package mirror

import (
	"cmp"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// progress says how far a link has merged its peer's feed. It is stored in the same
// atomic write as the merged rows. local_meta.go has its encoding.
type progress struct {
	// checkpoint is the link's position in the peer's feed.
	checkpoint binlog.Checkpoint
	// localPosition is this store's own position when it had merged up to checkpoint.
	// If that position is no longer in the store's history, the store was rebuilt
	// from another one, and may lack rows that the checkpoint claims.
	localPosition binlog.Position
	// replacements is how often the store's rows had been replaced when this link's
	// latest COPY began. If the store's count has risen since, another link's
	// `resync --replace` may have removed rows that the checkpoint claims.
	replacements uint64
	// conflicts counts the peer's writes that conflicted with a local value.
	conflicts uint64
	// caughtUp is when the store last had all of the peer's writes, in Unix
	// milliseconds. It is stored under the peer's dataset and not under the link's
	// name, so that a change of the peer's URL does not reset it.
	caughtUp int64

	// The remaining fields describe the COPY that is under way.

	// caughtUpBeforeCopy is caughtUp as it was before the COPY, or 0 for a new peer.
	caughtUpBeforeCopy int64
	// replacing says that the COPY replaces the store's rows instead of merging.
	replacing bool
	// peerRolledBack says that the peer's store has gone back in time, as after a
	// restore from a backup.
	peerRolledBack bool
}

// beginCopy updates p for a COPY that begins with the batch first. storedCaughtUp is
// when the store was last caught up with that batch's dataset, or 0 if it never was.
func (p *progress) beginCopy(first binlog.Batch, resync resyncMode, storedCaughtUp int64, now time.Time) {
	hasPosition := p.checkpoint.Position != (binlog.Position{})
	switch {
	case first.Checkpoint.Dataset != p.checkpoint.Dataset:
		// The peer is new, or has been wiped. An unfinished `resync --replace` was meant
		// for the rows that the peer had before, so it must not go on with these.
		p.caughtUpBeforeCopy = storedCaughtUp
		p.replacing = false
		p.peerRolledBack = false
	case hasPosition && !first.History.Contains(p.checkpoint.Position, first.Checkpoint.Position):
		p.peerRolledBack = true
	}

	// If an unfinished COPY starts over, the time from before its first try stays.
	if p.checkpoint.Complete() {
		p.caughtUpBeforeCopy = storedCaughtUp
	}
	// For a new peer, checkTimeApart counts from the start of the first COPY.
	p.caughtUp = cmp.Or(storedCaughtUp, now.UnixMilli())

	// A requested resync overrides checkTimeApart and checkResurrection.
	if resync != noResync {
		p.caughtUp = now.UnixMilli()
		p.replacing = resync == resyncReplace
		p.peerRolledBack = false
	}
}

// finishBatch moves p past a batch that has been merged with this many conflicts,
// and stores p.
func (p *progress) finishBatch(tx *engine.Tx, linkName string, batch binlog.Batch, conflicts uint64) {
	if p.replacing && batch.Synced {
		p.replacements = incrementReplacements(tx)
		// This node's feed still holds the writes that the COPY has just discarded. A
		// peer that has yet to read them would merge them and send them back. A new
		// edition makes every sink copy again instead of reading on.
		tx.NewEdition()
	}

	p.conflicts += conflicts
	p.checkpoint = batch.Checkpoint
	p.localPosition = tx.Position()
	if batch.Synced {
		p.replacing = false
		p.peerRolledBack = false
	}

	p.save(tx, linkName)
	if batch.Reset {
		saveCaughtUp(tx, p.checkpoint.Dataset, p.caughtUp)
	}
}
