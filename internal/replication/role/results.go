package role

import (
	"errors"
	"fmt"
	"slices"
)

// This file checks that each result arrives in a state that has asked for it. Without the
// check, a bug in the driver could make a standby the master without a lease, for example.

var errUnexpectedResult = errors.New("internal error: the role machine got a result that it did not ask for")

// accepts reports whether the event can arrive in the state.
func (s State) accepts(event Event) bool {
	in := func(states ...State) bool { return slices.Contains(states, s) }

	switch event.(type) {
	case Start, Loaded:
		return in(Starting)
	case StoreRecovered:
		return in(AwaitingStore)
	case MasterFound, NoMasterFound:
		return in(CheckingForce)
	case ReplicaEnded:
		// PromotionApproved enters Promoting while RunReplica still runs.
		return in(Replica, Promoting)
	case StorePrepared:
		return in(Promoting)
	case Fenced:
		// A Leader that is fenced reports LeadershipEnded.
		return in(Master, Sidecar)
	case SidecarPromoted:
		return in(Sidecar)
	case CopyDiscarded:
		return in(DiscardingCopy)
	case Joined:
		return in(Joining)
	case LeaseWon:
		return in(Standby)
	case LeadershipEnded:
		return in(Leader)
	case Ended:
		// These are the states that have an Activity.
		return in(AwaitingStore, Replica, Promoting, CheckingForce, Master, Sidecar, Joining, Standby, Leader)
	case Failed:
		// This includes Stopped, because an action that comes before Exit can fail.
		return true
	case Serving, Ending, Leading, PromotionApproved, Slaveof, SlaveofNoOne, Stop:
		// These are not results.
		return true
	}
	panic(fmt.Sprintf("role: unknown event %T", event))
}

// rejectResult stops the node, because the Machine no longer knows what the driver is doing.
// For the same reason a lease is not released, but left to run out.
func (m *Machine) rejectResult(result Event) {
	err := fmt.Errorf("%w: %T in the state %s", errUnexpectedResult, result, m.state)
	if promoted, ok := result.(SidecarPromoted); ok {
		m.emit(Answer{promoted.Caller, err})
	}
	m.exit(err)
}
