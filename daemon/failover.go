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

var (
	errNoLease   = errors.New("this node has lost its lease, and takes no writes: look for the new leader")
	errNeedsCopy = errors.New("the feed does not lead on from this node's data: it needs a COPY from a leader first")
)

// failover is a replica until it wins the lease, and the master until it loses it.
func (n *Node) failover(ctx context.Context) (roleFunc, error) {
	// Only the lease makes this folder a master's: a start without --failover must
	// not, and nor must a promotion from before.
	if err := n.saveRole(RoleReplica, false); err != nil {
		return nil, err
	}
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
		if n.config.StreamReplicas == 0 && conn.NATS.ConnectedClusterName() != "" {
			n.log.Warn("a new feed and its lease have one copy each, and stop with the NATS server that holds them: give --stream-replicas 3")
		}
		err = n.holdOffice(ctx, l)
		if err != nil {
			n.log.Warn("no longer the leader", "reason", err)
			n.duty.Store(&duty{role: RoleReplica, admit: func() error { return errNoLease }})
			n.server.CloseClients()
		}
		// After NATS was away this node has the most data, so it stands first.
		if rest = 0; errors.Is(err, lease.ErrLapsed) {
			continue
		}
		// If ctx has ended, this is the planned stop, which hands over at once.
		if ctx.Err() != nil {
			n.resignBroker()
		}
		if err := l.Release(context.WithoutCancel(ctx)); err != nil {
			n.log.Warn("cannot release the lease; it will run out instead", "error", err)
		}
		rest = 3 * pollEvery // the others go first
	}
	n.resignBroker()
	return nil, nil
}

// resignBroker moves the feed and its lease off an embedded broker that is about
// to stop.
func (n *Node) resignBroker() {
	if name := feedName(n.home()); n.broker != nil {
		n.broker.Resign(feed.StreamName(name), lease.Stream(name))
	}
}

// standBy returns true once the node has taken the lease, or false if ctx ends.
func (n *Node) standBy(ctx context.Context, conn *feed.Conn, l *lease.Lease) bool {
	c := candidacy{headStart: n.config.Lease / 4}
	var roamer feed.Roamer
	for logged := ""; ; {
		record, vacant, err := l.Look(ctx)
		if roamer.Note(conn, err); vacant {
			err = n.eligible(ctx, conn, record)
		}
		if vacant && err == nil && c.due(record, l.Mine(record), n.store.State().Dataset == 0, time.Now()) {
			if err = l.Take(ctx, n.store.State().Dataset); err == nil {
				return true
			}
		}
		c.note(vacant, err, time.Now())
		if err != nil && !errors.Is(err, lease.ErrTaken) && err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			n.log.Warn("cannot stand for the lease", "reason", err)
		}
		if !feed.Pause(ctx, pollEvery) {
			return false
		}
	}
}

// candidacy lets nodes that may have more data stand first. It does no I/O.
type candidacy struct {
	headStart time.Duration
	// troubleAt is the last failure to stand, and vacantAt the first chance to.
	troubleAt, vacantAt time.Time
}

func (c *candidacy) note(vacant bool, err error, now time.Time) {
	switch {
	case err != nil:
		c.troubleAt = now
	case !vacant:
		c.vacantAt = time.Time{}
	case c.vacantAt.IsZero():
		c.vacantAt = now
	}
}

// due reports whether a node that may take a vacant lease is to try now.
func (c *candidacy) due(r lease.Record, mine, empty bool, now time.Time) bool {
	waited := !c.vacantAt.IsZero() && now.Sub(c.vacantAt) > c.headStart
	switch {
	case mine, waited:
		return true
	case empty:
		// In a cluster that has lost its NATS data, a node with data must win.
		return false
	}
	// When NATS is back, the leader that it cut off may hold unpublished writes.
	return r.Token == "" || now.Sub(c.troubleAt) > c.headStart
}

// eligible returns why the node must not lead: it is half-copied, wiped or
// diverged, or cannot tell. The source decides again when it takes the feed.
func (n *Node) eligible(ctx context.Context, conn *feed.Conn, r lease.Record) error {
	s := n.store.State()
	if err := errors.Join(n.store.Failure(), s.CanLead(), n.flaw()); err != nil {
		return err
	} else if s.Dataset == 0 && r.Dataset != 0 {
		return errNeedsCopy
	}
	ctx, cancel := context.WithTimeout(ctx, n.config.Lease/2)
	defer cancel()
	stream, err := conn.Open(ctx)
	if errors.Is(err, feed.ErrNoStream) {
		return nil
	} else if err != nil {
		return err
	}
	// A first leader that stopped between its first message and its own first
	// write has left a dataset that no node holds.
	if tail, ok, err := stream.Tail(ctx); err != nil || ok && s.Dataset == 0 && tail.Writer == s.Node && tail.Position.Seq == 0 {
		return err
	}
	fit, err := succeeds(ctx, stream, s)
	if err == nil && !fit {
		err = errNeedsCopy
	}
	return err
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
			return errNoLease
		}
		return nil
	}}
	lost := false
	err := n.lead(ctx, office{takeover: true, lease: d.admit}, d, func(ctx context.Context) error {
		if err := l.Spread(ctx); err != nil && ctx.Err() == nil {
			n.log.Warn("cannot check the number of the lease's copies", "error", err)
		}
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
