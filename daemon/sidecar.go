package daemon

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/ssdbjet/ssdbjet/internal/replication/role"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// sidecarRunner runs the role of a sidecar: it follows a real SSDB into the store, and
// publishes the copy to the home feed. The store leads, since it writes a log of its own, but
// clients' writes are refused.
type sidecarRunner struct {
	store     *engine.Engine
	roles     *roleState
	roleStore *roleStore
	writer    *feedWriter
	log       *slog.Logger
}

// run is a sidecar until ctx ends, or the node is promoted or fenced.
func (r *sidecarRunner) run(ctx context.Context) (role.Event, error) {
	address, err := r.roleStore.ssdb()
	if err != nil {
		return nil, err
	}
	follower, err := sidecar.New(r.store, address, r.log)
	if err != nil {
		return nil, err
	}
	ssdb := &sidecarUpstream{
		follower:  follower,
		address:   address,
		bySlaveof: r.roleStore.upstreamFlag == "",
		promotion: newOutcome(),
	}

	if err := r.followAndPublish(ctx, ssdb); err != nil {
		return leadResult(err)
	}
	progress, err := sidecar.ReadProgress(r.store)
	if progress.Promoted {
		return role.SidecarPromoted{Caller: ssdb.promotion}, nil
	}
	return role.Ended{}, err
}

func (r *sidecarRunner) followAndPublish(ctx context.Context, ssdb *sidecarUpstream) error {
	view := roleView{
		role:      RoleSidecar,
		upstreams: []upstream{ssdb},
		readable:  ssdb.follower.Complete,
		resync:    ssdb.resync,
		checkWrite: func() error {
			return fmt.Errorf("this node is a sidecar: send writes to the SSDB at %s", ssdb.address.Addr)
		},
	}

	// The feed is opened only after the first COPY, so that no sink ever holds a part of it.
	var following *task
	if !ssdb.follower.Status().Complete {
		r.roles.serve(view)
		if _, err := r.store.Lead(engine.LeadOptions{KeepExpired: true}); err != nil {
			return err
		}
		following = startLoop(ssdb.follower.Run)
		defer func() { _ = following.stop() }() // A loop has no error.
		r.roles.setReady()

		if interrupted := ssdb.follower.AwaitComplete(ctx) != nil; interrupted {
			return nil
		}
		if err := r.dropOutbox(); err != nil {
			return err
		}
	}

	return r.writer.lead(ctx, leadOptions{view: view, ssdb: ssdb, work: func(ctx context.Context) error {
		ssdb.publishing.Store(true)
		if following == nil {
			following = startLoop(ssdb.follower.Run)
		}
		select {
		case <-following.done: // The follower ends by itself only when it is promoted.
		case <-ctx.Done():
		}
		return following.stop()
	}})
}

// dropOutbox discards the log of the first COPY. Sinks get those rows by a COPY of their own.
func (r *sidecarRunner) dropOutbox() error {
	_, err := r.store.Write(func(tx *engine.Tx) error {
		tx.DropOutbox()
		return nil
	})
	return err
}
