package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

const (
	// askTime is how long a master may take to show that it is alive, and
	// yieldTime to publish its last writes and step down.
	askTime   = 2 * time.Second
	yieldTime = 10 * time.Second
)

const halfHealed = "the rows past its cursor stay as they were before its last gap, so writes to them since are lost"

const flawed = "its data is the truth as it is: run `verify --local --repair` on it; all that follow it copy again"

const damaged = "its damaged rows stay unreadable and it stays unhealthy, so do that only if no other copy is left"

// costOfFlaw says what follows if a node with a flaw is forced to lead.
func (n *Node) costOfFlaw() string {
	if n.store.Damage() != nil {
		return damaged
	}
	return flawed
}

// PromoteOptions say how to promote a node.
type PromoteOptions struct {
	// Force makes a live master hand over, and accepts the loss of writes.
	Force bool
}

// Promotion is the outcome of a Promote.
type Promotion struct {
	// Summary tells a person what happened, and what may be lost.
	Summary string
}

// Promote makes a replica or sidecar the master, once it has all that its feed
// or upstream holds. Without Force it refuses whenever a write could be lost.
func (n *Node) Promote(ctx context.Context, o PromoteOptions) (Promotion, error) {
	if !n.promoting.TryLock() {
		return Promotion{}, errors.New("another promote is under way: wait for it")
	}
	defer n.promoting.Unlock()
	d := n.duty.Load()
	flaw := n.flaw()
	switch {
	case d.promote == nil && n.config.Failover:
		return Promotion{}, errors.New("with --failover the lease picks the leader: stop the leader to make it hand over")
	case d.ending, d.promote == nil && d.role != RoleMaster:
		return Promotion{}, errChangingRole
	case d.promote == nil:
		return Promotion{}, errors.New("this node is the master already")
	case flaw != nil && !o.Force:
		return Promotion{}, fmt.Errorf("%w, or promote another; with --force this node leads all the same, and %s", flaw, n.costOfFlaw())
	}
	summary, err := d.promote(ctx, o.Force)
	if err == nil && flaw != nil {
		summary += "; " + n.costOfFlaw()
	}
	return Promotion{Summary: summary}, err
}

func (n *Node) promoteReplica(ctx context.Context, force bool, to chan<- office, over <-chan struct{}) (string, error) {
	s := n.store.State()
	if !s.Readable || s.Loading {
		return "", errors.New("this replica's COPY is not finished, so it lacks data: promote another, or wait for SYNC")
	} else if !s.Complete() && !force {
		return "", errors.New("this replica's COPY is not finished: promote another, or wait for SYNC; with --force it leads all the same, and " + halfHealed)
	}
	conn, err := n.dial("promote")
	if err != nil {
		return "", err
	}
	defer conn.Close()
	t, err := n.clearTheWay(ctx, conn, force)
	if err != nil {
		return "", err
	}
	o := t.office
	outcome := make(chan error, 1)
	o.promoted = true
	o.outcome = outcome
	select {
	case to <- o:
	case <-over:
		return "", errors.New("the node's role has changed meanwhile: see its status")
	}
	select {
	case err = <-outcome:
	case <-ctx.Done():
		err = errors.New("the promotion is still under way: see the node's status")
	}
	if err != nil {
		return "", err
	}
	now := n.store.State()
	switch {
	case !s.Complete():
		t.loss = halfHealed
	case t.handedOver != binlog.Position{} && now.History.Contains(t.handedOver, now.Position):
		t.loss = "the old master has handed over, and no write is lost"
	}
	return fmt.Sprintf("this node is the master of %s from %v on; %s", conn.Address, now.Position, t.loss), nil
}

// terms says how a replica may come to lead, and what that may lose.
type terms struct {
	office
	loss string
	// handedOver is the last position of a master that has stepped down, if one has.
	handedOver binlog.Position
}

