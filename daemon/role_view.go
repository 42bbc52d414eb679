package daemon

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/ssdbjet/ssdbjet/internal/replication/role"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

// Role is what a node does at present.
type Role string

// The roles.
const (
	RoleMaster  Role = "master"
	RoleReplica Role = "replica"
	RoleSidecar Role = "sidecar"
)

// roleView is what the running role shows to the rest of the node. A view never changes once
// it is published. The role publishes a new one instead, so every command can read the current
// view without a lock.
type roleView struct {
	role Role
	// source publishes the home feed. It is nil unless the node writes that feed.
	source *source.Source
	// upstreams is all that the node follows: a master, an SSDB, or the peers of a mirror.
	upstreams []upstream
	// ending says that the role is shutting down, and that the next has yet to begin.
	ending bool

	// Each of the fields below is nil in a role that has no use for it.

	// checkWrite returns why the role refuses clients' writes, or nil.
	checkWrite func() error
	// readable reports whether clients may read. It is for a store that counts as readable
	// because it leads, although it is still being filled.
	readable func() bool
	// checkComplete returns why a store that leads lacks data, or nil. Its sinks are told.
	checkComplete func() error
	// missingLinks makes a master unhealthy, although it takes writes.
	missingLinks *missingLinks
	// started is closed once the role knows whether it takes clients. Start waits for it.
	started <-chan struct{}
	// resync starts a new COPY from the upstreams.
	resync func(ResyncMode) error
}

// currentView holds the view of the running role. It is never nil.
type currentView = atomic.Pointer[roleView]

// upstream is something that a node follows.
type upstream interface {
	Status() Link
	// Catchup returns once the node has all that the upstream had at the time of the call.
	Catchup(context.Context) error
}

// The values of Link.Kind, which sinks also report to their sources.
const (
	kindReplica = "replica"
	kindMirror  = "mirror"
	kindSidecar = "sidecar"
)

// refusingView returns the view of a node between two roles, which refuses writes with err.
func refusingView(r Role, err error) *roleView {
	return &roleView{role: r, checkWrite: func() error { return err }}
}

// checkSettled returns an error while the node is between two roles. It then neither follows
// nor leads, so it knows nothing of the newest data.
func (v *roleView) checkSettled() error {
	followsNothing := v.role != RoleMaster && len(v.upstreams) == 0
	if v.ending || followsNothing {
		return role.ErrChanging
	}
	return nil
}

// admitWrite returns why the node takes no writes from clients, or nil.
func (v *roleView) admitWrite(store *engine.Engine) error {
	if v.checkWrite != nil {
		if err := v.checkWrite(); err != nil {
			return err
		}
	}
	if store.Leading() {
		return nil
	}

	if v.source != nil {
		if reason := v.source.Status().Reason; reason != "" {
			return errors.New("this node takes no writes yet: " + reason)
		}
	}
	return errors.New("this node takes no writes yet: it is taking over its feed")
}
