package role

import "time"

// This file has the transitions of a --failover member, which alternates between Standby
// and Leader. Package election decides when a standby may take the lease.

const (
	// handoverDelay is how long a node that has released the lease waits before it competes
	// again. It lets the other members, which look at the lease every 100 ms, go first.
	handoverDelay = 300 * time.Millisecond
	// stalledDelay replaces handoverDelay for a node that could not take the feed over.
	stalledDelay = 3 * time.Second
)

func (m *Machine) leaseWon() {
	if m.stopping {
		// The others must not have to wait for the lease to run out.
		m.leadershipEnded(LeadershipEnded{})
		return
	}
	m.enter(Leader, RunLeader{})
}

// leadershipEnded makes a leader a standby again. The store has already stopped taking
// writes, which it must before the lease is released.
func (m *Machine) leadershipEnded(e LeadershipEnded) {
	if e.Err != nil {
		m.warn("no longer the leader", "reason", e.Err)
		m.emit(ShowLeaseLost{}, CloseClients{})
	}

	if e.Expired {
		// NATS was away, so this node may hold writes that no other has. It keeps its name
		// on the lease and competes at once, which puts it ahead of the others.
		m.proceed(Standby, RunStandby{})
		return
	}

	if m.stopping {
		// The next leader starts as soon as the lease is released, and must not depend on a
		// broker that is about to stop.
		m.emit(ResignBroker{})
	}
	m.emit(ReleaseLease{}, Announce{Ineligible: e.Stalled})

	delay := handoverDelay
	if e.Stalled {
		delay = stalledDelay
	}
	m.proceed(Standby, RunStandby{Delay: delay})
}

func (m *Machine) leaveGroup() {
	if m.joined {
		m.joined = false
		m.emit(LeaveGroup{})
	}
}
