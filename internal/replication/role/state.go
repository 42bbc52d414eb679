package role

import "github.com/ssdbjet/ssdbjet/source"

// State is a state of the Machine. The package comment describes each one.
type State string

// The states.
const (
	Starting       State = "Starting"
	AwaitingStore  State = "AwaitingStore"
	Replica        State = "Replica"
	Promoting      State = "Promoting"
	CheckingForce  State = "CheckingForce"
	Master         State = "Master"
	Sidecar        State = "Sidecar"
	DiscardingCopy State = "DiscardingCopy"
	Joining        State = "Joining"
	Standby        State = "Standby"
	Leader         State = "Leader"
	Stopped        State = "Stopped"
)

// Role is what a node reports in its status and stores in its folder. It is coarser than
// State: a Leader reports RoleMaster, for example, and a Standby reports RoleReplica.
type Role string

// The roles. Their values are stored, and are those of daemon.Role.
const (
	RoleMaster  Role = "master"
	RoleReplica Role = "replica"
	RoleSidecar Role = "sidecar"
)

// Flags says which of the flags that give a node its role are set. At most one is.
type Flags struct {
	ReplicaOf bool
	Mirror    bool
	Upstream  bool
	Failover  bool

	// Dir is the data folder. It is used only in messages.
	Dir string
}

// Terms says how a master comes to write its feed. The zero value is for an ordinary
// start, in which the master continues its own feed or creates it.
type Terms struct {
	// Takeover lets the node succeed another writer, after it has replayed what that
	// writer published.
	Takeover bool
	// Override makes the node publish its store whatever the feed holds.
	Override bool
	// Predecessor, if not nil, describes the writer that the node is to replace. Takeover
	// and Override then give way to any other node that has taken the feed first.
	Predecessor *source.Predecessor
	// Promoted says that the folder is still stored as a replica's. The node stores its
	// new role just before it takes its first write.
	Promoted bool
}

// SaveBeforeLeading returns the role that a master must store just before it takes its first
// write, and whether it must store one.
//
// A node that has seen the feed leads only after the feed has accepted its new epoch. Only a
// node that could not see the feed must remember, across a restart, to override it.
func (t Terms) SaveBeforeLeading() (save SaveRole, needed bool) {
	if !t.Promoted {
		return SaveRole{}, false
	}
	sawFeed := t.Predecessor != nil && t.Predecessor.Seen
	return SaveRole{Role: RoleMaster, Forced: t.Override && !sawFeed}, true
}

// SaveOncePublishing returns the role that a master must store once the feed has accepted it,
// and whether it must store one. This clears a stored force, so that a later restart does not
// override the feed again.
func (t Terms) SaveOncePublishing() (save SaveRole, needed bool) {
	if !t.Override {
		return SaveRole{}, false
	}
	return SaveRole{Role: RoleMaster}, true
}

// Caller is a command that waits to hear how the role change that it asked for has ended.
// The Machine never calls it. It only hands it back in an Answer action.
type Caller interface {
	// Answer must not block.
	Answer(error)
}
