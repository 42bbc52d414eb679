package role

// Event is an input of the Machine. There are three kinds: results of actions, reports of
// progress, and requests.
type Event interface{ isEvent() }

// Results of actions. The driver reports one when it has performed the last action of a
// list, or when an action has failed. The Machine replies with the next list.
type (
	// Start is the first event.
	Start struct{}

	// Loaded is the result of LoadFolder.
	Loaded struct{ Folder }

	// StoreRecovered says that the disk takes writes again.
	StoreRecovered struct{}

	// Ended says that an Activity was interrupted, and has stopped without an error. The
	// driver also reports it for an Activity that was interrupted before it began.
	Ended struct{}

	// ReplicaEnded says that the node has stopped following its feed, and describes the
	// store at that moment.
	ReplicaEnded struct{ Store }

	// StorePrepared is the result of PrepareStore.
	StorePrepared struct{}

	// SidecarPromoted says that `promote` has made the node leave its SSDB for good.
	SidecarPromoted struct{ Caller Caller }

	// CopyDiscarded is the result of DiscardFirstCopy. If Err is not nil, the node is still
	// a sidecar.
	CopyDiscarded struct{ Err error }

	// MasterFound is a result of FindMaster. Address is the client port of the live master.
	MasterFound struct{ Address string }

	// NoMasterFound is the other result of FindMaster.
	NoMasterFound struct{}

	// Fenced says that the feed has another writer. The store has stopped taking writes.
	Fenced struct{ Reason string }

	// Joined is the result of JoinGroup.
	Joined struct{}

	// LeaseWon says that a standby has taken the lease, and has stopped following the feed.
	LeaseWon struct{}

	// LeadershipEnded says that the holder of the lease has stopped taking writes.
	LeadershipEnded struct {
		// Err is the reason. It is nil if the leader was interrupted.
		Err error
		// Expired says that the lease ran out because NATS could not be reached.
		Expired bool
		// Stalled says that the node held the lease but could not take the feed over.
		Stalled bool
	}

	// Failed says that an action has failed. The actions after it were not performed.
	Failed struct {
		Err error
		// Unwritable says that the disk takes no writes at present.
		Unwritable bool
	}
)

// Reports of progress, which an Activity sends while it runs. They never change the State.
type (
	// Serving says that the node now shows the role of the current State to its clients.
	Serving struct{}

	// Ending says that the role has begun to shut down.
	Ending struct{}

	// Leading says that the store has begun to take writes.
	Leading struct{}
)

// Requests, which can arrive at any time. The Machine replies only with Interrupt and
// Answer, and begins the next role when the result of the current action arrives. Only
// PromotionApproved changes the State before that: it enters Promoting at once, so that a
// second promotion is refused.
type (
	// PromotionApproved asks a replica to become the master. It follows a successful
	// CheckPromote and Survey.Plan.
	PromotionApproved struct {
		// Tenure is the value of Machine.Tenure at the time of CheckPromote.
		Tenure int
		Terms  Terms
		Caller Caller
	}

	// Slaveof asks the node to follow the SSDB whose address has just been stored. It
	// follows a successful CheckSlaveof.
	Slaveof struct{ Caller Caller }

	// SlaveofNoOne asks a sidecar to become an empty master again. It follows a successful
	// CheckSlaveofNoOne.
	SlaveofNoOne struct{ Caller Caller }

	// Stop says that the node is being closed.
	Stop struct{}
)

// Store describes the data of a replica.
type Store struct {
	// Readable says that the store has held a complete copy at some time.
	Readable bool
	// Complete says that no COPY is under way. A store that is Readable but not Complete
	// holds a mix of older and newer rows.
	Complete bool
	// Loading says that an import has begun and not finished.
	Loading bool
	// Mirrored says that the dataset is one that mirrors write.
	Mirrored bool
	// Fault, if not nil, says why the store is known to hold wrong data.
	Fault error
	// Damaged says that the Fault is a damaged file, and not a finding of verify.
	Damaged bool
}

func (Start) isEvent()             {}
func (Loaded) isEvent()            {}
func (StoreRecovered) isEvent()    {}
func (Ended) isEvent()             {}
func (ReplicaEnded) isEvent()      {}
func (StorePrepared) isEvent()     {}
func (SidecarPromoted) isEvent()   {}
func (CopyDiscarded) isEvent()     {}
func (MasterFound) isEvent()       {}
func (NoMasterFound) isEvent()     {}
func (Fenced) isEvent()            {}
func (Joined) isEvent()            {}
func (LeaseWon) isEvent()          {}
func (LeadershipEnded) isEvent()   {}
func (Failed) isEvent()            {}
func (Serving) isEvent()           {}
func (Ending) isEvent()            {}
func (Leading) isEvent()           {}
func (PromotionApproved) isEvent() {}
func (Slaveof) isEvent()           {}
func (SlaveofNoOne) isEvent()      {}
func (Stop) isEvent()              {}
