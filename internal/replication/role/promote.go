package role

import (
	"errors"
	"fmt"
)

// This file decides on the `promote` command. A replica's promotion has three steps:
// CheckPromote looks at the node itself, Survey.Plan looks at the feed, and the event
// PromotionApproved changes the role.

// ErrChanging refuses a request that arrives while the node is between two roles.
var ErrChanging = errors.New("this node is starting, or changing its role: try again in a moment")

// PartialCopyLoss tells an operator what is lost if a replica leads in the middle of a COPY.
const PartialCopyLoss = "the rows past its cursor stay as they were before its last gap, so writes to them since are lost"

// PromoteRequest is a `promote` command, with the facts that are needed to decide on it.
type PromoteRequest struct {
	Force bool
	Store
	// NotWritable says why a node in AwaitingStore has no role yet.
	NotWritable error
	// MissingLinks, if not nil, says that a master has replaced a mirror, but does not merge
	// the writes of that mirror's peers.
	MissingLinks error
}

// Method says how a node is to be promoted.
type Method string

// The methods of promotion.
const (
	// TakeOverFeed is for a replica. The caller surveys the feed, and then sends
	// PromotionApproved.
	TakeOverFeed Method = "TakeOverFeed"
	// DrainSSDB is for a sidecar. The caller drains SSDB's log, which makes RunSidecar end
	// with SidecarPromoted.
	DrainSSDB Method = "DrainSSDB"
	// ForgetLinks is for a master with MissingLinks, which is to go on without them.
	ForgetLinks Method = "ForgetLinks"
)

// CheckPromote returns how to promote the node, or why that is refused.
func (m *Machine) CheckPromote(r PromoteRequest) (Method, error) {
	switch {
	case m.flags.Failover && m.state != AwaitingStore:
		return "", errors.New("with --failover the lease picks the leader: stop the leader to make it hand over")
	case !m.serving:
		return "", ErrChanging
	case m.state == Master && r.MissingLinks == nil:
		return "", errors.New("this node is the master already")
	case r.Fault != nil && !r.Force:
		return "", fmt.Errorf("%w, or promote another; with --force this node leads all the same, and %s",
			r.Fault, r.FaultCost())
	}

	switch m.state {
	case Replica:
		return checkReplica(r)
	case Sidecar:
		return DrainSSDB, nil
	case Master:
		if !r.Force {
			return "", r.MissingLinks
		}
		return ForgetLinks, nil
	case AwaitingStore:
		return "", r.NotWritable
	}
	return "", ErrChanging
}

func checkReplica(r PromoteRequest) (Method, error) {
	switch {
	case !r.Readable || r.Loading:
		return "", errors.New("this replica's COPY is not finished, so it lacks data: promote another, or wait for SYNC")
	case !r.Complete && !r.Force:
		return "", errors.New("this replica's COPY is not finished: promote another, or wait for SYNC; " +
			"with --force it leads all the same, and " + PartialCopyLoss)
	}
	return TakeOverFeed, nil
}

// FaultCost tells an operator what follows if a store with a Fault is forced to lead.
func (s Store) FaultCost() string {
	if s.Damaged {
		return "its damaged rows stay unreadable and it stays unhealthy, so do that only if no other copy is left"
	}
	return "its data is the truth as it is: run `verify --local --repair` on it; all that follow it copy again"
}

func (m *Machine) beginPromotion(e PromotionApproved) {
	// The survey of the feed takes seconds. Its terms are void if the replica that it was
	// made for has ended in that time.
	if m.state != Replica || m.tenure != e.Tenure || m.stopping {
		m.emit(Answer{e.Caller, errRoleChanged})
		return
	}
	m.caller = e.Caller
	m.terms = e.Terms
	m.enter(Promoting, Interrupt{})
}

// replicaEnded looks at the store once more, now that the feed can no longer change it.
func (m *Machine) replicaEnded(store Store) {
	if m.state != Promoting || m.stopping {
		m.ended()
		return
	}

	mayLeadIncomplete := m.terms.Override && store.Readable
	if !store.Complete && !mayLeadIncomplete {
		m.answer(errors.New("this replica has just begun a new COPY: try again"))
		m.proceed(Replica, RunReplica{})
		return
	}
	m.emit(PrepareStore{
		AcceptPartialCopy: !store.Complete,
		NewEdition:        store.Fault != nil,
		InheritLinks:      store.Mirrored,
	})
}
