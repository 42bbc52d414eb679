package daemon

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/base/codec"
	"github.com/ssdbjet/ssdbjet/internal/feed/lease"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// announcedEpochs is how many of its latest epochs a member tells the others.
const announcedEpochs = 32

// contender is a node's part in a failover group. It gathers the facts that
// fitness decides on.
type contender struct {
	*Node
	conn    *transport.Conn
	lease   *lease.Lease
	members *lease.Members
	// shutOut says that the last look at the feed found a lasting reason not to lead.
	// A passing one must not let a member with less data go first.
	shutOut atomic.Bool
}

// memberOf returns what the other members need to know of a store.
func memberOf(s engine.State) lease.Member {
	m := lease.Member{Dataset: s.Dataset, Position: s.Position, CommitTime: s.CommitTime}
	for _, start := range s.History[max(0, len(s.History)-announcedEpochs):] {
		m.Epochs = append(m.Epochs, start.Epoch)
	}
	return m
}

// ownFitness returns the facts that the node knows without asking anyone.
func (c *contender) ownFitness() fitness {
	s := c.store.State()
	f := fitness{unfinished: s.CanLead(), flaw: c.flaw(), failure: c.store.WriteError(), self: memberOf(s)}
	for _, l := range c.duty.Load().links {
		// A sink's status has only the text of its error.
		if status := l.Status(); status.State == sink.OutOfSync && strings.Contains(status.Reason, codec.ErrVersion.Error()) {
			f.feed = errors.New(status.Reason)
		}
	}
	return f
}

// describe returns what the node tells the other members.
func (c *contender) describe(stopping bool) lease.Member {
	f := c.ownFitness()
	m := f.self
	m.Address = c.advertised()
	m.Eligible = f.objection() == nil && !c.shutOut.Load() && !stopping
	m.Holder = c.lease.Held()
	for _, l := range c.duty.Load().links {
		m.InSync = l.Status().State == sink.Sync
	}
	return m
}

// mayStand returns why the node must not take a vacant lease, or nil. The source
// decides again when it takes the feed.
func (c *contender) mayStand(ctx context.Context, r lease.Record) error {
	f := c.ownFitness()
	if f.objection() == nil {
		f.self, f.feed = c.reach(ctx, r)
	}
	f.others, f.listening = c.members.Others()
	return f.objection()
}

// reach returns the node as it would be with the rest of the feed, or why it cannot
// take that: it is wiped or diverged, or cannot tell.
func (c *contender) reach(ctx context.Context, r lease.Record) (lease.Member, error) {
	s := c.store.State()
	self := memberOf(s)
	if s.Dataset == 0 && r.Dataset != 0 {
		return self, errNeedsCopy
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.Lease/2)
	defer cancel()
	stream, err := c.conn.OpenStream(ctx)
	if errors.Is(err, transport.ErrNoStream) {
		return self, nil
	} else if err != nil {
		return self, err
	}
	tail, hasTail, err := stream.Tail(ctx)
	if err != nil {
		return self, err
	}
	// A first leader that stopped between its first message and its own first
	// write has left a dataset that no node holds.
	if hasTail && s.Dataset == 0 && tail.Writer == s.Node && tail.Position.Seq == 0 {
		return self, nil
	}
	fit, err := succeeds(ctx, stream, s)
	if err != nil {
		return self, err
	} else if !fit {
		return self, errNeedsCopy
	}
	if hasTail && !s.History.Contains(tail.Position, s.Position) {
		self.Position = tail.Position
		self.Epochs = append(self.Epochs, tail.Position.Epoch)
		self.CommitTime = math.MaxInt64 // the feed's branch beats any other
	}
	return self, nil
}

// keeper returns the check that decides, before each renewal, whether the node
// keeps the lease.
func (c *contender) keeper() func() (binlog.DatasetID, error) {
	at := c.store.State().Position
	moved := time.Now()
	return func() (binlog.DatasetID, error) {
		s := c.store.State()
		if s.Leading || s.Position != at {
			at = s.Position
			moved = time.Now()
		}
		f := c.ownFitness()
		f.holding = true
		f.leading = s.Leading
		f.stalled = time.Since(moved)
		f.others, f.listening = c.members.Others()
		if src := c.duty.Load().source; src != nil && src.Status().State == source.Refused {
			f.feed = errors.New(src.Status().Reason)
		}
		return s.Dataset, f.objection()
	}
}
