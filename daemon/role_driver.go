package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/ssdbjet/ssdbjet/internal/replication/role"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// roleDriver performs the actions of the role machine, one at a time, and reports their
// results back to it. It makes no decisions: those are all in package role.
type roleDriver struct {
	store        *engine.Engine
	roles        *roleState
	roleStore    *roleStore
	closeClients func()
	log          *slog.Logger

	master   *masterRunner
	replica  *replicaRunner
	sidecar  *sidecarRunner
	failover *failoverRunner
	waiter   *storeWaiter

	// queue holds the actions that are still to be performed. It is never empty, because the
	// machine ends each list with role.Exit or with an action whose result brings the next list.
	queue []role.Action
	// ctx is cancelled when the machine interrupts those actions.
	ctx context.Context
}

// chooseFirstRole performs the actions up to the start of the first role. It runs in the
// goroutine of Start, so that Start itself fails if the flags do not suit the data folder.
func (d *roleDriver) chooseFirstRole() error {
	d.ctx, d.queue = d.roles.advance(role.Start{})
	for {
		switch action := d.queue[0].(type) {
		case role.Activity:
			return nil
		case role.Exit:
			return action.Err
		}
		d.performNext()
	}
}

// run goes on from chooseFirstRole until the node fails, or until ctx has ended and the last
// role has shut down.
func (d *roleDriver) run(ctx context.Context) error {
	stopWatching := context.AfterFunc(ctx, func() { d.roles.send(role.Stop{}) })
	defer stopWatching()
	for {
		if exit, ok := d.queue[0].(role.Exit); ok {
			return exit.Err
		}
		d.performNext()
	}
}

func (d *roleDriver) performNext() {
	action := d.queue[0]
	d.queue = d.queue[1:]

	result, err := d.perform(d.ctx, action)
	if err != nil {
		// The remaining actions are dropped, but no command may be left without a reply.
		for _, dropped := range d.queue {
			if answer, ok := dropped.(role.Answer); ok {
				answer.Caller.Answer(err)
			}
		}
		result = role.Failed{Err: err, Unwritable: d.store.WriteError() != nil}
	}
	if result != nil {
		d.ctx, d.queue = d.roles.advance(result)
	}
}

// perform returns the result of an action, or nil for an action that has none.
func (d *roleDriver) perform(ctx context.Context, action role.Action) (role.Event, error) {
	switch a := action.(type) {
	case role.Activity:
		return d.runActivity(ctx, a)

	case role.LoadFolder:
		folder, err := d.roleStore.loadFolder()
		return role.Loaded{Folder: folder}, err
	case role.PrepareStore:
		return role.StorePrepared{}, prepareToLead(d.store, a)
	case role.DiscardFirstCopy:
		return role.CopyDiscarded{Err: discardFirstCopy(d.store)}, nil

	case role.SaveRole:
		return nil, d.roleStore.saveRole(a.Role, a.Forced)
	case role.ClearRewindMarker:
		return nil, d.roleStore.clearRewindMarker()
	case role.LeaveSSDB:
		_, err := d.store.Write(sidecar.RecordPromotion)
		return nil, err

	case role.ShowSidecar:
		view := refusingView(RoleSidecar, errors.New("this node is a sidecar"))
		view.readable = func() bool { return false }
		d.roles.showTransition(view)
	case role.ShowLeaseLost:
		d.roles.showTransition(refusingView(RoleReplica, errNoLease))
	case role.CloseClients:
		d.closeClients()

	case role.ReleaseLease:
		d.failover.releaseLease()
	case role.Announce:
		d.failover.member.announce(a.Ineligible)
	case role.ResignBroker:
		d.failover.resignBroker()
	case role.LeaveGroup:
		d.failover.leave()

	case role.Log:
		d.log.Log(ctx, a.Level, a.Message, a.Attrs...)
	case role.Answer:
		a.Caller.Answer(a.Err)
	default:
		panic(fmt.Sprintf("daemon: unknown action %T", action))
	}
	return nil, nil
}

func (d *roleDriver) runActivity(ctx context.Context, activity role.Activity) (role.Event, error) {
	if ctx.Err() != nil {
		return role.Ended{}, nil
	}

	switch a := activity.(type) {
	case role.AwaitStore:
		return d.waiter.run(ctx)
	case role.RunReplica:
		return d.replica.run(ctx)
	case role.FindMaster:
		return d.master.findOther(ctx), nil
	case role.RunMaster:
		return d.master.run(ctx, a.Terms)
	case role.RunSidecar:
		return d.sidecar.run(ctx)
	case role.JoinGroup:
		return role.Joined{}, d.failover.join()
	case role.RunStandby:
		return d.failover.runStandby(ctx, a.Delay)
	case role.RunLeader:
		return d.failover.runLeader(ctx), nil
	}
	panic(fmt.Sprintf("daemon: unknown activity %T", activity))
}
