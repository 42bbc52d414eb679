package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"syscall"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/base/certs"
	"github.com/ssdbjet/ssdbjet/internal/feed/broker"
	"github.com/ssdbjet/ssdbjet/internal/frontend/server"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/syncserver"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
)

// startTimeout is how long Start waits for a master's first look at its feed.
const startTimeout = 5 * time.Second

// builder opens the parts of a node and connects them. It is used only during Start. This
// file has the steps that open something, and wiring.go has those that only connect parts.
type builder struct {
	config  Config
	node    *Node
	started time.Time

	view      *currentView
	roles     *roleState
	roleStore *roleStore
	findings  *findings
	followers *followers
	clients   net.Listener
	server    *server.Server
}

func newBuilder(c Config) *builder {
	view := new(currentView)
	return &builder{
		config:    c,
		node:      &Node{lifecycle: newLifecycle(), feeds: new(feeds)},
		started:   time.Now(),
		view:      view,
		roles:     newRoleState(c.roleFlags(), view),
		followers: &followers{view: view},
	}
}

// start opens each part after those that it needs. Close goes through them backwards, so it
// drains the clients first, then the feed, and closes the store last.
func (b *builder) start(ctx context.Context) error {
	if err := b.openStore(); err != nil {
		return err
	}
	if err := b.openPorts(); err != nil {
		return err
	}
	if err := b.newServer(); err != nil {
		return err
	}
	if err := b.startBroker(); err != nil {
		return err
	}
	if err := b.startRole(ctx); err != nil {
		return err
	}

	life := b.node.lifecycle
	if pause := b.config.VerifyEvery; pause > 0 {
		life.spawn(func(ctx context.Context) error {
			b.node.verifier.runInBackground(ctx, pause)
			return nil
		})
	}
	if b.node.http != nil {
		life.spawn(b.newHTTPServer().serve)
	}
	life.spawn(func(ctx context.Context) error { return b.server.Serve(ctx, b.clients) })
	return nil
}

func (b *builder) openStore() error {
	c := b.config
	options := c.engineOptions()
	options.CheckLevel = b.followers.checkLevel
	store, err := engine.Open(c.Dir, options)
	if err != nil {
		return err
	}
	b.node.store = store
	b.node.lifecycle.onClose(store.Close)

	b.findings = &findings{store: store, metadata: b.metadata(), view: b.view, log: c.Logger}
	if err := b.findings.load(); err != nil {
		return err
	}

	syncServer := syncserver.New(store, c.SyncSpeed, c.Logger)
	b.followers.store = store
	b.followers.slaves = &ssdbSlaves{
		server:   syncServer,
		store:    store,
		view:     b.view,
		keepsLog: options.Relay,
		log:      c.Logger,
	}
	b.node.lifecycle.spawn(syncServer.Run)
	return nil
}

func (b *builder) openPorts() (err error) {
	c := b.config
	b.clients, err = b.listen("--listen", c.Listen)
	if err != nil {
		return err
	}
	b.node.address = clientAddress{listening: b.clients.Addr().String(), configured: c.Advertise}

	if c.TLSCert != "" {
		tlsConfig, err := certs.Server(certs.Files{Cert: c.TLSCert, Key: c.TLSKey, CA: c.TLSCA}, c.Logger)
		if err != nil {
			return err
		}
		b.clients = tls.NewListener(b.clients, tlsConfig)
	}

	if c.HTTP != "" {
		b.node.http, err = b.listen("--http", c.HTTP)
	}
	return err
}

// listen opens a port. Its errors name the flag that gave the address.
func (b *builder) listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is taken: stop what listens there, or choose another address with %s", address, flag)
	} else if err != nil {
		return nil, fmt.Errorf("%w: give %s a HOST:PORT of this machine", err, flag)
	}

	b.node.lifecycle.onClose(func() error {
		_ = listener.Close() // Its server has closed it already, unless the start failed.
		return nil
	})
	return listener, nil
}

func (b *builder) newServer() (err error) {
	c := b.config
	b.server, err = server.New(b.node.store, b.wireCommands(), server.Options{
		Passwords:      c.Passwords,
		Allow:          c.Allow,
		Deny:           c.Deny,
		ReadOnly:       c.ReadOnly,
		SlowLog:        c.SlowLog,
		MaxConnections: c.MaxConnections,
		ClientMemory:   c.ClientMemory,
		StoreFiles:     c.MaxOpenFiles,
		Logger:         c.Logger,
	})
	return err
}

// startBroker starts the embedded broker, if the node needs one, and fills in the node's
// feeds. Their URLs are not known earlier, because the broker may pick its own port.
func (b *builder) startBroker() (err error) {
	c := b.config
	feeds := b.node.feeds
	brokerURL := c.NATS
	if c.embedsBroker() {
		feeds.broker, err = broker.Start(broker.Options{
			Dir:        filepath.Join(c.Dir, "nats"),
			Listen:     c.NATSListen,
			ConfigFile: c.NATSConfig,
			Insecure:   c.Insecure,
			Logger:     c.Logger,
		})
		if err != nil {
			return err
		}
		b.node.lifecycle.onClose(func() error {
			feeds.broker.Close()
			return nil
		})
		brokerURL = feeds.broker.URL()
	}

	feeds.feedURLs, err = c.resolveFeeds(brokerURL)
	return err
}

// startRole starts the node's first role, and waits until that knows whether it takes clients.
func (b *builder) startRole(ctx context.Context) error {
	driver, configs := b.wireRoles()

	// This comes before the relay starts, so that a folder that is refused publishes nothing.
	if err := driver.chooseFirstRole(); err != nil {
		return err
	}

	life := b.node.lifecycle
	if feeds := b.node.feeds; feeds.followed != "" && feeds.own != "" {
		relay, err := b.newRelay(configs)
		if err != nil {
			return err
		}
		b.followers.relay = relay
		life.spawn(func(ctx context.Context) error { return runRelay(ctx, relay, b.config.Logger) })
	}
	life.spawn(driver.run)

	deadline := time.Now().Add(startTimeout)
	if err := life.await(ctx, b.roles.ready, deadline); err != nil {
		return err
	}
	if started := b.view.Load().started; started != nil {
		return life.await(ctx, started, deadline)
	}
	return nil
}