// clearTheWay decides on what terms the replica may lead.
func (n *Node) clearTheWay(ctx context.Context, conn *transport.Conn, force bool) (terms, error) {
	predecessor, err := n.describePredecessor(time.Now())
	if err != nil {
		return terms{}, err
	}
	overriding := func(cause error) (terms, error) {
		loss := fmt.Sprintf("every write that the old master took after %v is lost here (it saves them to a file if it returns), and other sinks will copy again if they are ahead", n.store.State().Position)
		if !force {
			return terms{}, fmt.Errorf("%w; with --force this node leads all the same, and %s", cause, loss)
		}
		return terms{office: office{override: true, takeover: predecessor.Seen, predecessor: predecessor}, loss: loss}, nil
	}
	stream, err := conn.OpenStream(ctx)
	if err != nil {
		predecessor.Seen = errors.Is(err, transport.ErrNoStream)
		return overriding(err)
	}
	tail, hasTail, err := stream.Tail(ctx)
	if err != nil {
		return overriding(err)
	}
	fit, err := succeeds(ctx, stream, n.store.State())
	if err != nil {
		return overriding(err)
	}
	t := terms{
		office: office{takeover: true, predecessor: predecessor},
		loss:   "writes that the old master had not published are lost here; it saves them to a file if it returns",
	}
	predecessor.Epoch = tail.Position.Epoch
	switch beat, err := findMaster(ctx, conn, stream); {
	case ctx.Err() != nil:
		return terms{}, ctx.Err()
	case errors.Is(err, transport.ErrNoSource):
	case err != nil:
		return overriding(err)
	case !force:
		return terms{}, fmt.Errorf("the master at %s is alive: stop it first, or use --force to make it hand over", beat.Address)
	case n.store.Damage() != nil:
		return terms{}, fmt.Errorf("the master at %s is alive, and this node's store is damaged: promote another replica", beat.Address)
	case hasTail && beat.Writer != tail.Writer:
		return terms{}, fmt.Errorf("the node at %s has just become the master: promote again only if this node is to replace it", beat.Address)
	default:
		yield, cancel := context.WithTimeout(ctx, yieldTime)
		defer cancel()
		last, err := conn.RequestHeartbeat(yield, stream.Subjects.Handover(), wire.HeartbeatRequest{})
		if err == nil && !last.Gone {
			return terms{}, fmt.Errorf("the feed's writer at %s does not hand over: stop it first if it is a relay, a sidecar or a --failover leader, or wait a few seconds if it has just been promoted", last.Address)
		}
		if err == nil {
			predecessor.Epoch = last.Acked.Epoch
			t.handedOver = last.Newest
		}
	}
	predecessor.Seen = true
	if !fit {
		return overriding(errors.New("the feed does not lead on from this replica's data, so it cannot be drained"))
	}
	return t, nil
}

// findMaster asks for the feed's writer for the whole of askTime, since one that
// is reconnecting to the broker is alive too.
func findMaster(ctx context.Context, conn *transport.Conn, stream *transport.Stream) (wire.Heartbeat, error) {
	asking, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	for again := true; again; again = transport.Sleep(asking, pollEvery) {
		if beat, err := conn.RequestHeartbeat(asking, stream.Subjects.HeartbeatRequest(), wire.HeartbeatRequest{}); !errors.Is(err, transport.ErrNoSource) {
			return beat, err
		}
	}
	// The silence may have been the broker's, so the last word follows an answer from it.
	if _, err := conn.OpenStream(ctx); err != nil {
		return wire.Heartbeat{}, err
	}
	asking, cancel = context.WithTimeout(ctx, askTime/4)
	defer cancel()
	return conn.RequestHeartbeat(asking, stream.Subjects.HeartbeatRequest(), wire.HeartbeatRequest{})
}

// liveMaster returns the address of the home feed's writer, if one answers.
func (n *Node) liveMaster(ctx context.Context) (address string, alive bool) {
	conn, err := n.dial("promote")
	if err != nil {
		return "", false
	}
	defer conn.Close()
	stream, err := conn.OpenStream(ctx)
	if err != nil {
		return "", false
	}
	beat, err := findMaster(ctx, conn, stream)
	return beat.Address, err == nil
}

// succeeds reports whether a store can carry a feed on without a gap: it has all
// that the feed has, or can take the rest from it.
func succeeds(ctx context.Context, stream *transport.Stream, s engine.State) (bool, error) {
	tail, ok, err := stream.Tail(ctx)
	switch {
	case err != nil || s.CanLead() != nil:
		return false, err
	case !ok:
		return true, nil
	case tail.Dataset != s.Dataset:
		return false, nil
	case s.History.Contains(tail.Position, s.Position):
		return true, nil
	}
	_, found, err := stream.Locate(ctx, s.Dataset, s.Position, s.StreamSeq)
	return found, err
}
