package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// sidecarRole returns the role of a node that follows an SSDB, or nil.
// assigned says that a promotion has given the node its role.
func (n *Node) sidecarRole(assigned bool) (roleFunc, error) {
	progress, err := sidecar.ReadProgress(n.store)
	if err != nil {
		return nil, err
	}
	upstream, err := n.upstream()
	switch given := upstream.Addr != ""; {
	case err != nil:
		return nil, err
	case n.config.Upstream != "" && progress.PromotedFrom != "" && progress.PromotedFrom != upstream.Addr:
		// Whoever names another SSDB wants a sidecar, and must not get a master.
		return nil, fmt.Errorf("%s was promoted when it followed %s, and --upstream cannot make it follow %s: remove --upstream to run it as the master; %s",
			n.config.Dir, progress.PromotedFrom, upstream.Addr, followAgain)
	case progress.Promoted && n.config.Upstream != "":
		n.log.Warn("this node was promoted, and follows SSDB no more: remove --upstream, or slaveof from its config")
	case progress.Promoted:
	case n.config.Upstream != "" && n.listensAt(context.Background(), upstream.Addr):
		return nil, fmt.Errorf("--upstream, or slaveof in the config file, names this node itself (%s): name the SSDB, or change --listen", upstream.Addr)
	case given:
		return n.sidecar(upstream), n.store.State().CanLead()
	case progress.Started() && !assigned:
		return nil, fmt.Errorf("%s is a sidecar's folder: serve it with --upstream, and make it a master with `ssdbjet promote`", n.config.Dir)
	}
	return nil, nil
}

// sidecar follows an SSDB, and publishes the copy, until it is promoted.
func (n *Node) sidecar(upstream sidecar.Upstream) roleFunc {
	return func(ctx context.Context) (roleFunc, error) {
		follower, err := sidecar.New(n.store, upstream, n.log)
		if err != nil {
			return nil, err
		}
		l := &sidecarLink{Follower: follower, upstream: upstream, bySlaveof: n.config.Upstream == "", outcome: make(chan error, 1)}
		d := duty{
			role: RoleSidecar, links: []link{l}, promote: l.promote, resync: l.resync,
			admit: func() error {
				return fmt.Errorf("this node is a sidecar: send writes to the SSDB at %s", upstream.Addr)
			},
			readable: follower.Complete,
		}
		o := office{keepExpired: true, upstream: l}
		if err = n.followSSDB(ctx, l, o, d); errors.As(err, new(*source.FencedError)) {
			if _, err := n.store.Write(sidecar.EndLink); err != nil {
				return nil, err
			}
		}
		if err != nil {
			return n.afterOffice(o, err)
		}
		progress, err := sidecar.ReadProgress(n.store)
		if !progress.Promoted {
			return nil, err
		}
		return n.master(office{outcome: l.outcome}), nil
	}
}

func (n *Node) followSSDB(ctx context.Context, l *sidecarLink, o office, d duty) error {
	var following *task
	follow := func() {
		if following == nil {
			following = startTask(func(ctx context.Context) error {
				l.Run(ctx)
				return nil
			})
		}
	}
	defer func() {
		if following != nil {
			_ = following.stop() // it returns nil
		}
	}()
	// The feed opens only after the first COPY, so no sink ever holds a part of it.
	if !l.Follower.Status().Complete {
		n.duty.Store(&d)
		if _, err := n.store.Lead(engine.LeadOptions{KeepExpired: true}); err != nil {
			return err
		}
		follow()
		n.settled()
		if l.AwaitComplete(ctx) != nil {
			return nil
		}
		if _, err := n.store.Write(func(tx *engine.Tx) error {
			tx.DropOutbox()
			return nil
		}); err != nil {
			return err
		}
	}
	return n.lead(ctx, o, d, func(ctx context.Context) error {
		l.publishing.Store(true)
		follow()
		select {
		case <-following.done:
		case <-ctx.Done():
		}
		return following.stop()
	})
}

// sidecarLink is a Follower as a link and as a source.Upstream.
type sidecarLink struct {
	*sidecar.Follower
	upstream   sidecar.Upstream
	publishing atomic.Bool
	// bySlaveof says that the command made the link, and can undo it.
	bySlaveof bool
	// outcome hears whether the node came to lead after a promotion.
	outcome chan error
}

func (l *sidecarLink) Status() Link {
	s := l.Follower.Status()
	status := sink.Status{
		Feed: l.upstream.String(), Source: l.upstream.Addr, State: sink.State(s.State), Reason: s.Reason,
		Position: binlog.Position{Seq: s.Seq}, LagChanges: s.Lag(), OutOfSyncCount: s.OutOfSync, Changes: s.Changes,
		Copy: sink.CopyStatus{Rows: s.Copied},
	}
	if !s.BehindSince.IsZero() {
		status.LagSeconds = time.Since(s.BehindSince).Seconds()
	}
	switch {
	case s.State == sidecar.Copy && s.Reason == "":
		status.Copy.Cursor = s.Cursor.String()
		status.Reason = fmt.Sprintf("SSDB has sent %d rows, up to %.100s", s.Copied, status.Copy.Cursor)
	case s.State == sidecar.Sync && !l.publishing.Load():
		status.State = sink.State(sidecar.Init)
		status.Reason = "opening the feed"
	case s.State == sidecar.Sync:
		status.Copy.Progress = 1
	}
	return Link{Status: status, Kind: "sidecar"}
}

func (l *sidecarLink) Trouble() string {
	if s := l.Follower.Status(); s.State != sidecar.Sync {
		return fmt.Sprintf("its link to %s is %s (%s)", l.upstream, s.State, l.Status().Reason)
	}
	return ""
}

// Verify holds every row against SSDB.
func (l *sidecarLink) Verify(ctx context.Context, progress func(float64), differ func(binlog.Key, string)) error {
	_, err := l.Follower.Verify(ctx, sidecar.Observer{Progress: progress, OnDifference: func(d sidecar.Difference) { differ(d.Key, d.How) }})
	return err
}

func (l *sidecarLink) resync(mode ResyncMode) error {
	if mode == ResyncMerge {
		return errors.New("--merge is for mirrors: on a sidecar use `resync`, or `resync --replace`")
	}
	return l.Resync(mode == ResyncReplace)
}

func (l *sidecarLink) promote(ctx context.Context, force bool) (string, error) {
	if err := l.Promote(ctx, force); err != nil {
		if l.bySlaveof && !l.Complete() {
			err = fmt.Errorf("%w; the command `slaveof no one` gives the copy up, and makes this node an empty master", err)
		}
		return "", err
	}
	loss := "its log is drained, and no write is lost"
	if force {
		loss = "any write that it has taken since is lost here"
	}
	if l.Follower.Status().Mixed {
		loss += "; a new COPY was due or unfinished, so some rows may be older, and queues may hold items that SSDB had popped"
	}
	if caveats := l.PromotionWarnings(); caveats != "" {
		loss += "; " + caveats
	}
	select {
	case err := <-l.outcome:
		return fmt.Sprintf("this node is the master, and has left %s at seq %d; %s", l.upstream, l.Follower.Status().Seq, loss), err
	case <-ctx.Done():
		return "", errors.New("the promotion is still under way: see the node's status")
	}
}
