// Package daemon runs one ssdbjet node inside a program: its store, its client
// port, its role towards a feed, and an embedded broker if it needs one.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ssdbjet/ssdbjet/internal/base/openfiles"
	"github.com/ssdbjet/ssdbjet/internal/feed/broker"
	"github.com/ssdbjet/ssdbjet/internal/frontend/server"
	"github.com/ssdbjet/ssdbjet/internal/replication/mirror"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/syncserver"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

// startTime is how long Start waits for a master's first look at its feed.
const startTime = 5 * time.Second

// Node is a running node. Its methods may be called concurrently.
type Node struct {
	config  Config
	log     *slog.Logger
	started time.Time
	version string
	feeds   feeds

	store   *engine.Engine
	broker  *broker.Broker // nil with an outside one
	server  *server.Server
	clients net.Listener
	web     net.Listener   // nil without Config.HTTP
	relay   *source.Source // nil unless this is a replica with a feed

	streams *syncserver.Server

	roles     recasting
	duty      atomic.Pointer[duty]
	promoting sync.Mutex
	verifier  verifier
	// inherited is the links of a replica's master, once that has described them.
	inherited atomic.Pointer[[]mirror.Peer]
	ready     chan struct{}
	readyOnce sync.Once

	stops     []func() error // Close runs them from the last to the first
	failed    chan struct{}
	failure   error
	failOnce  sync.Once
	closeOnce sync.Once
	closeErr  error
}

// Start opens the data folder, and returns once the node takes connections. A
// broker or master that is away is no error: Status tells of it. ctx bounds only
// the start; the node runs until Close.
func Start(ctx context.Context, c Config) (*Node, error) {
	c = c.withDefaults()
	c.MaxOpenFiles = openfiles.Tables(openfiles.Limit(), c.MaxOpenFiles)
	if err := c.check(); err != nil {
		return nil, err
	}
	n := &Node{config: c, log: c.Logger, started: time.Now(), version: Version(), ready: make(chan struct{}), failed: make(chan struct{})}
	if err := n.start(ctx); err != nil {
		_ = n.Close() // the failure to start says more
		return nil, err
	}
	return n, nil
}

// start opens each part after those that it needs, so that Close, going
// backwards, drains the clients, then the feed, and closes the store last.
func (n *Node) start(ctx context.Context) (err error) {
	c := n.config
	options := c.engineOptions()
	options.CheckLevel = n.checkLevel
	if n.store, err = engine.Open(c.Dir, options); err != nil {
		return err
	}
	n.stops = append(n.stops, n.store.Close)
	if err := n.loadFinding(); err != nil {
		return err
	}
	n.streams = syncserver.New(n.store, c.SyncSpeed, n.log)
	n.spawn(n.streams.Run)
	if n.clients, err = n.listen("--listen", c.Listen); err != nil {
		return err
	}
	if err := n.secureClients(); err != nil {
		return err
	}
	if c.HTTP != "" {
		if n.web, err = n.listen("--http", c.HTTP); err != nil {
			return err
		}
	}
	n.server, err = server.New(n.store, clientSide{n}, server.Options{
		Passwords: c.Passwords, Allow: c.Allow, Deny: c.Deny, ReadOnly: c.ReadOnly,
		SlowLog: c.SlowLog, MaxConnections: c.MaxConnections, ClientMemory: c.ClientMemory, StoreFiles: c.MaxOpenFiles, Logger: n.log,
	})
	if err != nil {
		return err
	}
	if err := n.startBroker(); err != nil {
		return err
	}
	if err := n.startRole(ctx); err != nil {
		return err
	}
	if c.VerifyEvery > 0 {
		n.spawn(n.keepVerifying)
	}
	if n.web != nil {
		n.spawn(n.serveHTTP)
	}
	n.spawn(func(ctx context.Context) error { return n.server.Serve(ctx, n.clients) })
	return nil
}

