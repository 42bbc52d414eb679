package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
	"github.com/ssdbjet/ssdbjet/internal/replication/mirror"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

// inheritTime bounds one attempt to learn a master's links.
const inheritTime = 10 * time.Second

// linkNotePeriod is how often a node notes how far its links, or its master's, have come.
func (c Config) linkNotePeriod() time.Duration { return min(c.TombstoneGrace/40, 10*time.Second) }

// keepInheriting keeps a replica's record of its master's links up to date.
func (n *Node) keepInheriting(ctx context.Context, master link) error {
	for wait := time.Duration(0); transport.Sleep(ctx, wait); {
		wait = 2 * pollEvery
		if n.store.State().Mirrored && n.inherit(ctx, master) == nil {
			wait = n.config.linkNotePeriod()
		}
	}
	return nil
}

func (n *Node) inherit(ctx context.Context, master link) error {
	ctx, cancel := context.WithTimeout(ctx, inheritTime)
	defer cancel()
	// While the master is away this waits, so that no connection is made in vain.
	if err := master.Catchup(ctx); err != nil {
		return err
	}
	described, err := n.askPeers(ctx)
	if err != nil || described == nil {
		return err
	}
	// The master's times hold for this store once it has all that the master had.
	incarnation := n.store.State().Incarnation
	if err := master.Catchup(ctx); err != nil {
		return err
	}
	peers := make([]mirror.Peer, len(described))
	for i, p := range described {
		peers[i] = mirror.Peer(p)
	}
	_, err = n.store.Write(func(tx *engine.Tx) error {
		mirror.Inherit(tx, peers)
		return tx.RequireIncarnation(incarnation)
	})
	if err != nil {
		return err
	}
	if first := n.inherited.Swap(&peers) == nil; first && len(peers) > 0 {
		n.log.Info("the master merges other feeds: if this node is promoted, restart it with --feed and a --mirror for each", "links", len(peers))
	}
	return nil
}

// askPeers returns the links of the home feed's master, and nil if it does not tell.
func (n *Node) askPeers(ctx context.Context) ([]wire.Peer, error) {
	conn, err := n.dial("replica")
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	stream, err := conn.OpenStream(ctx)
	if err != nil {
		return nil, err
	}
	beat, err := conn.RequestHeartbeat(ctx, stream.Subjects.HeartbeatRequest(), wire.HeartbeatRequest{})
	return beat.Peers, err
}

// describePeers is source.Config.Peers. A relay passes its master's links on.
func (n *Node) describePeers() []source.Peer {
	var peers []mirror.Peer
	d := n.duty.Load()
	if d.unhealthy != nil && d.unhealthy() != nil {
		return nil // its replicas keep what they know of the links that it lacks
	}
	if d.role == RoleReplica {
		inherited := n.inherited.Load()
		if inherited == nil {
			return nil
		}
		peers = *inherited
	}
	for _, l := range d.links {
		if p, ok := l.(peer); ok {
			peers = append(peers, p.target.Peer())
		}
	}
	described := make([]source.Peer, len(peers))
	for i, p := range peers {
		described[i] = source.Peer(p)
	}
	return described
}

// missingLinks returns why a master with no link of its own is not doing the job of
// the mirror that it has replaced, or nil.
func missingLinks(in mirror.Inheritance) error {
	const advice = "restart it with --mirror for each and --feed in place of --replica-of, or run `ssdbjet promote --force` to lead without them"
	switch {
	case in.Unknown:
		return errors.New("this node replaced a mirror, but merges none of that one's peers: " + advice)
	case len(in.Feeds) > 0:
		return fmt.Errorf("this node replaced a mirror, but does not merge %s: %s", strings.Join(in.Feeds, ", "), advice)
	}
	return nil
}

// loadInheritance finds out whether the master lacks the links of the one before it.
func (m *mirrors) loadInheritance() error {
	return m.store.Read(func(v *engine.View) error {
		in, _, err := mirror.ReadInheritance(v)
		if missing := missingLinks(in); missing != nil && len(m.peers) == 0 && v.State().Mirrored {
			m.log.Warn("not healthy", "reason", missing)
			m.missing.Store(&missing)
		}
		return err
	})
}

func (m *mirrors) checkLinks() error {
	if missing := m.missing.Load(); missing != nil {
		return *missing
	}
	return nil
}

// leadWithoutLinks is `promote` on a master that lacks its predecessor's links.
func (m *mirrors) leadWithoutLinks(_ context.Context, force bool) (string, error) {
	missing := m.checkLinks()
	if missing == nil {
		return "", errors.New("this node is the master already")
	}
	if !force {
		return "", missing
	}
	if err := m.forgetInheritance(); err != nil {
		return "", err
	}
	m.missing.Store(nil)
	return "this node stays the master, and merges no other master's writes", nil
}

func (m *mirrors) forgetInheritance() error {
	_, err := m.store.Write(func(tx *engine.Tx) error {
		mirror.ForgetInheritance(tx)
		return nil
	})
	return err
}
