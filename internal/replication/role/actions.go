package role

import (
	"log/slog"
	"time"
)

// Action is an output of the Machine. The driver performs the actions of a list in order,
// each to its end. If one fails, the driver drops the rest and reports Failed.
//
// The list that follows a result always ends with Exit, or with an action that has a
// result of its own.
type Action interface{ isAction() }

// Activity is an Action that can take any length of time, and that Interrupt ends.
type Activity interface {
	Action
	isActivity()
}

// Activities. Any of them can also have the result Ended or Failed.
type (
	// AwaitStore serves reads until the disk takes writes. Its result is StoreRecovered.
	AwaitStore struct{}

	// RunReplica follows the feed. Its result is ReplicaEnded.
	RunReplica struct{}

	// FindMaster asks whether the feed has a live writer. Its result is MasterFound or
	// NoMasterFound.
	FindMaster struct{}

	// RunMaster takes writes, publishes them, and merges those of any mirrors. Its result
	// is Fenced.
	RunMaster struct{ Terms }

	// RunSidecar follows an SSDB. Its result is SidecarPromoted or Fenced.
	RunSidecar struct{}

	// JoinGroup connects to the lease, and begins to announce the node to the other
	// members. Its result is Joined.
	JoinGroup struct{}

	// RunStandby follows the feed and, after Delay, competes for the lease. Its result is
	// LeaseWon.
	RunStandby struct{ Delay time.Duration }

	// RunLeader takes the feed over, and takes writes for as long as it can renew the
	// lease. Its result is LeadershipEnded.
	RunLeader struct{}
)

// Actions that have a result, and that cannot be interrupted.
type (
	// LoadFolder reads what the folder says about the node's role. Its result is Loaded.
	LoadFolder struct{}

	// PrepareStore makes a replica's store ready to lead. Its result is StorePrepared.
	PrepareStore struct {
		// AcceptPartialCopy declares a store complete although its COPY did not finish.
		AcceptPartialCopy bool
		// NewEdition makes all sinks copy again, because their rows may differ from ours.
		NewEdition bool
		// InheritLinks records that the node replaces a mirror, in case that mirror never
		// described its links.
		InheritLinks bool
	}

	// DiscardFirstCopy deletes all that `slaveof` has stored. Its result is CopyDiscarded.
	DiscardFirstCopy struct{}
)

// Actions that have no result.
type (
	// SaveRole stores the node's role, so that it outlives a restart. Forced says that the
	// store must override the feed, and has not done so yet.
	SaveRole struct {
		Role   Role
		Forced bool
	}

	// ClearRewindMarker deletes the marker that `restore --rewind` has left.
	ClearRewindMarker struct{}

	// LeaveSSDB records that a sidecar must never follow its SSDB again.
	LeaveSSDB struct{}

	// ShowSidecar makes the node report the role of a sidecar, and refuse reads and writes.
	ShowSidecar struct{}

	// ShowLeaseLost makes the node report the role of a replica, and refuse writes.
	ShowLeaseLost struct{}

	// CloseClients closes all client connections, so that clients look for the new master.
	CloseClients struct{}

	// ReleaseLease lets another member take the lease at once.
	ReleaseLease struct{}

	// Announce tells the other members of the node's state now. Ineligible tells them not
	// to wait for this node, even if it has the newest data.
	Announce struct{ Ineligible bool }

	// ResignBroker moves the feed and the lease off the node's embedded broker, if it has
	// one, so that the group need not wait for an election when that broker stops.
	ResignBroker struct{}

	// LeaveGroup undoes JoinGroup.
	LeaveGroup struct{}

	// Log writes a line to the node's log. Attrs holds pairs of a key and a value.
	Log struct {
		Level   slog.Level
		Message string
		Attrs   []any
	}

	// Answer tells a waiting command how its role change has ended.
	Answer struct {
		Caller Caller
		Err    error
	}

	// Interrupt ends the current Activity, or the next one if the driver has yet to reach
	// it. The driver performs it at once.
	Interrupt struct{}

	// Exit ends the driver. If Err is not nil, the node has failed.
	Exit struct{ Err error }
)

func (AwaitStore) isActivity() {}
func (RunReplica) isActivity() {}
func (FindMaster) isActivity() {}
func (RunMaster) isActivity()  {}
func (RunSidecar) isActivity() {}
func (JoinGroup) isActivity()  {}
func (RunStandby) isActivity() {}
func (RunLeader) isActivity()  {}

func (AwaitStore) isAction()        {}
func (RunReplica) isAction()        {}
func (FindMaster) isAction()        {}
func (RunMaster) isAction()         {}
func (RunSidecar) isAction()        {}
func (JoinGroup) isAction()         {}
func (RunStandby) isAction()        {}
func (RunLeader) isAction()         {}
func (LoadFolder) isAction()        {}
func (PrepareStore) isAction()      {}
func (DiscardFirstCopy) isAction()  {}
func (SaveRole) isAction()          {}
func (ClearRewindMarker) isAction() {}
func (LeaveSSDB) isAction()         {}
func (ShowSidecar) isAction()       {}
func (ShowLeaseLost) isAction()     {}
func (CloseClients) isAction()      {}
func (ReleaseLease) isAction()      {}
func (Announce) isAction()          {}
func (ResignBroker) isAction()      {}
func (LeaveGroup) isAction()        {}
func (Log) isAction()               {}
func (Answer) isAction()            {}
func (Interrupt) isAction()         {}
func (Exit) isAction()              {}
