package role

// This file has the model of each action for TestRandomRuns. An action gives the results that
// it can give in package daemon, so keep the two alike.

// perform returns the result of an action, or nil for an action that has none.
func (d *modelDriver) perform(action Action) Event {
	if _, ok := action.(Activity); ok {
		d.checkNoRequestLost()
		if d.interrupted {
			return Ended{}
		}
	}
	d.maybeRequest()
	if canFail(action) && d.oneIn(20) {
		return d.failure()
	}

	switch a := action.(type) {
	case Activity:
		return d.runActivity(a)
	case LoadFolder:
		return Loaded{d.randomFolder()}
	case PrepareStore:
		return StorePrepared{}
	case DiscardFirstCopy:
		return d.oneOf(CopyDiscarded{}, CopyDiscarded{Err: errInjected})
	case ReleaseLease:
		d.require(d.inGroup && d.holdsLease, "a lease was released that the node does not hold")
		d.holdsLease = false
	case Announce, ResignBroker:
		d.require(d.inGroup, "the group was used by a node that is not in it")
	case LeaveGroup:
		d.require(d.inGroup, "the group was left by a node that is not in it")
		d.inGroup = false
	case Answer:
		a.Caller.Answer(a.Err)
	}
	return nil
}

func canFail(action Action) bool {
	switch action.(type) {
	case LoadFolder, PrepareStore, SaveRole, ClearRewindMarker, LeaveSSDB,
		AwaitStore, RunReplica, RunMaster, RunSidecar, JoinGroup, RunStandby:
		return true
	}
	return false
}

// runActivity can return an Activity's own result even after an Interrupt, because the two race.
func (d *modelDriver) runActivity(activity Activity) Event {
	switch activity.(type) {
	case AwaitStore:
		d.serve()
		return d.endedOr(StoreRecovered{})

	case RunReplica:
		d.serve()
		for !d.interrupted {
			d.checkNoRequestLost()
			if d.oneIn(20) {
				return d.failure()
			}
			d.maybeRequest()
		}
		d.maybeRequest()
		return ReplicaEnded{Store{Readable: !d.oneIn(4), Complete: !d.oneIn(4)}}

	case FindMaster:
		return d.oneOf(MasterFound{}, NoMasterFound{})

	case RunMaster:
		d.require(!d.machine.flags.Failover, "a member leads without the lease")
		d.lead()
		return d.endedOr(Fenced{}, d.failure())

	case RunSidecar:
		d.lead()
		if d.oneIn(3) {
			return SidecarPromoted{d.newCaller()}
		}
		return d.endedOr(Fenced{}, d.failure())

	case JoinGroup:
		d.require(!d.inGroup, "the group was joined twice")
		d.inGroup = true
		return Joined{}

	case RunStandby:
		d.require(d.inGroup && !d.holdsLease, "a standby is outside its group, or holds the lease")
		d.serve()
		result := d.endedOr(LeaseWon{})
		_, d.holdsLease = result.(LeaseWon)
		return result

	case RunLeader:
		d.require(d.holdsLease, "a member leads without the lease")
		d.lead()
		if d.interrupted && d.oneIn(2) {
			return LeadershipEnded{}
		}
		expired := d.oneIn(3)
		d.holdsLease = !expired
		return LeadershipEnded{Err: errInjected, Expired: expired, Stalled: d.oneIn(3)}
	}
	d.require(false, "the model lacks this activity")
	return nil
}

func (d *modelDriver) serve() {
	d.serving = true
	d.send(Serving{})
	d.maybeRequest()
	d.checkNoRequestLost()
}

// lead reports the progress of a role that writes the feed. It may end before it takes a write.
func (d *modelDriver) lead() {
	d.serve()
	if d.oneIn(2) {
		d.send(Leading{})
		d.maybeRequest()
	}
	d.serving = false
	d.send(Ending{})
	d.maybeRequest()
}

func (d *modelDriver) randomFolder() Folder {
	roles := []Role{"", RoleMaster, RoleReplica}
	folder := Folder{
		Unwritable: d.oneIn(8),
		Rewound:    d.oneIn(8),
		Role:       roles[d.random.IntN(len(roles))],
		OtherFeed:  d.oneIn(8),
		Forced:     d.oneIn(2),
	}
	if d.machine.flags.Upstream || d.oneIn(8) {
		folder.SSDB = SSDB{Address: "ssdb:8888", Promoted: d.oneIn(4)}
	}
	if d.oneIn(20) {
		folder.CannotLead = errInjected
	}
	return folder
}

func (d *modelDriver) failure() Event { return Failed{Err: errInjected, Unwritable: !d.oneIn(4)} }

// endedOr returns one of the results, or perhaps Ended if the Activity was interrupted.
func (d *modelDriver) endedOr(results ...Event) Event {
	if d.interrupted && d.oneIn(2) {
		return Ended{}
	}
	return d.oneOf(results...)
}

func (d *modelDriver) oneOf(results ...Event) Event { return results[d.random.IntN(len(results))] }
