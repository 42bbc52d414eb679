package daemon

import (
	"context"
	"net"

	"github.com/ssdbjet/ssdbjet/internal/base/openfiles"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// Node is a running node. Its methods may be called concurrently.
type Node struct {
	lifecycle *lifecycle
	store     *engine.Engine
	feeds     *feeds
	address   clientAddress
	http      net.Listener // It is nil without Config.HTTP.

	health   *health
	status   *statusReporter
	promoter *promoter
	resyncer *resyncer
	verifier *verifier
}

// Start opens the data folder, and returns once the node takes connections. It is not an error
// if the broker or the master cannot be reached: Status reports that. ctx bounds only the
// start. The node runs until Close.
func Start(ctx context.Context, c Config) (*Node, error) {
	c = c.withDefaults()
	c.MaxOpenFiles = openfiles.Tables(openfiles.Limit(), c.MaxOpenFiles)
	if err := c.check(); err != nil {
		return nil, err
	}

	b := newBuilder(c)
	if err := b.start(ctx); err != nil {
		_ = b.node.Close() // The failure to start is the more useful error.
		return nil, err
	}
	return b.node, nil
}

// Close stops the node in order: it answers the requests that it has read, publishes what is
// in its outbox, hands a lease over, and closes the store.
func (n *Node) Close() error { return n.lifecycle.close() }

// Failed is closed when the node cannot go on. Close then returns the reason.
func (n *Node) Failed() <-chan struct{} { return n.lifecycle.failed }

// Addr returns the HOST:PORT of the client port.
func (n *Node) Addr() string { return n.address.listening }

// HTTPAddr returns the HOST:PORT of the status port, or "" if there is none.
func (n *Node) HTTPAddr() string {
	if n.http == nil {
		return ""
	}
	return n.http.Addr().String()
}

// FeedURL returns the URL, without credentials, of the feed in Config.Feed. It is "" for a
// replica that does not relay.
func (n *Node) FeedURL() string { return withoutCredentials(n.feeds.own) }

// Status returns the node's present status.
func (n *Node) Status() Status { return n.status.current() }

// Catchup returns once the node has all that its master, upstream or mirrors had committed at
// the time of the call. A master first makes sure that no other node has taken its feed.
// Catchup fails on a node whose data is known to be wrong.
func (n *Node) Catchup(ctx context.Context) error { return n.health.Catchup(ctx) }

// Promote makes a replica or sidecar the master, once it has all that its feed or upstream
// holds. Without Force it refuses whenever a write could be lost.
func (n *Node) Promote(ctx context.Context, o PromoteOptions) (Promotion, error) {
	return n.promoter.promote(ctx, o)
}

// Resync starts a new COPY into the existing store. Status shows its progress.
func (n *Node) Resync(mode ResyncMode) error { return n.resyncer.resync(mode) }

// Verify checks that the node's store is consistent, and compares it with all that the node
// follows. Writes go on meanwhile. Differences are not an error: the Verdict reports them.
func (n *Node) Verify(ctx context.Context, o VerifyOptions) (Verdict, error) {
	return n.verifier.verify(ctx, o)
}
