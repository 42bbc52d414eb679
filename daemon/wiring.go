package daemon

import "github.com/ssdbjet/ssdbjet/source"

// This file gives each part of a node the other parts and the settings that it needs.
// Nothing here starts a goroutine: start.go does that.

func (b *builder) metadata() metadata { return metadata{store: b.node.store, dir: b.config.Dir} }

// wireCommands makes the parts that serve Node's methods and the clients' commands.
func (b *builder) wireCommands() *commandBackend {
	c := b.config
	n := b.node

	b.roleStore = &roleStore{
		store:        n.store,
		metadata:     b.metadata(),
		feeds:        n.feeds,
		address:      n.address,
		upstreamFlag: c.Upstream,
	}
	n.health = &health{store: n.store, view: b.view, findings: b.findings, ack: c.Ack}
	n.resyncer = &resyncer{view: b.view, followers: b.followers}
	n.verifier = &verifier{store: n.store, view: b.view, findings: b.findings, feeds: n.feeds, log: c.Logger}
	n.promoter = &promoter{store: n.store, roles: b.roles, roleStore: b.roleStore, findings: b.findings, feeds: n.feeds}
	n.status = &statusReporter{
		store:     n.store,
		view:      b.view,
		health:    n.health,
		findings:  b.findings,
		followers: b.followers,
		feeds:     n.feeds,
		address:   n.address,
		version:   Version(),
		started:   b.started,
		retention: c.Retention,
	}

	gate := clientGate{store: n.store, view: b.view, ack: c.Ack, ackTimeout: c.AckTimeout, failover: c.Failover}
	return &commandBackend{
		clientGate:     gate,
		health:         n.health,
		statusReporter: n.status,
		ssdbSlaves:     b.followers.slaves,
		slaveofCommand: &slaveofCommand{store: n.store, roles: b.roles, roleStore: b.roleStore, address: n.address},
		adminCommands: &adminCommands{
			store:    n.store,
			gate:     gate,
			status:   n.status,
			promoter: n.promoter,
			resyncer: n.resyncer,
			verifier: n.verifier,
		},
	}
}

// wireRoles makes the runner of each role, and the driver that calls them.
func (b *builder) wireRoles() (*roleDriver, *feedConfigs) {
	c := b.config
	n := b.node

	inheritor := &linkInheritor{store: n.store, view: b.view, feeds: n.feeds, period: c.linkRecordPeriod(), log: c.Logger}
	configs := &feedConfigs{
		store:     n.store,
		feeds:     n.feeds,
		address:   n.address,
		followers: b.followers,
		inheritor: inheritor,
		retention: c.streamRetention,
		replicas:  c.StreamReplicas,
		copySpeed: c.SyncSpeed,
		log:       c.Logger,
	}
	writer := &feedWriter{
		store:     n.store,
		roles:     b.roles,
		roleStore: b.roleStore,
		findings:  b.findings,
		feeds:     n.feeds,
		configs:   configs,
		ack:       c.Ack,
		failover:  c.Failover,
		log:       c.Logger,
	}
	mirrors := &mirrorOpener{
		store:          n.store,
		feeds:          n.feeds,
		configs:        configs,
		tombstoneGrace: c.TombstoneGrace,
		maxClockSkew:   c.MaxClockSkew,
		recordPeriod:   c.linkRecordPeriod(),
		log:            c.Logger,
	}
	replica := &replicaRunner{
		store:     n.store,
		roles:     b.roles,
		roleStore: b.roleStore,
		findings:  b.findings,
		feeds:     n.feeds,
		address:   n.address,
		configs:   configs,
		inheritor: inheritor,
		salvager:  salvager{store: n.store, dir: c.Dir, feed: feedName(n.feeds.home()), log: c.Logger},
	}

	return &roleDriver{
		store:        n.store,
		roles:        b.roles,
		roleStore:    b.roleStore,
		closeClients: b.server.CloseClients,
		log:          c.Logger,

		master:  &masterRunner{writer: writer, mirrors: mirrors, feeds: n.feeds},
		replica: replica,
		sidecar: &sidecarRunner{store: n.store, roles: b.roles, roleStore: b.roleStore, writer: writer, log: c.Logger},
		waiter: &storeWaiter{
			store:     n.store,
			roles:     b.roles,
			roleStore: b.roleStore,
			feeds:     n.feeds,
			mirrors:   mirrors,
			flags:     c.roleFlags(),
		},
		failover: &failoverRunner{
			store:          n.store,
			roles:          b.roles,
			findings:       b.findings,
			feeds:          n.feeds,
			address:        n.address,
			replica:        replica,
			writer:         writer,
			leaseDuration:  c.Lease,
			streamReplicas: c.StreamReplicas,
			log:            c.Logger,
		},
	}, configs
}

// newRelay makes the source of a replica that has a feed of its own.
func (b *builder) newRelay(configs *feedConfigs) (*source.Source, error) {
	n := b.node
	upstream := &relayUpstream{view: b.view, health: n.health, findings: b.findings, address: n.address}

	config := configs.forSource(n.feeds.own)
	config.Log = outbox{store: n.store, relay: true}
	config.Upstream = upstream
	config.Master = upstream.master
	config.Flaw = b.findings.wrongData
	return source.New(config)
}

func (b *builder) newHTTPServer() *httpServer {
	n := b.node
	return &httpServer{
		listener: n.http,
		password: b.config.HTTPPassword,
		status:   n.status,
		metrics:  metricsCollector{status: n.status, server: b.server, store: n.store, dir: b.config.Dir},
		log:      b.config.Logger,
	}
}
