package mirror

import (
	"errors"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// This file has the guards: the checks that stop a link before it merges something
// that would make the data wrong. They do no I/O. Each error appears in the link's
// status, and tells the operator what to do.

// graceShares is the number of links that share the grace. A delete must reach
// every mirror before its tombstone is purged, and delays add up along a chain of
// mirrors. So one link may fall behind by only a quarter of the grace.
const graceShares = 4

// checkPeer refuses a feed that cannot be merged at all. self is this node's id.
func checkPeer(batch binlog.Batch, self binlog.NodeID) error {
	switch {
	case !batch.Checkpoint.Mirrored:
		return errors.New("the peer's dataset is not mirrored: start its master with --mirror too")
	case batch.Node == self:
		return errors.New("the peer has this node's id, so it is this node or a copy of its folder: " +
			"correct the --mirror URL, or start one of the two from an empty --dir")
	}
	return nil
}

// checkTimeApart stops a link that has not been caught up for so long that one side
// may have purged the tombstones of rows that the other side still has. caughtUp is
// in Unix milliseconds, and is 0 for a peer that is new.
func checkTimeApart(caughtUp int64, now time.Time, grace time.Duration) error {
	lastCaughtUp := time.UnixMilli(caughtUp)
	if caughtUp == 0 || now.Sub(lastCaughtUp) <= grace/graceShares {
		return nil
	}
	return fmt.Errorf("this link was last caught up at %s, over a quarter of --tombstone-grace ago, "+
		"so deleted rows could come back: run `resync --replace` on the master that was away "+
		"and then `resync --merge` on its peers, or `resync --merge` on both to accept that",
		lastCaughtUp.UTC().Format(time.RFC3339))
}

// checkClock holds back a batch with a stamp that is too far in the future. If it
// were merged, it would win over every correctly stamped write until that time, and
// it would move this node's logical clock into the future too.
func checkClock(batch binlog.Batch, now time.Time, maxSkew time.Duration) error {
	ahead := time.Unix(0, newestTime(batch)).Sub(now)
	if ahead <= maxSkew {
		return nil
	}
	return fmt.Errorf("the peer has a write stamped %v ahead of this node's clock: correct both clocks; "+
		"the link resumes by itself once that time has come, "+
		"or once that peer has started again from an empty --dir",
		ahead.Round(maxSkew/10))
}

// newestTime returns the latest clock reading in a batch, in Unix nanoseconds.
func newestTime(batch binlog.Batch) int64 {
	var newest int64
	for _, commit := range batch.Commits {
		for i := range commit.Changes {
			newest = max(newest, commit.Changes[i].Row.Newest())
		}
	}
	for _, span := range batch.Spans {
		for i := range span.Rows {
			newest = max(newest, span.Rows[i].Newest())
		}
	}
	return newest
}

// checkResurrection refuses a row that would probably undo a delete. It is for the
// COPY from a peer that has gone back in time, as after a restore from a backup.
//
// checkTimeApart does not catch that case, because the link may have been caught up
// a moment ago. But if this node has neither the row nor its tombstone, and the row
// is older than the grace, then most likely it was deleted and its tombstone purged.
func checkResurrection(local, remote binlog.Row, now time.Time, grace time.Duration) error {
	unknownLocally := local.Equal(binlog.Row{Key: local.Key, Deleted: true})
	if unknownLocally && remote.Exists() && remote.Newest() < now.Add(-grace).UnixNano() {
		return errors.New("the peer has gone back in time, and holds rows older than --tombstone-grace " +
			"that this node lacks, so deleted rows could come back: " +
			"run `resync --replace` on that peer, or `resync --merge` here to accept that")
	}
	return nil
}
