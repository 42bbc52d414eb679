package daemon

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
	"github.com/ssdbjet/ssdbjet/sink"
)

// storePoll is how often a node that waits for its store looks at it.
const storePoll = 100 * time.Millisecond

// playRoles plays each role in turn. Every role begins with a write, so one that
// fails while the store takes none waits for the store instead of ending the node.
func (n *Node) playRoles(ctx context.Context, next roleFunc) (err error) {
	for next != nil && err == nil && ctx.Err() == nil {
		next, err = n.roles.play(ctx, next)
		if err != nil && n.store.WriteError() != nil && ctx.Err() == nil {
			n.log.Warn("this node only serves reads until its store takes writes again", "error", err)
			next = n.awaitStore
			err = nil
		}
	}
	return err
}

// awaitStore serves reads and status until the store takes writes. The node then
// takes up its role as it does at a start.
func (n *Node) awaitStore(ctx context.Context) (roleFunc, error) {
	d, err := n.waitingDuty()
	if err != nil {
		return nil, err
	}
	n.duty.Store(d)
	n.settled()
	for n.store.WriteError() != nil {
		if !transport.Sleep(ctx, storePoll) {
			return nil, nil
		}
	}
	return n.firstRole()
}

// waitingDuty shows the role that the node is waiting to play.
func (n *Node) waitingDuty() (*duty, error) {
	note, noteErr := n.loadRole()
	progress, progressErr := sidecar.ReadProgress(n.store)
	upstream, upstreamErr := n.upstream()
	if err := errors.Join(noteErr, progressErr, upstreamErr); err != nil {
		return nil, err
	}
	d := &duty{
		role:    RoleMaster,
		admit:   n.whyWaiting,
		promote: func(context.Context, bool) (string, error) { return "", n.whyWaiting() },
		resync:  func(ResyncMode) error { return n.whyWaiting() },
	}
	switch {
	case n.config.Failover, note.Role == RoleReplica, note.Role == "" && n.feeds.followed != "":
		d.role = RoleReplica
		d.links = []link{waitingLink{node: n, kind: "replica", feed: printable(n.home())}}
	case upstream.Addr != "" && !progress.Promoted:
		d.role = RoleSidecar
		d.links = []link{waitingLink{node: n, kind: "sidecar", feed: upstream.String()}}
		d.readable = func() bool { return progress.Complete }
	default:
		for _, url := range n.feeds.mirrors {
			d.links = append(d.links, waitingLink{node: n, kind: "mirror", feed: printable(url)})
		}
		filled := n.mirrorsFilled()
		d.readable = func() bool { return filled }
	}
	return d, nil
}

// mirrorsFilled reports whether the node waits for no first COPY from a mirror.
func (n *Node) mirrorsFilled() bool {
	peers, err := n.openMirrors()
	if err != nil {
		return false
	}
	defer peers.close()
	return peers.checkFilled() == nil
}

// whyWaiting never returns nil, since the store recovers before the role begins.
func (n *Node) whyWaiting() error {
	return cmp.Or(n.store.WriteError(), errors.New("this node is starting"))
}

// waitingLink stands for a link that cannot begin until the store takes writes.
type waitingLink struct {
	node       *Node
	kind, feed string
}

func (l waitingLink) Status() Link {
	return Link{Kind: l.kind, Status: sink.Status{Feed: l.feed, State: sink.OutOfSync, Reason: l.node.whyWaiting().Error()}}
}

func (l waitingLink) Catchup(context.Context) error { return l.node.whyWaiting() }
