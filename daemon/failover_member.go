package daemon

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/lease"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/replication/election"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

const (
	// leasePollInterval is how often a standby reads the lease. The delay after a handover, in
	// package role, must stay several times as long.
	leasePollInterval = 100 * time.Millisecond
	// announcedEpochs is how many of its latest epochs a member tells the others.
	announcedEpochs = 32
)

var errNeedsCopy = errors.New("the feed does not lead on from this node's data: it needs a COPY from a leader first")

// groupMember is a node's membership in a failover group. It reads and takes the lease, tells
// the other members about the node, and gathers the facts on which package election decides.
type groupMember struct {
	store    *engine.Engine
	roles    *roleState
	findings *findings
	address  clientAddress

	conn          *transport.Conn
	lease         *lease.Lease
	leaseDuration time.Duration
	group         *lease.Members
	log           *slog.Logger

	// ineligible says that the last look at the feed found a lasting reason not to lead. The
	// others then do not wait for this node. A temporary reason must not set it, because that
	// would let a member with less data go first.
	ineligible atomic.Bool
}

// awaitLease returns true once the node has taken the lease, or false if ctx ends.
func (m *groupMember) awaitLease(ctx context.Context) bool {
	candidacy := election.Candidacy{HeadStart: m.leaseDuration / 4}
	var reconnector transport.Reconnector
	lastLogged := ""
	for {
		record, vacant, err := m.lease.Poll(ctx)
		reconnector.Observe(m.conn, err)
		if vacant {
			err = m.checkEligible(ctx, record)
		}
		m.ineligible.Store(errors.Is(err, errNeedsCopy) || errors.Is(err, codec.ErrVersion))

		dataset := m.store.State().Dataset
		if vacant && err == nil && candidacy.Due(record, m.lease.Owns(record), dataset == 0, time.Now()) {
			err = m.lease.Acquire(ctx, dataset)
			if err == nil {
				return true
			}
		}

		if errors.Is(err, election.ErrListening) || errors.Is(err, election.ErrHeld) {
			err = nil // These pass by themselves, so they are not failures.
		}
		candidacy.Observe(vacant, err, time.Now())

		worthLogging := err != nil && !errors.Is(err, lease.ErrTaken) && ctx.Err() == nil
		if worthLogging && err.Error() != lastLogged {
			lastLogged = err.Error()
			m.log.Warn("not eligible for the lease", "reason", err)
		}
		if !transport.Sleep(ctx, leasePollInterval) {
			return false
		}
	}
}

// checkEligible returns why the node must not take a vacant lease, or nil. This is only a
// forecast: the source checks the feed again when it takes it over.
func (m *groupMember) checkEligible(ctx context.Context, record lease.Record) error {
	facts := m.localFacts()
	if facts.Check() == nil {
		facts.Self, facts.FeedError = m.afterReadingFeed(ctx, record)
	}
	facts.Others, facts.Listening = m.group.Others()
	return facts.Check()
}

// localFacts returns the facts that the node knows without asking NATS or the other members.
func (m *groupMember) localFacts() election.Facts {
	state := m.store.State()
	facts := election.Facts{
		Incomplete: state.CanLead(),
		Fault:      m.findings.wrongData(),
		WriteError: m.store.WriteError(),
		Self:       describeData(state),
	}

	// A node cannot continue a feed that needs a later release. A sink's status holds only the
	// text of its error, so that is what is matched.
	for _, u := range m.roles.view.Load().upstreams {
		status := u.Status()
		if status.State == sink.OutOfSync && strings.Contains(status.Reason, codec.ErrVersion.Error()) {
			facts.FeedError = errors.New(status.Reason)
		}
	}
	return facts
}

// afterReadingFeed describes the node as it would be once it had read the rest of the feed. It
// fails if the node was wiped or has diverged from the feed, or if NATS does not answer.
func (m *groupMember) afterReadingFeed(ctx context.Context, record lease.Record) (lease.Member, error) {
	state := m.store.State()
	self := describeData(state)
	if state.Dataset == 0 && record.Dataset != 0 {
		return self, errNeedsCopy
	}

	ctx, cancel := context.WithTimeout(ctx, m.leaseDuration/2)
	defer cancel()
	stream, err := m.conn.OpenStream(ctx)
	if errors.Is(err, transport.ErrNoStream) {
		return self, nil
	} else if err != nil {
		return self, err
	}
	tail, hasTail, err := stream.Tail(ctx)
	if err != nil {
		return self, err
	}

	// If the very first leader stopped after its first message but before its first write to
	// its own store, the feed names a dataset that no node holds. That node may start afresh.
	ownFirstMessage := hasTail && tail.Writer == state.Node && tail.Position.Seq == 0
	if state.Dataset == 0 && ownFirstMessage {
		return self, nil
	}

	continues, err := canContinue(ctx, stream, state)
	if err != nil {
		return self, err
	} else if !continues {
		return self, errNeedsCopy
	}
	if hasTail && !state.History.Contains(tail.Position, state.Position) {
		self.Position = tail.Position
		self.Epochs = append(self.Epochs, tail.Position.Epoch)
		self.CommitTime = math.MaxInt64 // The history that is in the feed wins over any fork.
	}
	return self, nil
}

// checkLease returns an error unless the lease is certain to be this node's still.
func (m *groupMember) checkLease() error {
	if !m.lease.Held() {
		return errNoLease
	}
	return nil
}

// newRenewalCheck returns the function that decides, before each renewal, whether the node
// keeps the lease. The function also returns the dataset, which is written into the lease.
func (m *groupMember) newRenewalCheck() func() (binlog.DatasetID, error) {
	lastPosition := m.store.State().Position
	lastProgress := time.Now()
	return func() (binlog.DatasetID, error) {
		state := m.store.State()
		if state.Leading || state.Position != lastPosition {
			lastPosition = state.Position
			lastProgress = time.Now()
		}

		facts := m.localFacts()
		facts.Holding = true
		facts.Leading = state.Leading
		facts.Stalled = time.Since(lastProgress)
		facts.Others, facts.Listening = m.group.Others()
		if src := m.roles.view.Load().source; src != nil && src.Status().State == source.Refused {
			facts.FeedError = errors.New(src.Status().Reason)
		}
		return state.Dataset, facts.Check()
	}
}

// announce tells the other members of the node's state now, without waiting for its next turn.
func (m *groupMember) announce(ineligible bool) {
	m.ineligible.Store(ineligible)
	m.group.Announce()
}

// describe returns what the node tells the other members.
func (m *groupMember) describe() lease.Member {
	facts := m.localFacts()
	self := facts.Self
	self.Address = m.address.advertised()
	self.Eligible = facts.Check() == nil && !m.ineligible.Load() && !m.roles.stopping()
	self.HoldsLease = m.lease.Held()
	for _, u := range m.roles.view.Load().upstreams {
		self.InSync = u.Status().State == sink.Sync
	}
	return self
}

// describeData returns the fields of a lease.Member by which members compare their data.
func describeData(state engine.State) lease.Member {
	self := lease.Member{Dataset: state.Dataset, Position: state.Position, CommitTime: state.CommitTime}
	first := max(0, len(state.History)-announcedEpochs)
	for _, start := range state.History[first:] {
		self.Epochs = append(self.Epochs, start.Epoch)
	}
	return self
}
