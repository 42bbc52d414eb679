package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/lease"
)

// stallTime is how long a node may hold the lease without leading, and without
// getting any further in the feed. It outlasts an election in a NATS cluster.
const stallTime = 10 * time.Second

var (
	errNeedsCopy = errors.New("the feed does not lead on from this node's data: it needs a COPY from a leader first")
	errListening = errors.New("this node has yet to hear from the other members")
	errHeld      = errors.New("another member says that it holds the lease")
	errHandOver  = errors.New("a sound standby is to take over")
	errStalled   = fmt.Errorf("this node has held the lease for %v and could not take the feed over", stallTime)
)

// fitness is all that decides whether a node may have the lease.
type fitness struct {
	// These say why the store is not whole, sound or writable, and why the node
	// cannot carry the feed on. Each is nil if there is no such reason.
	unfinished, flaw, failure, feed error

	// self is the node as it will be once it has taken the rest of the feed.
	self lease.Member
	// others is the live members. listening says that there may be more.
	others    []lease.Member
	listening bool

	// holding says that the node has the lease, and leading that it takes writes.
	holding, leading bool
	// stalled is how long a holder has neither led nor got further in the feed.
	stalled time.Duration
}

// objection returns why a node may not stand for the lease, or may not keep the one
// that it holds. It returns nil if the node may.
func (f fitness) objection() error {
	if err := cmp.Or(f.failure, f.unfinished); err != nil {
		return err
	}
	if f.leading {
		// A flawed leader still serves its other rows, which is better than no leader.
		hasHeir := slices.ContainsFunc(f.others, func(m lease.Member) bool { return m.Eligible && m.InSync })
		if f.flaw != nil && hasHeir {
			return fmt.Errorf("%w: %w", errHandOver, f.flaw)
		}
		return f.feed
	}
	if err := cmp.Or(f.flaw, f.feed); err != nil {
		return err
	}
	// A holder is not compared again: the others may see its new epoch before it does.
	if f.holding {
		if f.stalled > stallTime {
			return errStalled
		}
		return nil
	}
	if m, ok := memberAhead(f.self, f.others); ok {
		return fmt.Errorf("the member at %s has newer data, so it is to lead: stop it only if that data may be lost", m.Address)
	}
	switch {
	case slices.ContainsFunc(f.others, func(m lease.Member) bool { return m.Holder }):
		return errHeld // the lease's record may have been lost with NATS's store
	case f.listening:
		return errListening
	}
	return nil
}

// memberAhead returns a member that could lead, and has newer data than self. Of any
// group that agrees on its members' states, at least one has none ahead of it.
func memberAhead(self lease.Member, others []lease.Member) (lease.Member, bool) {
	fit := slices.DeleteFunc(slices.Clone(others), func(m lease.Member) bool { return !m.Eligible })
	for _, m := range fit {
		if supersedes(m, self) {
			return m, true
		}
	}
	// Only clocks can order branches that know nothing of each other. They may be
	// wrong, so they count only among members that no other supersedes.
	for _, m := range fit {
		superseded := supersedes(self, m) || slices.ContainsFunc(fit, func(other lease.Member) bool { return supersedes(other, m) })
		if !superseded && m.CommitTime > self.CommitTime && m.Position != self.Position {
			return m, true
		}
	}
	return lease.Member{}, false
}

// supersedes reports whether a has got further than b in b's epoch, or has gone on
// to a later one. What b has beyond the start of that epoch was never published.
func supersedes(a, b lease.Member) bool {
	switch {
	case a.Dataset != b.Dataset:
		return b.Dataset == 0
	case a.Position.Epoch == b.Position.Epoch:
		return a.Position.Seq > b.Position.Seq
	}
	return slices.Contains(a.Epochs, b.Position.Epoch)
}
