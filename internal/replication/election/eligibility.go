// Package election decides which member of a failover group may take the lease, and when.
//
// The lease itself only ensures that there is one leader. This package ensures that it is a
// good one: a member whose data is complete and correct, and not older than another's.
// It does no I/O. Start reading at Facts.Check.
package election

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/lease"
)

// stallTimeout is how long a node may hold the lease without leading, and without getting
// any further in the feed. It is longer than an election in a NATS cluster takes.
const stallTimeout = 10 * time.Second

// Reasons not to take the lease, which pass by themselves.
var (
	ErrListening = errors.New("this node has yet to hear from the other members")
	ErrHeld      = errors.New("another member says that it holds the lease")
)

// Reasons to give the lease up.
var (
	ErrHandOver = errors.New("a sound standby is to take over")
	ErrStalled  = fmt.Errorf("this node has held the lease for %v and could not take the feed over", stallTimeout)
)

// Facts is all that decides whether a node may have the lease.
type Facts struct {
	// Incomplete, if not nil, says that a COPY or an import has not finished.
	Incomplete error
	// Fault, if not nil, says why the store is known to hold wrong data.
	Fault error
	// WriteError, if not nil, says why the disk takes no writes.
	WriteError error
	// FeedError, if not nil, says why the node cannot continue the feed.
	FeedError error

	// Self is the node as it will be once it has read the rest of the feed.
	Self lease.Member
	// Others is the other live members. Listening says that the node has not listened for
	// long enough to have heard them all.
	Others    []lease.Member
	Listening bool

	// Holding says that the node has the lease, and Leading that it also takes writes.
	Holding, Leading bool
	// Stalled is how long a holder has neither led nor got further in the feed.
	Stalled time.Duration
}

// Check returns why a node may not take the lease, or may not keep the one that it holds.
// It returns nil if the node may.
func (f Facts) Check() error {
	if err := cmp.Or(f.WriteError, f.Incomplete); err != nil {
		return err
	}

	if f.Leading {
		// A leader with a fault still serves its other rows, which is better than no leader.
		// It therefore steps down only when another member can take over.
		hasSuccessor := slices.ContainsFunc(f.Others, func(m lease.Member) bool { return m.Eligible && m.InSync })
		if f.Fault != nil && hasSuccessor {
			return fmt.Errorf("%w: %w", ErrHandOver, f.Fault)
		}
		return f.FeedError
	}

	if err := cmp.Or(f.Fault, f.FeedError); err != nil {
		return err
	}

	// A holder is not compared with the others again. They may read its new epoch from the
	// feed before it has stored that itself, and would then seem to be ahead of it.
	if f.Holding {
		if f.Stalled > stallTimeout {
			return ErrStalled
		}
		return nil
	}

	if m, ok := memberAhead(f.Self, f.Others); ok {
		return fmt.Errorf("the member at %s has newer data, so it is to lead: stop it only if that data may be lost",
			m.Address)
	}
	switch {
	case slices.ContainsFunc(f.Others, func(m lease.Member) bool { return m.HoldsLease }):
		// The lease looks vacant, but its record may have been lost with NATS's store.
		return ErrHeld
	case f.Listening:
		return ErrListening
	}
	return nil
}

// memberAhead returns an eligible member that has newer data than self. In any group that
// agrees on its members' states, at least one member has none ahead of it, so the members
// cannot all wait for each other.
func memberAhead(self lease.Member, others []lease.Member) (lease.Member, bool) {
	eligible := slices.DeleteFunc(slices.Clone(others), func(m lease.Member) bool { return !m.Eligible })
	for _, m := range eligible {
		if supersedes(m, self) {
			return m, true
		}
	}

	// Two histories that have forked can be ordered only by the times of their last commits.
	// Clocks may be wrong, so those times count only among members that no other supersedes.
	for _, m := range eligible {
		superseded := supersedes(self, m) ||
			slices.ContainsFunc(eligible, func(other lease.Member) bool { return supersedes(other, m) })
		if !superseded && m.CommitTime > self.CommitTime && m.Position != self.Position {
			return m, true
		}
	}
	return lease.Member{}, false
}

// supersedes reports whether a has got further than b in b's epoch, or has gone on to a later
// epoch. In the second case b may have more commits, but those after the start of the later
// epoch were never published.
func supersedes(a, b lease.Member) bool {
	switch {
	case a.Dataset != b.Dataset:
		return b.Dataset == 0
	case a.Position.Epoch == b.Position.Epoch:
		return a.Position.Seq > b.Position.Seq
	}
	return slices.Contains(a.Epochs, b.Position.Epoch)
}
