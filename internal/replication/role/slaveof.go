package role

import "errors"

// This file decides on SSDB's `slaveof` command. `slaveof ID HOST PORT` makes an empty master
// a sidecar, or gives a sidecar another address. `slaveof no one` undoes that for as long as
// the first COPY has not finished.

// ErrCopyComplete refuses `slaveof no one` on a sidecar that has data to lose.
var ErrCopyComplete = errors.New("this node holds a complete copy of its SSDB: " +
	"`ssdbjet promote` stops following it and keeps the data, and needs --force if SSDB is away")

// followAgainAdvice is for an operator who wants a promoted sidecar to follow an SSDB.
const followAgainAdvice = "to follow an SSDB again, start a sidecar in an empty --dir; " +
	"or, to give up this node's data, restart it without --upstream and without slaveof in its config, " +
	"and run flushdb and slaveof"

// CheckSlaveof returns why a node that reports the given role must not follow the SSDB that
// `slaveof` names, or nil.
func (m *Machine) CheckSlaveof(reported Role, hasRows bool) error {
	followsFeeds := reported == RoleReplica || m.flags.ReplicaOf || m.flags.Failover || m.flags.Mirror
	switch {
	case m.flags.Upstream && reported != RoleSidecar:
		return errors.New("this node was promoted, and --upstream has no effect on its folder any more: " + followAgainAdvice)
	case m.flags.Upstream:
		return errors.New("--upstream, or slaveof in the config file, names this node's SSDB: change it there")
	case followsFeeds:
		return errors.New("a replica, mirror or failover node cannot follow an SSDB too: start a sidecar with --upstream")
	case reported == RoleMaster && hasRows:
		return errors.New("this node holds data, which SSDB's would replace: run flushdb first, or use an empty node")
	}
	return nil
}

// CheckSlaveofNoOne reports whether `slaveof no one` has anything to undo on a node that
// reports the given role, or returns why it is refused.
func (m *Machine) CheckSlaveofNoOne(reported Role, copyComplete bool) (undo bool, err error) {
	switch {
	case reported == RoleMaster:
		return false, nil
	case reported != RoleSidecar:
		return false, errors.New("this node follows a feed, not an SSDB: `ssdbjet promote` makes it the master")
	case copyComplete:
		return false, ErrCopyComplete
	case m.flags.Upstream:
		return false, errors.New("--upstream, or slaveof in the config file, makes this node a sidecar: " +
			"for a master, start it without that in an empty --dir")
	}
	return true, nil
}

// slaveofRequest is a Slaveof or SlaveofNoOne event that the Machine has yet to act on.
type slaveofRequest struct {
	caller Caller
	noOne  bool
}

func (m *Machine) requestSlaveof(request slaveofRequest) {
	if m.state == Stopped {
		m.emit(Answer{request.caller, errRoleChanged})
		return
	}
	m.refusePending(errRoleChanged) // The later of two requests wins.
	m.pending = &request
	m.emit(Interrupt{})
}

// beginSlaveof acts on the pending request, now that the previous role has ended.
func (m *Machine) beginSlaveof() {
	request := m.pending
	m.pending = nil
	m.answer(errDidNotLead)

	if request.noOne {
		m.caller = request.caller
		m.enter(DiscardingCopy, DiscardFirstCopy{})
		return
	}
	// The client gets its reply only once the node reports its new role.
	m.enter(Sidecar, ShowSidecar{}, Answer{Caller: request.caller}, RunSidecar{})
}

func (m *Machine) copyDiscarded(err error) {
	if err != nil {
		m.answer(err)
		m.proceed(Sidecar, RunSidecar{})
		return
	}
	m.proceed(Master, RunMaster{})
}

func (m *Machine) refusePending(err error) {
	if m.pending != nil {
		m.emit(Answer{m.pending.caller, err})
		m.pending = nil
	}
}
