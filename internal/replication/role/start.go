package role

import (
	"fmt"
	"log/slog"

	"github.com/ssdbjet/ssdbjet/source"
)

// This file chooses the role in which a node starts. The flags give the role, unless the
// data folder says that the node has been promoted or fenced since.

// Folder is what a data folder says about the role of its node.
type Folder struct {
	// Unwritable says that the disk takes no writes. No other field then matters.
	Unwritable bool
	// Rewound says that `restore --rewind` made the folder, and that no node has run in it
	// since. The fields below then do not matter.
	Rewound bool

	// Role is the role that was last stored, or "" if none was.
	Role Role
	// OtherFeed says that Role was stored for another feed than the flags name now.
	OtherFeed bool
	// Forced says that the node was made the master by force, and has not published since.
	// Predecessor then describes the master that it was told to replace.
	Forced      bool
	Predecessor *source.Predecessor
	// PredecessorErr, if not nil, says why Predecessor could not be read. It stops only a
	// node that needs it.
	PredecessorErr error

	// CannotLead, if not nil, says why the store must not take writes.
	CannotLead error

	SSDB SSDB
}

// SSDB is what a node knows of the real SSDB that it follows or once followed.
type SSDB struct {
	// Err, if not nil, says why the other fields could not be read. It stops only a node
	// that needs them.
	Err error
	// Address is the SSDB that --upstream names, or else the one that `slaveof` named. It
	// is "" if there is none.
	Address string
	// IsSelf says that Address is this node's own client port.
	IsSelf bool
	// Started says that the store's rows came from an SSDB.
	Started bool
	// Promoted says that the node has left its SSDB for good. PromotedFrom is the address
	// that the SSDB had then, if that is known.
	Promoted     bool
	PromotedFrom string
}

// storedRole returns the stored role if it still applies, and otherwise "".
//
// A master's role applies only to the feed that it was stored for. A replica stays one
// whatever its flags are, because otherwise a forgotten --replica-of would make a second
// master. Only --upstream gives it another source.
func (f Folder) storedRole(flags Flags) Role {
	if f.OtherFeed && (f.Role != RoleReplica || flags.Upstream) {
		return ""
	}
	return f.Role
}

// followsFeed reports whether the node is a plain replica.
func (f Folder) followsFeed(flags Flags) bool {
	stored := f.storedRole(flags)
	return stored == RoleReplica || stored == "" && flags.ReplicaOf
}

// ExpectedRole returns the role that a node in AwaitingStore reports: the one that it will
// have when its disk has recovered.
func (f Folder) ExpectedRole(flags Flags) Role {
	switch {
	case flags.Failover, f.followsFeed(flags):
		return RoleReplica
	case f.SSDB.Address != "" && !f.SSDB.Promoted:
		return RoleSidecar
	}
	return RoleMaster
}

func (m *Machine) chooseRole(folder Folder) {
	rewound := m.rewound
	m.rewound = false

	switch {
	case folder.Unwritable:
		m.proceed(AwaitingStore, AwaitStore{})
	case folder.Rewound:
		m.claimRewind()
	case m.flags.Failover:
		// Only the lease makes this folder a master's. Storing the role of a replica ensures
		// that neither a later start without --failover nor an earlier promotion does.
		m.proceed(Joining, SaveRole{Role: RoleReplica}, JoinGroup{})
	case folder.followsFeed(m.flags):
		if !m.flags.ReplicaOf {
			m.warn("this folder is a replica's or a fenced master's, so the node follows its feed and takes no writes; " +
				"`ssdbjet promote` makes it the master")
		}
		m.emit(SaveRole{Role: RoleReplica})
		m.proceed(Replica, RunReplica{})
	default:
		m.startAsWriter(folder, rewound)
	}
}

// claimRewind turns the marker of `restore --rewind` into the stored role of a master that
// overrides its feed, and reads the folder again. The role is stored before the marker is
// deleted, so a crash between the two loses nothing.
func (m *Machine) claimRewind() {
	if m.flags.ReplicaOf || m.flags.Failover || m.flags.Upstream {
		m.exit(fmt.Errorf("%s was restored with --rewind: start it once as a plain master, "+
			"without --replica-of, --failover or --upstream, or restore it without --rewind", m.flags.Dir))
		return
	}
	m.rewound = true
	m.emit(SaveRole{Role: RoleMaster, Forced: true}, ClearRewindMarker{}, LoadFolder{})
}

// startAsWriter starts a node that writes its feed, which is a sidecar or a master.
func (m *Machine) startAsWriter(folder Folder, rewound bool) {
	if m.flags.ReplicaOf {
		m.emit(Log{Level: slog.LevelInfo, Message: "this node was promoted, and stays the master in spite of --replica-of"})
	}
	if err := m.checkSSDB(folder); err != nil {
		m.exit(err)
		return
	}
	if folder.SSDB.Promoted && m.flags.Upstream {
		m.warn("this node was promoted, and follows SSDB no more: remove --upstream, or slaveof from its config")
	}

	isSidecar := folder.ExpectedRole(m.flags) == RoleSidecar
	forced := folder.Forced && folder.storedRole(m.flags) != ""
	switch {
	case isSidecar && folder.CannotLead != nil:
		m.exit(folder.CannotLead)
	case isSidecar:
		m.proceed(Sidecar, RunSidecar{})
	case folder.CannotLead != nil:
		m.exit(fmt.Errorf("%s: %w", m.flags.Dir, folder.CannotLead))
	case forced && !rewound:
		m.checkForce(folder)
	default:
		m.proceed(Master, RunMaster{Terms{Override: forced}})
	}
}

// checkForce starts a node whose force is from before a restart. Another node may have been
// the master for days since then, so this node gives way to any master that is alive.
func (m *Machine) checkForce(folder Folder) {
	if folder.PredecessorErr != nil {
		m.exit(folder.PredecessorErr)
		return
	}
	m.terms = Terms{Override: true, Predecessor: folder.Predecessor}
	m.proceed(CheckingForce, FindMaster{})
}

// checkSSDB returns why the flags do not suit the folder's history with SSDB, or nil.
func (m *Machine) checkSSDB(folder Folder) error {
	ssdb := folder.SSDB
	namesAnother := m.flags.Upstream && ssdb.PromotedFrom != "" && ssdb.PromotedFrom != ssdb.Address
	switch {
	case ssdb.Err != nil:
		return ssdb.Err
	case namesAnother:
		// An operator who names another SSDB wants a sidecar, and must not get a master.
		return fmt.Errorf("%s was promoted when it followed %s, and --upstream cannot make it follow %s: "+
			"remove --upstream to run it as the master; %s", m.flags.Dir, ssdb.PromotedFrom, ssdb.Address, followAgainAdvice)
	case ssdb.Promoted:
		return nil
	case m.flags.Upstream && ssdb.IsSelf:
		return fmt.Errorf("--upstream, or slaveof in the config file, names this node itself (%s): "+
			"name the SSDB, or change --listen", ssdb.Address)
	case ssdb.Address == "" && ssdb.Started && folder.storedRole(m.flags) == "":
		return fmt.Errorf("%s is a sidecar's folder: serve it with --upstream, "+
			"and make it a master with `ssdbjet promote`", m.flags.Dir)
	}
	return nil
}
