package mirror

import (
	"bytes"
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

// checkAge stops a link that has been apart for so long that one side may have
// purged the tombstones of rows that the other still has. Delays add up along a
// chain of mirrors, so each link may use only a quarter of the grace.
func checkAge(caughtUp int64, now time.Time, grace time.Duration) error {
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
		return fmt.Errorf("the peer has a write stamped %v ahead of this node's clock: set both clocks right; the link goes on by itself once that time has come", ahead.Round(maxSkew/10))
	}
	return nil
}

func rivals(a, b binlog.Row) bool {
	return a.Stamp.Node != b.Stamp.Node && a.Stamp.Node != 0 && b.Stamp.Node != 0 &&
		(a.Deleted != b.Deleted || !bytes.Equal(a.Value, b.Value))
}

// crossed reports whether a peer's change and the row here were each written
// without knowledge of the other, so that one of two values is lost.
func crossed(here binlog.Row, c binlog.Change, firstHand bool, author binlog.NodeID) bool {
	if !rivals(here, c.Row) || c.Op == binlog.OpExpire || c.Op == binlog.OpPersist {
		return false
	}
	if c.Row.Stamp.After(here.Stamp) {
		return here.Stamp.After(c.Replaced)
	}
	// An older value is news only from its own node, and only in the change that
	// wrote it: an increment repeats the base value that it found.
	return firstHand && here.Stamp.Node == author && c.Row.Stamp.Time == c.Row.Newest()
}

// crossedApart is crossed for a row from COPY, which does not say what it
// replaced: both must have been written since the link was last caught up.
func crossedApart(here, there binlog.Row, caughtUp int64) bool {
	return rivals(here, there) && min(here.Stamp.Time, there.Stamp.Time) > caughtUp*1e6
}
