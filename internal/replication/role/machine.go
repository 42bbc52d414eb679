package role

import (
	"errors"
	"fmt"
	"log/slog"
)

var (
	errDidNotLead  = errors.New("this node did not come to lead")
	errRoleChanged = errors.New("the node's role has changed meanwhile: see its status")
)

// Machine decides the role changes of one node. It is not safe for concurrent use, but a
// copy of it is an independent snapshot.
//
// Its invariant is that roles never overlap: it asks for an Activity only after the result
// of the previous one has arrived. A request therefore takes two steps. The Machine first
// notes it and interrupts the current Activity, and acts on it when that has ended.
type Machine struct {
	flags Flags
	state State

	// tenure counts the states that the Machine has entered.
	tenure int
	// serving is true from the Serving event of the current state until its Ending event.
	serving bool
	// stopping says that a Stop event has arrived.
	stopping bool
	// pending, if not nil, is a `slaveof` that waits for the current action to end.
	pending *slaveofRequest

	// caller, if not nil, is the command that waits for the node to take writes.
	caller Caller
	// terms holds the terms of the coming master, in Promoting and CheckingForce.
	terms Terms
	// rewound says that this start has found the marker of `restore --rewind`.
	rewound bool
	// joined says that the node is connected to its failover group.
	joined bool

	// actions collects the output of the current Step.
	actions []Action
}

// New returns a Machine in the state Starting. Its first event must be Start.
func New(flags Flags) Machine { return Machine{flags: flags, state: Starting} }

// State returns the current state.
func (m *Machine) State() State { return m.state }

// Tenure identifies the current stay in the current state. It differs after the Machine
// has left that state, even if it has come back since.
func (m *Machine) Tenure() int { return m.tenure }

// Stopping reports whether the node is being closed.
func (m *Machine) Stopping() bool { return m.stopping }

// Step takes one event, and returns the actions to perform. A result that the current state
// has not asked for stops the node with an error.
func (m *Machine) Step(event Event) []Action {
	if m.state.accepts(event) {
		m.handle(event)
	} else {
		m.rejectResult(event)
	}

	actions := m.actions
	m.actions = nil
	return actions
}

func (m *Machine) handle(event Event) {
	switch e := event.(type) {
	// Starting: see start.go.
	case Start, StoreRecovered:
		m.proceed(Starting, LoadFolder{})
	case Loaded:
		m.chooseRole(e.Folder)
	case NoMasterFound:
		m.proceed(Master, RunMaster{m.terms})
	case MasterFound:
		m.fenced("the master at " + e.Address + " took the feed while this node was away")

	// Promotion: see promote.go.
	case PromotionApproved:
		m.beginPromotion(e)
	case ReplicaEnded:
		m.replicaEnded(e.Store)
	case StorePrepared:
		m.proceed(Master, RunMaster{m.terms})
	case SidecarPromoted:
		m.caller = e.Caller
		m.proceed(Master, RunMaster{})

	// The slaveof command: see slaveof.go.
	case Slaveof:
		m.requestSlaveof(slaveofRequest{caller: e.Caller})
	case SlaveofNoOne:
		m.requestSlaveof(slaveofRequest{caller: e.Caller, noOne: true})
	case CopyDiscarded:
		m.copyDiscarded(e.Err)

	// Automatic failover: see failover.go.
	case Joined:
		m.joined = true
		m.proceed(Standby, RunStandby{})
	case LeaseWon:
		m.leaseWon()
	case LeadershipEnded:
		m.leadershipEnded(e)

	// Events of several roles.
	case Serving:
		m.serving = true
	case Ending:
		m.serving = false
	case Leading:
		m.answer(nil)
	case Fenced:
		m.fenced(e.Reason)
	case Ended:
		m.ended()
	case Failed:
		m.failed(e)
	case Stop:
		m.stopping = true
		m.emit(Interrupt{})
	default:
		panic(fmt.Sprintf("role: unknown event %T", event))
	}
}

// fenced makes a node whose feed has another writer a replica of that feed. The role is
// stored, so that a restart does not make the node a second master.
func (m *Machine) fenced(reason string) {
	if m.state == Sidecar {
		m.emit(LeaveSSDB{})
	}
	m.answer(errors.New("this node stays a replica: " + reason))
	m.warn("fenced: this node takes no more writes, and becomes a replica of its feed", "reason", reason)
	m.emit(CloseClients{}, SaveRole{Role: RoleReplica})
	m.proceed(Replica, RunReplica{})
}

// ended handles an Activity that has stopped without naming a next role.
func (m *Machine) ended() {
	if m.state == Leader {
		m.leadershipEnded(LeadershipEnded{})
	} else if !m.takeRequest() {
		m.exit(nil)
	}
}

// failed ends the node, unless the cause may be its disk. Every role begins with a write,
// so a full disk makes every role fail. The node then keeps serving reads, and chooses its
// role again when the disk has recovered.
func (m *Machine) failed(e Failed) {
	if m.state == Master {
		m.answer(errors.Join(e.Err, errDidNotLead))
	} else {
		m.answer(e.Err)
	}
	m.refusePending(e.Err)
	m.leaveGroup()
	m.rewound = false

	// If the wait for the disk has itself failed, another wait would fail again at once.
	if !e.Unwritable || m.stopping || m.state == AwaitingStore {
		m.exit(e.Err)
		return
	}
	m.warn("this node only serves reads until its store takes writes again", "error", e.Err)
	m.enter(AwaitingStore, AwaitStore{})
}

// proceed enters a state, unless a request is waiting, which then goes first.
func (m *Machine) proceed(state State, actions ...Action) {
	if !m.takeRequest() {
		m.enter(state, actions...)
	}
}

// takeRequest acts on a Stop or a `slaveof` that arrived during the last action, and
// reports whether there was one.
func (m *Machine) takeRequest() bool {
	switch {
	case m.stopping:
		m.exit(nil)
	case m.pending != nil:
		m.beginSlaveof()
	default:
		return false
	}
	return true
}

func (m *Machine) enter(state State, actions ...Action) {
	m.state = state
	m.tenure++
	m.serving = false
	m.emit(actions...)
}

func (m *Machine) exit(err error) {
	m.answer(errDidNotLead)
	m.refusePending(errRoleChanged)
	if m.joined {
		m.emit(ResignBroker{})
	}
	m.leaveGroup()
	m.enter(Stopped, Exit{err})
}

// answer replies to the command that waits for the node to take writes, if there is one.
func (m *Machine) answer(err error) {
	if m.caller != nil {
		m.emit(Answer{m.caller, err})
		m.caller = nil
	}
}

func (m *Machine) warn(message string, attrs ...any) {
	m.emit(Log{Level: slog.LevelWarn, Message: message, Attrs: attrs})
}

func (m *Machine) emit(actions ...Action) { m.actions = append(m.actions, actions...) }
