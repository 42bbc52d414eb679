package daemon

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
	"github.com/ssdbjet/ssdbjet/internal/replication/mirror"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

const (
	// inheritTimeout bounds one attempt to learn a master's links.
	inheritTimeout = 10 * time.Second
	// inheritRetryDelay is the pause after an attempt that failed, or that was not needed.
	inheritRetryDelay = 200 * time.Millisecond
)

// linkInheritor passes the description of a mirror's links down to its replicas.
//
// A replica of a mirror may be promoted in the mirror's place. It must then know which peers
// the mirror merged, and when the mirror last had all of each one's writes. The mirror puts
// that in its heartbeats, and the replica stores it.
type linkInheritor struct {
	store *engine.Engine
	view  *currentView
	feeds *feeds
	// period is how often a replica refreshes its record.
	period time.Duration
	log    *slog.Logger

	// inherited holds the links of a replica's master. It is nil until that has described them.
	inherited atomic.Pointer[[]mirror.Peer]
}

// run keeps a replica's record of its master's links up to date, until ctx ends.
func (h *linkInheritor) run(ctx context.Context, master upstream) {
	for wait := time.Duration(0); transport.Sleep(ctx, wait); {
		wait = inheritRetryDelay
		if h.store.State().Mirrored && h.inherit(ctx, master) == nil {
			wait = h.period
		}
	}
}

func (h *linkInheritor) inherit(ctx context.Context, master upstream) error {
	ctx, cancel := context.WithTimeout(ctx, inheritTimeout)
	defer cancel()

	// This waits while the master is away, so that no connection is made in vain.
	if err := master.Catchup(ctx); err != nil {
		return err
	}
	described, err := h.askMaster(ctx)
	if err != nil || described == nil {
		return err
	}

	// The times in the description are true of this store only once it has all that the master
	// had when it answered, and only if the store does not go back in time before the write.
	incarnation := h.store.State().Incarnation
	if err := master.Catchup(ctx); err != nil {
		return err
	}
	peers := make([]mirror.Peer, len(described))
	for i, peer := range described {
		peers[i] = mirror.Peer(peer)
	}
	_, err = h.store.Write(func(tx *engine.Tx) error {
		mirror.Inherit(tx, peers)
		return tx.RequireIncarnation(incarnation)
	})
	if err != nil {
		return err
	}

	previous := h.inherited.Swap(&peers)
	if previous == nil && len(peers) > 0 {
		h.log.Info("the master merges other feeds: if this node is promoted, restart it with --feed and a --mirror for each",
			"links", len(peers))
	}
	return nil
}

// askMaster returns the links of the home feed's master, or nil if it does not describe them.
func (h *linkInheritor) askMaster(ctx context.Context) ([]wire.Peer, error) {
	conn, err := h.feeds.dial(h.feeds.home(), kindReplica)
	if err != nil {
		return nil, err
	}
	defer conn.Close()

	stream, err := conn.OpenStream(ctx)
	if err != nil {
		return nil, err
	}
	heartbeat, err := conn.RequestHeartbeat(ctx, stream.Subjects.HeartbeatRequest(), wire.HeartbeatRequest{})
	return heartbeat.Peers, err
}

// describeLinks is source.Config.Peers. A master describes its own links, and a relay those of
// its master. The result is empty if there are no links, and nil if they are not known.
func (h *linkInheritor) describeLinks() []source.Peer {
	view := h.view.Load()
	if view.missingLinks.check() != nil {
		// An empty list would make this node's replicas forget the links that it lacks.
		return nil
	}

	var peers []mirror.Peer
	if view.role == RoleReplica {
		inherited := h.inherited.Load()
		if inherited == nil {
			return nil
		}
		peers = *inherited
	}
	for _, u := range view.upstreams {
		if link, ok := u.(mirrorLink); ok {
			peers = append(peers, link.target.Peer())
		}
	}

	described := make([]source.Peer, len(peers))
	for i, peer := range peers {
		described[i] = source.Peer(peer)
	}
	return described
}
