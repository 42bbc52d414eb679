package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/lease"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
)

const (
	// pollEvery is how often a standby looks at the lease.
	pollEvery = 100 * time.Millisecond
	// stallRest is how long a node that could not take the feed leaves it to the others.
	stallRest = 3 * time.Second
)

var errNoLease = errors.New("this node has lost its lease, and takes no writes: look for the new leader")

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
	c := &contender{Node: n, conn: conn, lease: l}
	c.members = lease.NewMembers(conn, n.config.Lease, n.log, func() lease.Member { return c.describe(ctx.Err() != nil) })
	announcing := startTask(func(ctx context.Context) error {
		c.members.Run(ctx)
		return nil
	})
	defer func() { _ = announcing.stop() }() // it returns nil
	for rest := time.Duration(0); ctx.Err() == nil; {
		following, err := n.follow(nil)
		if err != nil {
			return nil, err
		}
		won := transport.Sleep(ctx, rest) && c.standBy(ctx)
		if err := following.stop(); err != nil {
			n.log.Error("cannot follow the feed", "error", err)
		}
		if !won {
			break
		}
		if n.config.StreamReplicas == 0 && conn.NATS.ConnectedClusterName() != "" {
			n.log.Warn("a new feed and its lease have one copy each, and stop with the NATS server that holds them: give --stream-replicas 3")
		}
		err = n.holdOffice(ctx, c)
		if err != nil {
			n.log.Warn("no longer the leader", "reason", err)
			n.duty.Store(&duty{role: RoleReplica, admit: func() error { return errNoLease }})
			n.server.CloseClients()
		}
		// After NATS was away this node has the most data, so it stands first.
		rest = 0
		if errors.Is(err, lease.ErrExpired) {
			continue
		}
		// If ctx has ended, this is the planned stop, which hands over at once.
		if ctx.Err() != nil {
			n.resignBroker()
		}
		if err := l.Release(context.WithoutCancel(ctx)); err != nil {
			n.log.Warn("cannot release the lease; it will run out instead", "error", err)
		}
		c.shutOut.Store(errors.Is(err, errStalled))
		c.members.Announce()
		rest = 3 * pollEvery // the others go first
		if errors.Is(err, errStalled) {
			rest = stallRest
		}
	}
	n.resignBroker()
	return nil, nil
}

// resignBroker moves the feed and its lease off an embedded broker that is about
// to stop.
func (n *Node) resignBroker() {
	if name := feedName(n.home()); n.broker != nil {
		n.broker.TransferLeadership(transport.StreamName(name), lease.Stream(name))
	}
}

// standBy returns true once the node has taken the lease, or false if ctx ends.
func (c *contender) standBy(ctx context.Context) bool {
	turn := candidacy{headStart: c.config.Lease / 4}
	var roamer transport.Reconnector
	for logged := ""; ; {
		record, vacant, err := c.lease.Poll(ctx)
		roamer.Observe(c.conn, err)
		if vacant {
			err = c.mayStand(ctx, record)
		}
		c.shutOut.Store(errors.Is(err, errNeedsCopy) || errors.Is(err, codec.ErrVersion))
		dataset := c.store.State().Dataset
		if vacant && err == nil && turn.due(record, c.lease.Owns(record), dataset == 0, time.Now()) {
			if err = c.lease.Acquire(ctx, dataset); err == nil {
				return true
			}
		}
		if errors.Is(err, errListening) || errors.Is(err, errHeld) {
			err = nil // these pass by themselves
		}
		turn.note(vacant, err, time.Now())
		if err != nil && !errors.Is(err, lease.ErrTaken) && err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			c.log.Warn("cannot stand for the lease", "reason", err)
		}
		if !transport.Sleep(ctx, pollEvery) {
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

// holdOffice leads for as long as the lease can be kept.
func (n *Node) holdOffice(ctx context.Context, c *contender) error {
	l := c.lease
	keeping := startTask(func(ctx context.Context) error { return l.KeepAlive(ctx, c.keeper()) })
	d := duty{role: RoleMaster, admit: func() error {
		if !l.Held() {
			return errNoLease
		}
		return nil
	}}
	lost := false
	err := n.lead(ctx, office{takeover: true, lease: d.admit}, d, func(ctx context.Context) error {
		if err := l.UpdateReplicas(ctx); err != nil && ctx.Err() == nil {
			n.log.Warn("cannot check the number of the lease's copies", "error", err)
		}
		select {
		case <-keeping.done:
			if errors.Is(keeping.err, errHandOver) {
				return nil // as at a planned stop, the last writes are published first
			}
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
