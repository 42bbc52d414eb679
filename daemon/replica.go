package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/replication/role"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
)

// catchupRetryDelay is the pause before catchUp tries again.
const catchupRetryDelay = 100 * time.Millisecond

// replicaRunner runs the role of a replica: it follows the home feed into the store, and
// refuses clients' writes. A failover standby uses it too.
type replicaRunner struct {
	store     *engine.Engine
	roles     *roleState
	roleStore *roleStore
	findings  *findings
	feeds     *feeds
	address   clientAddress
	configs   *feedConfigs
	inheritor *linkInheritor
	salvager  salvager
}

// run is a replica until ctx ends.
func (r *replicaRunner) run(ctx context.Context) (role.Event, error) {
	master, following, err := r.follow()
	if err != nil {
		return nil, err
	}
	inheriting := startLoop(func(ctx context.Context) { r.inheritor.run(ctx, master) })

	select {
	case <-following.done:
	case <-ctx.Done():
	}
	if err := errors.Join(inheriting.stop(), following.stop()); err != nil {
		return nil, err
	}
	return role.ReplicaEnded{Store: describeStore(r.store, r.findings)}, nil
}

// follow makes the node a replica of its home feed, until the returned task is stopped.
func (r *replicaRunner) follow() (upstream, *task, error) {
	target := &replicaTarget{store: r.store, roleStore: r.roleStore, salvager: r.salvager}
	config := r.configs.forSink(r.feeds.home(), kindReplica, target)
	// A replica that is known to hold wrong data must not say SYNC.
	config.Flaw = func() error { return cmp.Or(r.findings.wrongData(), target.checkIncarnation()) }
	follower, err := sink.New(config)
	if err != nil {
		return nil, nil, err
	}

	master := replicaUpstream{sink: follower, target: target}
	r.roles.serve(roleView{
		role:       RoleReplica,
		upstreams:  []upstream{master},
		checkWrite: func() error { return r.refuseWrite(follower.Status().Master) },
		resync:     master.resync,
	})
	r.roles.setReady()
	return master, startTask(follower.Run), nil
}

// refuseWrite tells a client where the master is. A former master may still hold its own
// address as the master's, and must not send clients back to itself.
func (r *replicaRunner) refuseWrite(master string) error {
	if master != "" && master != r.address.advertised() {
		return fmt.Errorf("this node is a replica: send writes to %s", master)
	}
	return errors.New("this node is a replica: send writes to its master")
}

// replicaUpstream is the upstream of a replica: the feed of its master.
type replicaUpstream struct {
	sink   *sink.Sink
	target *replicaTarget
}

// Status does not say SYNC if the store may have lost what the sink has applied.
func (u replicaUpstream) Status() Link {
	status := u.sink.Status()
	if err := u.target.checkIncarnation(); err != nil && status.State == sink.Sync {
		status.State = sink.OutOfSync
		status.Reason = err.Error()
	}
	return Link{Status: status, Kind: kindReplica}
}

func (u replicaUpstream) Catchup(ctx context.Context) error { return catchUp(ctx, u.sink, u.target) }

func (u replicaUpstream) resync(mode ResyncMode) error {
	if mode == ResyncMerge {
		return errors.New("--merge is for mirrors: on a replica use `resync`, or `resync --replace`")
	}
	u.sink.Resync(sink.ResyncOptions{Replace: mode == ResyncReplace})
	return nil
}

// catchUp is the sink's Catchup, but it does not count what the sink applied to an earlier
// incarnation of the store, which may have been lost. It succeeds only if the target's probe
// passes both before and after.
func catchUp(ctx context.Context, follower *sink.Sink, target sink.Prober) error {
	for {
		probeBefore := target.Probe(ctx)
		if err := follower.Catchup(ctx); err != nil {
			return err
		}
		err := cmp.Or(probeBefore, target.Probe(ctx))
		if err == nil || !transport.Sleep(ctx, catchupRetryDelay) {
			return err
		}
	}
}
