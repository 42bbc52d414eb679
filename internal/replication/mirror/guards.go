package mirror

import (
	"errors"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// checkPeer refuses a feed that cannot be merged at all.
func checkPeer(b binlog.Batch, self binlog.NodeID) error {
	switch {
	case !b.Checkpoint.Mirrored:
		return errors.New("the peer's dataset is not mirrored: start its master with --mirror too")
	case b.Node == self:
		return errors.New("the peer has this node's id, so it is this node or a copy of its folder: mend the --mirror URL, or start one of the two from an empty --dir")
	}
	return nil
}

// checkTimeApart stops a link that has been apart for so long that one side may have
// purged the tombstones of rows that the other still has. Delays add up along a
// chain of mirrors, so each link may use only a quarter of the grace.
func checkTimeApart(caughtUp int64, now time.Time, grace time.Duration) error {
	if apart := now.Sub(time.UnixMilli(caughtUp)); caughtUp != 0 && apart > grace/4 {
		return fmt.Errorf("this link was last caught up at %s, over a quarter of --tombstone-grace ago, so deleted rows could come back: run `resync --replace` on the master that was away and then `resync --merge` on its peers, or `resync --merge` on both to accept that",
			time.UnixMilli(caughtUp).UTC().Format(time.RFC3339))
	}
	return nil
}

// checkClock holds back stamps from the future. Merged, they would beat every
// honest write until then, and drag this node's own clock along.
func checkClock(b binlog.Batch, now time.Time, maxSkew time.Duration) error {
	var newest int64
	for _, c := range b.Commits {
		for i := range c.Changes {
			newest = max(newest, c.Changes[i].Row.Newest())
		}
	}
	for _, span := range b.Spans {
		for i := range span.Rows {
			newest = max(newest, span.Rows[i].Newest())
		}
	}
	if ahead := time.Unix(0, newest).Sub(now); ahead > maxSkew {
		return fmt.Errorf("the peer has a write stamped %v ahead of this node's clock: set both clocks right; the link goes on by itself once that time has come, or once that peer has started again from an empty --dir", ahead.Round(maxSkew/10))
	}
	return nil
}

// checkResurrection is for the rows of a peer that has gone back in time, as after a
// restore. Its link may be fresh, and yet a row that has left no trace here, and
// is older than any tombstone, is most likely one that was deleted since.
func checkResurrection(here, there binlog.Row, now time.Time, grace time.Duration) error {
	unknown := here.Equal(binlog.Row{Key: here.Key, Deleted: true})
	if unknown && there.Exists() && there.Newest() < now.Add(-grace).UnixNano() {
		return errors.New("the peer has gone back in time, and holds rows older than --tombstone-grace that this node lacks, so deleted rows could come back: run `resync --replace` on that peer, or `resync --merge` here to accept that")
	}
	return nil
}
