package daemon

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/replication/role"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

// Ack says what a write's reply waits for.
type Ack string

// The modes of Ack.
const (
	// AckLocal replies after the write to LevelDB, which outlives the process.
	AckLocal Ack = "local"
	// AckFsync replies after the fsync, which the writes of a group share.
	AckFsync Ack = "fsync"
	// AckStream replies after JetStream has the commit.
	AckStream Ack = "stream"
)

// Config configures a Node. Each field is the flag of `ssdbjet serve` with the
// same name, and its zero value is that flag's default. Sizes are in bytes.
// A port of 0 picks a free one.
type Config struct {
	// Dir is the data folder, "ssdbjet-data" by default.
	Dir string
	// Listen is the client port, 127.0.0.1:8888 by default.
	Listen string
	// Advertise is the address at which others reach that port, if it is not Listen.
	Advertise string
	// HTTP is the address of the status port. By default there is none.
	HTTP string

	// Feed is the feed that this node writes: a name, or a whole URL. A master's
	// default is "main". A replica that has a Feed is a relay: it publishes
	// what it follows again.
	Feed string
	// NATS is the URL of the broker for feeds that are given by name. Without
	// it, a node that writes a feed runs a broker of its own, at NATSListen
	// (127.0.0.1:4222 by default) and with the settings in the file NATSConfig.
	NATS, NATSListen, NATSConfig string
	// Retention bounds the size of the stream, and that of the outbox. The default
	// is 1 GiB. The stream gets less if the broker has no room for that.
	Retention int64
	// StreamReplicas is the number of copies of the stream and the lease in a
	// NATS cluster.
	StreamReplicas int
	// SyncSpeed limits COPY, in bytes a second.
	SyncSpeed int64

	// At most one of these four gives the node its role. ReplicaOf and Mirrors
	// are feeds; Upstream is ssdb://[:password@]HOST:PORT.
	ReplicaOf string
	Mirrors   []string
	Upstream  string
	Failover  bool

	// Ack is AckLocal by default.
	Ack Ack
	// AckTimeout is how long a write waits for JetStream; 5 s by default.
	AckTimeout time.Duration
	// Lease is how long a leader may be silent before another takes over; 4 s by
	// default.
	Lease time.Duration
	// TombstoneGrace is how long mirrors remember a delete; 7 days by default.
	TombstoneGrace time.Duration
	// MaxClockSkew is how far a mirror's stamps may be ahead; a minute by default.
	MaxClockSkew time.Duration

	// VerifyEvery is the pause between verifications in the background. With 0,
	// none runs.
	VerifyEvery time.Duration

	// Passwords lists the passwords that the auth command accepts.
	Passwords []string
	// HTTPPassword is the password that the HTTP port asks for.
	HTTPPassword string
	// Insecure allows ports beyond loopback that ask for no password.
	Insecure bool
	// TLSCert and TLSKey name the PEM files that put the client port under TLS.
	// With TLSCA, clients need a certificate from that authority.
	TLSCert, TLSKey, TLSCA string
	// Allow and Deny hold clients' addresses, CIDR blocks or "all".
	Allow, Deny []string
	// ReadOnly refuses clients' writes.
	ReadOnly bool
	// SlowLog logs the commands that take at least this long. With 0, none is logged.
	SlowLog time.Duration
	// MaxConnections bounds the number of clients; 10,000 by default.
	MaxConnections int
	// ClientMemory bounds the memory that all clients' requests and replies hold
	// together.
	ClientMemory int64

	// CompactionSpeed limits LevelDB's compactions, in bytes a second.
	CompactionSpeed int64
	// CacheSize is the memory for reads, and WriteBufferSize that for the writes
	// which are in no table yet.
	CacheSize, WriteBufferSize int
	// BlockSize, MaxOpenFiles and NoCompression are LevelDB's settings of those
	// names. They have no flags: ssdb.conf gives them.
	BlockSize, MaxOpenFiles int
	NoCompression           bool

	// Logger is slog.Default() by default.
	Logger *slog.Logger

	// streamRetention is Retention as it was given, before its default was applied.
	// A source treats 0 differently, since it may then settle for a smaller stream.
	streamRetention int64
}

// The defaults of Config that no other package owns.
const (
	defaultDir          = "ssdbjet-data"
	defaultListen       = "127.0.0.1:8888"
	defaultFeed         = "main"
	defaultAckTimeout   = 5 * time.Second
	defaultLease        = 4 * time.Second
	defaultMaxClockSkew = time.Minute
)

func (c Config) withDefaults() Config {
	c.Dir = cmp.Or(c.Dir, defaultDir)
	c.Listen = cmp.Or(c.Listen, defaultListen)
	if c.ReplicaOf == "" {
		c.Feed = cmp.Or(c.Feed, defaultFeed)
	}
	c.streamRetention = c.Retention
	c.Retention = cmp.Or(c.Retention, engine.DefaultRetention)
	c.Ack = cmp.Or(c.Ack, AckLocal)
	c.AckTimeout = cmp.Or(c.AckTimeout, defaultAckTimeout)
	c.Lease = cmp.Or(c.Lease, defaultLease)
	c.TombstoneGrace = cmp.Or(c.TombstoneGrace, engine.DefaultTombstoneGrace)
	c.MaxClockSkew = cmp.Or(c.MaxClockSkew, defaultMaxClockSkew)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

// embedsBroker reports whether the node runs a NATS server of its own.
func (c Config) embedsBroker() bool {
	feedNeedsBroker := c.Feed != "" && !transport.IsURL(c.Feed)
	return c.NATS == "" && (c.NATSConfig != "" || feedNeedsBroker)
}

// linkRecordPeriod is how often a mirror records how far its links have come, and how often
// its replicas copy that record. It is a small part of the grace, so that a link that works
// never seems to have been behind for too long.
func (c Config) linkRecordPeriod() time.Duration { return min(c.TombstoneGrace/40, 10*time.Second) }

func (c Config) roleFlags() role.Flags {
	return role.Flags{
		ReplicaOf: c.ReplicaOf != "",
		Mirror:    len(c.Mirrors) > 0,
		Upstream:  c.Upstream != "",
		Failover:  c.Failover,
		Dir:       c.Dir,
	}
}

func (c Config) engineOptions() engine.Options {
	isRelay := c.ReplicaOf != "" && c.Feed != ""
	return engine.Options{
		Store: leveldb.Options{
			CacheSize:       c.CacheSize,
			WriteBuffer:     c.WriteBufferSize,
			BlockSize:       c.BlockSize,
			MaxOpenFiles:    c.MaxOpenFiles,
			NoCompression:   c.NoCompression,
			CompactionSpeed: c.CompactionSpeed,
		},
		Retention:      c.Retention,
		Fsync:          c.Ack == AckFsync,
		TombstoneGrace: c.TombstoneGrace,
		Logger:         c.Logger,
		// A standby keeps the log of what it applies, as a relay does. If it becomes the
		// leader, it can then publish again what the broker has lost.
		Relay: isRelay || c.Failover,
	}
}
