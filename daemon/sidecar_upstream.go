package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
	"github.com/ssdbjet/ssdbjet/sink"
)

// sidecarUpstream is the upstream of a sidecar: a real SSDB. It presents the sidecar.Follower
// in the terms that the node uses for feeds. It also implements source.Upstream, so that the
// sidecar's sinks hear when the copy is out of date.
type sidecarUpstream struct {
	follower *sidecar.Follower
	address  sidecar.Upstream
	// bySlaveof says that the `slaveof` command made the node a sidecar, and can undo that.
	bySlaveof bool
	// publishing says that the node has opened its feed.
	publishing atomic.Bool
	// promotion receives whether the node came to take writes after `promote`.
	promotion outcome
}

func (u *sidecarUpstream) Status() Link {
	s := u.follower.Status()
	status := sink.Status{
		Feed:           u.address.String(),
		Source:         u.address.Addr,
		State:          sink.State(s.State),
		Reason:         s.Reason,
		Position:       binlog.Position{Seq: s.Seq},
		LagChanges:     s.Lag(),
		OutOfSyncCount: s.OutOfSyncCount,
		Changes:        s.Changes,
		Copy:           sink.CopyStatus{Rows: s.CopiedRows},
	}
	if !s.BehindSince.IsZero() {
		status.LagSeconds = time.Since(s.BehindSince).Seconds()
	}

	switch {
	case s.State == sidecar.Copy && s.Reason == "":
		status.Copy.Cursor = s.Cursor.String()
		status.Reason = fmt.Sprintf("SSDB has sent %d rows, up to %.100s", s.CopiedRows, status.Copy.Cursor)
	case s.State == sidecar.Sync && !u.publishing.Load():
		status.State = sink.State(sidecar.Init)
		status.Reason = "opening the feed"
	case s.State == sidecar.Sync:
		status.Copy.Progress = 1
	}
	return Link{Status: status, Kind: kindSidecar}
}

func (u *sidecarUpstream) Catchup(ctx context.Context) error { return u.follower.Catchup(ctx) }

// Trouble says why the copy may be out of date, or returns "".
func (u *sidecarUpstream) Trouble() string {
	if s := u.follower.Status(); s.State != sidecar.Sync {
		return fmt.Sprintf("its replication from %s is %s (%s)", u.address, s.State, u.Status().Reason)
	}
	return ""
}

// verify compares every row with SSDB, and calls differs for each one that is not the same.
func (u *sidecarUpstream) verify(ctx context.Context, progress func(float64), differs func(binlog.Key, string)) error {
	_, err := u.follower.Verify(ctx, sidecar.Observer{
		Progress:     progress,
		OnDifference: func(d sidecar.Difference) { differs(d.Key, d.Reason) },
	})
	return err
}

func (u *sidecarUpstream) resync(mode ResyncMode) error {
	if mode == ResyncMerge {
		return errors.New("--merge is for mirrors: on a sidecar use `resync`, or `resync --replace`")
	}
	return u.follower.Resync(mode == ResyncReplace)
}

// promote drains SSDB's log and leaves SSDB for good, which ends the sidecar's role. It then
// waits until the node takes writes, and returns a summary for the operator.
func (u *sidecarUpstream) promote(ctx context.Context, force bool) (string, error) {
	if err := u.follower.Promote(ctx, force); err != nil {
		if u.bySlaveof && !u.follower.Complete() {
			err = fmt.Errorf("%w; the command `slaveof no one` gives the copy up, and makes this node an empty master", err)
		}
		return "", err
	}

	loss := "its log is drained, and no write is lost"
	if force {
		loss = "any write that it has taken since is lost here"
	}
	if u.follower.Status().CopyPending {
		loss += "; a new COPY was due or unfinished, so some rows may be older, " +
			"and queues may hold items that SSDB had popped"
	}
	if warnings := u.follower.PromotionWarnings(); warnings != "" {
		loss += "; " + warnings
	}

	answered, err := u.promotion.wait(ctx)
	if !answered {
		return "", errPromotionUnderWay
	}
	seq := u.follower.Status().Seq
	return fmt.Sprintf("this node is the master, and has left %s at seq %d; %s", u.address, seq, loss), err
}
