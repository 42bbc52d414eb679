package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed"
	"github.com/ssdbjet/ssdbjet/internal/lease"
	"github.com/ssdbjet/ssdbjet/source"
)

// pollEvery is how often a standby looks at the lease.
const pollEvery = 100 * time.Millisecond

var errLeaseLapsed = errors.New("this node cannot renew its lease, and takes no writes: look for the new leader")

// failover is a replica until it wins the lease, and the master until it loses it.
func (n *Node) failover(ctx context.Context) (roleFunc, error) {
	conn, err := n.dial("lease")
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	l := lease.New(conn, n.advertised(), n.config.Lease, n.config.StreamReplicas)
	for rest := time.Duration(0); ctx.Err() == nil; {
		following, err := n.follow(nil)
		if err != nil {
			return nil, err
		}
		won := feed.Pause(ctx, rest) && n.standBy(ctx, conn, l)
		if err := following.stop(); err != nil {
			n.log.Error("cannot follow the feed", "error", err)
		}
		if !won {
			break
		}
		if err := n.holdOffice(ctx, l); err != nil {
			n.log.Warn("no longer the leader", "reason", err)
			n.server.CloseClients()
		}
		// ctx may have ended: that is the planned stop, which hands over at once.
		if err := l.Release(context.WithoutCancel(ctx)); err != nil {
			n.log.Warn("cannot release the lease; it will run out instead", "error", err)
		}
		rest = 3 * pollEvery // the others go first
	}
	return nil, nil
}

// standBy returns true once the node has taken the lease, or false if ctx ends.
func (n *Node) standBy(ctx context.Context, conn *feed.Conn, l *lease.Lease) bool {
	var emptySince time.Time
	for logged := ""; ; {
		record, vacant, err := l.Look(ctx)
		// In a cluster that has lost its NATS data, a node with data must win.
		if s := n.store.State(); vacant && s.Dataset == 0 {
			if emptySince.IsZero() {
				emptySince = time.Now()
			}
			vacant = record.Dataset == 0 && time.Since(emptySince) > n.config.Lease/4
		}
		if vacant {
			if vacant, err = n.eligible(ctx, conn); vacant && l.Take(ctx, n.store.State().Dataset) == nil {
				return true
			}
		}
		if err != nil && err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			n.log.Warn("cannot stand for the lease", "reason", err)
		}
		if !feed.Pause(ctx, pollEvery) {
			return false
		}
	}
}

// eligible keeps a half-copied, wiped or diverged node from leading.
func (n *Node) eligible(ctx context.Context, conn *feed.Conn) (bool, error) {
	if err := errors.Join(n.store.Failure(), n.store.State().CanLead()); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, n.config.Lease/2)
	defer cancel()
	stream, err := conn.Open(ctx)
	if errors.Is(err, feed.ErrNoStream) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	fit, err := succeeds(ctx, stream, n.store.State())
	if err == nil && !fit {
		err = errors.New("the feed does not lead on from this node's data: it needs a COPY from a leader first")
	}
	return fit, err
}

// holdOffice leads for as long as the lease can be kept.
func (n *Node) holdOffice(ctx context.Context, l *lease.Lease) error {
	keeping := startTask(func(ctx context.Context) error {
		return l.Keep(ctx, func() (binlog.DatasetID, error) {
			if src := n.duty.Load().source; src != nil && src.Status().State == source.Refused {
				return 0, errors.New(src.Status().Reason)
			}
			return n.store.State().Dataset, n.store.Failure()
		})
	})
	d := duty{role: RoleMaster, admit: func() error {
		if !l.Held() {
			return errLeaseLapsed
		}
		return nil
	}}
	lost := false
	err := n.lead(ctx, office{takeover: true}, d, func(ctx context.Context) error {
		select {
		case <-keeping.done:
			lost = true
			return keeping.err
		case <-ctx.Done():
			return nil
		}
	})
	if keepErr := keeping.stop(); !lost {
		err = errors.Join(err, keepErr)
	}
	return err
}
