package daemon

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/replication/role"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
)

// storePollInterval is how often a node that waits for its store checks it.
const storePollInterval = 100 * time.Millisecond

// storeWaiter runs a node whose disk takes no writes, for example because it is full. No role
// can begin without a write, so the node serves only reads and its status until the disk has
// recovered. Meanwhile it reports the role that it will have then.
type storeWaiter struct {
	store     *engine.Engine
	roles     *roleState
	roleStore *roleStore
	feeds     *feeds
	mirrors   *mirrorOpener
	flags     role.Flags
}

// run waits until the store takes writes, or ctx ends.
func (w *storeWaiter) run(ctx context.Context) (role.Event, error) {
	view, err := w.waitingView()
	if err != nil {
		return nil, err
	}
	w.roles.serve(view)
	w.roles.setReady()

	for w.store.WriteError() != nil {
		if !transport.Sleep(ctx, storePollInterval) {
			return role.Ended{}, nil
		}
	}
	return role.StoreRecovered{}, nil
}

// waitingView has the role and the upstreams that the node will have, and refuses all writes.
func (w *storeWaiter) waitingView() (roleView, error) {
	folder, _, err := w.roleStore.loadRole()
	if err := errors.Join(err, folder.SSDB.Err); err != nil {
		return roleView{}, err
	}

	view := roleView{
		role:       Role(folder.ExpectedRole(w.flags)),
		checkWrite: func() error { return whyWaiting(w.store) },
		resync:     func(ResyncMode) error { return whyWaiting(w.store) },
	}
	addUpstream := func(kind, feed string) {
		view.upstreams = append(view.upstreams, waitingUpstream{store: w.store, kind: kind, feed: feed})
	}

	switch view.role {
	case RoleReplica:
		addUpstream(kindReplica, withoutCredentials(w.feeds.home()))
	case RoleSidecar:
		ssdb, ssdbErr := w.roleStore.ssdb()
		progress, progressErr := sidecar.ReadProgress(w.store)
		err = errors.Join(ssdbErr, progressErr)
		addUpstream(kindSidecar, ssdb.String())
		view.readable = func() bool { return progress.Complete }
	case RoleMaster:
		for _, url := range w.feeds.mirrors {
			addUpstream(kindMirror, withoutCredentials(url))
		}
		filled := w.mirrorsFilled()
		view.readable = func() bool { return filled }
	}
	return view, err
}

// mirrorsFilled reports whether the node needs no first COPY from a mirror.
func (w *storeWaiter) mirrorsFilled() bool {
	mirrors, err := w.mirrors.open()
	if err != nil {
		return false
	}
	defer mirrors.close()
	return mirrors.checkFilled() == nil
}

// whyWaiting returns the store's write error. It never returns nil, because there is a moment
// in which the store has recovered but the role has not begun.
func whyWaiting(store *engine.Engine) error { return cmp.Or(store.WriteError(), errStarting) }

// waitingUpstream takes the place of an upstream that the node cannot follow yet.
type waitingUpstream struct {
	store *engine.Engine
	kind  string
	feed  string
}

func (u waitingUpstream) Status() Link {
	status := sink.Status{Feed: u.feed, State: sink.OutOfSync, Reason: whyWaiting(u.store).Error()}
	return Link{Status: status, Kind: u.kind}
}

func (u waitingUpstream) Catchup(context.Context) error { return whyWaiting(u.store) }