func (n *Node) listen(flag, address string) (net.Listener, error) {
	ln, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is taken: stop what listens there, or choose another address with %s", address, flag)
	} else if err != nil {
		return nil, fmt.Errorf("%w: give %s a HOST:PORT of this machine", err, flag)
	}
	n.stops = append(n.stops, func() error {
		_ = ln.Close() // its server has closed it, unless the start failed
		return nil
	})
	return ln, nil
}

func (n *Node) startBroker() (err error) {
	url := n.config.NATS
	if c := n.config; c.embedsBroker() {
		n.broker, err = broker.Start(broker.Options{Dir: filepath.Join(c.Dir, "nats"), Listen: c.NATSListen, ConfigFile: c.NATSConfig, Insecure: c.Insecure, Logger: n.log})
		if err != nil {
			return err
		}
		n.stops = append(n.stops, func() error {
			n.broker.Close()
			return nil
		})
		url = n.broker.URL()
	}
	n.feeds, err = n.config.feeds(url)
	return err
}

// natsOptions returns how to connect to the broker of the feed at url.
func (n *Node) natsOptions(url string) []nats.Option {
	if n.broker != nil && strings.HasPrefix(url, n.broker.URL()+"/") {
		return n.broker.Client()
	}
	return nil
}

func (n *Node) startRole(ctx context.Context) error {
	first, err := n.firstRole()
	if n.store.WriteError() != nil {
		first = n.awaitStore
	} else if err != nil {
		return err
	}
	n.duty.Store(&duty{role: RoleReplica, admit: func() error { return errors.New("this node is starting") }})
	if n.feeds.followed != "" && n.feeds.own != "" {
		if err := n.startRelay(); err != nil {
			return err
		}
	}
	n.spawn(func(ctx context.Context) error { return n.playRoles(ctx, first) })
	deadline := time.Now().Add(startTime)
	if err := n.awaitStart(ctx, n.ready, deadline); err != nil {
		return err
	}
	if started := n.duty.Load().started; started != nil {
		return n.awaitStart(ctx, started, deadline)
	}
	return nil
}

// awaitStart waits for a step of the start. One that is late is no error.
func (n *Node) awaitStart(ctx context.Context, done <-chan struct{}, deadline time.Time) error {
	select {
	case <-done:
	case <-time.After(time.Until(deadline)):
	case <-n.failed:
		return n.failure
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

func (n *Node) settled() { n.readyOnce.Do(func() { close(n.ready) }) }

// spawn runs work until Close ends it in its turn. If it fails, so does the node.
func (n *Node) spawn(work func(context.Context) error) {
	t := startTask(func(ctx context.Context) error {
		err := work(ctx)
		if err != nil {
			n.failOnce.Do(func() {
				n.failure = err
				close(n.failed)
			})
		}
		return err
	})
	n.stops = append(n.stops, t.stop)
}

// Failed is closed when the node cannot go on. Close then returns why.
func (n *Node) Failed() <-chan struct{} { return n.failed }

// Close stops the node in order: it answers the requests that it has read,
// publishes what is in its outbox, hands a lease over, and closes the store.
func (n *Node) Close() error {
	n.closeOnce.Do(func() {
		for _, stop := range slices.Backward(n.stops) {
			n.closeErr = errors.Join(n.closeErr, stop())
		}
	})
	return n.closeErr
}

// Addr returns the HOST:PORT of the client port.
func (n *Node) Addr() string { return n.clients.Addr().String() }

// HTTPAddr returns the HOST:PORT of the status port, or "".
func (n *Node) HTTPAddr() string {
	if n.web == nil {
		return ""
	}
	return n.web.Addr().String()
}

// FeedURL returns the URL, without credentials, of the feed in Config.Feed. It
// is "" for a replica that does not relay.
func (n *Node) FeedURL() string { return printable(n.feeds.own) }

// advertised returns where others reach the client port.
func (n *Node) advertised() string {
	address := n.Addr()
	if host, port, _ := net.SplitHostPort(address); net.ParseIP(host).IsUnspecified() {
		name, _ := os.Hostname() // without one, the address as it is will have to do
		address = net.JoinHostPort(cmp.Or(name, host), port)
	}
	return cmp.Or(n.config.Advertise, address)
}
