package daemon

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/lease"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/replication/election"
	"github.com/ssdbjet/ssdbjet/internal/replication/role"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

var errNoLease = errors.New("this node has lost its lease, and takes no writes: look for the new leader")

// failoverRunner runs the two roles of a --failover member. A standby is a replica that tries
// to take the lease, and a leader is a master for as long as it holds the lease.
type failoverRunner struct {
	store    *engine.Engine
	roles    *roleState
	findings *findings
	feeds    *feeds
	address  clientAddress
	replica  *replicaRunner
	writer   *feedWriter

	leaseDuration  time.Duration
	streamReplicas int
	log            *slog.Logger

	// member and announcing exist between join and leave.
	member     *groupMember
	announcing *task
}

// join connects to the lease, and begins to announce the node to the other members.
func (r *failoverRunner) join() error {
	conn, err := r.feeds.dial(r.feeds.home(), "lease")
	if err != nil {
		return err
	}

	member := &groupMember{
		store:         r.store,
		roles:         r.roles,
		findings:      r.findings,
		address:       r.address,
		conn:          conn,
		lease:         lease.New(conn, r.address.advertised(), r.leaseDuration, r.streamReplicas),
		leaseDuration: r.leaseDuration,
		log:           r.log,
	}
	member.group = lease.NewMembers(conn, r.leaseDuration, r.log, member.describe)
	r.member = member
	r.announcing = startLoop(member.group.Run)
	return nil
}

func (r *failoverRunner) leave() {
	_ = r.announcing.stop() // A loop has no error.
	r.member.conn.Close()
}

// runStandby follows the feed until the node has taken the lease, or ctx ends. It does not try
// for the lease before delay has passed.
func (r *failoverRunner) runStandby(ctx context.Context, delay time.Duration) (role.Event, error) {
	_, following, err := r.replica.follow()
	if err != nil {
		return nil, err
	}
	won := transport.Sleep(ctx, delay) && r.member.awaitLease(ctx)
	if err := following.stop(); err != nil {
		r.log.Error("cannot follow the feed", "error", err)
	}

	if !won {
		return role.Ended{}, nil
	}
	return role.LeaseWon{}, nil
}

// runLeader takes the feed over, and takes writes until the lease is lost or given up, the node
// is fenced, or ctx ends. It keeps renewing the lease until the last writes are published.
func (r *failoverRunner) runLeader(ctx context.Context) role.Event {
	member := r.member
	if r.streamReplicas == 0 && member.conn.NATS.ConnectedClusterName() != "" {
		r.log.Warn("a new feed and its lease have one copy each, and stop with the NATS server that holds them: " +
			"give --stream-replicas 3")
	}

	renewing := startTask(func(ctx context.Context) error { return member.lease.KeepAlive(ctx, member.newRenewalCheck()) })
	lost := false
	watchLease := func(ctx context.Context) error {
		if err := member.lease.UpdateReplicas(ctx); err != nil && ctx.Err() == nil {
			r.log.Warn("cannot check the number of the lease's copies", "error", err)
		}
		select {
		case <-renewing.done:
		case <-ctx.Done():
			return nil
		}
		if errors.Is(renewing.err, election.ErrHandOver) {
			// Without an error, lead publishes the last writes first, as at a planned stop.
			return nil
		}
		lost = true
		return renewing.err
	}

	err := r.writer.lead(ctx, leadOptions{
		terms:      role.Terms{Takeover: true},
		view:       roleView{role: RoleMaster, checkWrite: member.checkLease},
		work:       watchLease,
		checkLease: member.checkLease,
	})
	renewErr := renewing.stop()
	if !lost { // Otherwise err holds renewErr already.
		err = errors.Join(err, renewErr)
	}
	return role.LeadershipEnded{
		Err:     err,
		Expired: errors.Is(err, lease.ErrExpired),
		Stalled: errors.Is(err, election.ErrStalled),
	}
}

// releaseLease lets another member take the lease at once. It cannot be interrupted, because it
// is also a step of a planned stop.
func (r *failoverRunner) releaseLease() {
	if err := r.member.lease.Release(context.Background()); err != nil {
		r.log.Warn("cannot release the lease; it will run out instead", "error", err)
	}
}

// resignBroker moves the feed and its lease off an embedded broker that is about to stop.
func (r *failoverRunner) resignBroker() {
	if r.feeds.broker != nil {
		name := feedName(r.feeds.home())
		r.feeds.broker.TransferLeadership(transport.StreamName(name), lease.StreamName(name))
	}
}
