package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/sidecar"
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
// like name, and its zero value is that flag's default. Sizes are in bytes.
// A port of 0 picks a free one.
type Config struct {
	// Dir is the data folder, "ssdbjet-data" by default.
	Dir string
	// Listen is the client port, 127.0.0.1:8888 by default.
	Listen string
	// Advertise is where others reach that port, if not at Listen.
	Advertise string
	// HTTP is where to serve the status, if anywhere.
	HTTP string

	// Feed is the feed that this node writes: a name, or a whole URL. A master's
	// default is "main". A replica that has one relays.
	Feed string
	// NATS is the URL of the broker for feeds that are given by name. Without
	// it, a node that writes a feed runs a broker of its own, at NATSListen
	// (127.0.0.1:4222 by default) and with the settings in the file NATSConfig.
	NATS, NATSListen, NATSConfig string
	// Retention bounds the stream and the outbox, each. The default is 1 GiB, and
	// for the stream less if the broker has no room for that.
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

	// VerifyEvery is the pause between verifications in the background; 0 is none.
	VerifyEvery time.Duration

	// Passwords are those that auth accepts.
	Passwords []string
	// HTTPPassword is the one that the HTTP port asks for.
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
	// SlowLog logs the commands that take so long; 0 logs none.
	SlowLog time.Duration
	// MaxConnections bounds the clients; 10,000 by default.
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

	// streamRetention is Retention as it was given, before its default.
	streamRetention int64
}

const minRetention = 1 << 20

func (c Config) withDefaults() Config {
	c.Dir, c.Listen = cmp.Or(c.Dir, "ssdbjet-data"), cmp.Or(c.Listen, "127.0.0.1:8888")
	if c.ReplicaOf == "" {
		c.Feed = cmp.Or(c.Feed, "main")
	}
	c.streamRetention = c.Retention
	c.Retention, c.Ack = cmp.Or(c.Retention, engine.DefaultRetention), cmp.Or(c.Ack, AckLocal)
	c.AckTimeout, c.Lease = cmp.Or(c.AckTimeout, 5*time.Second), cmp.Or(c.Lease, 4*time.Second)
	c.TombstoneGrace, c.MaxClockSkew = cmp.Or(c.TombstoneGrace, engine.DefaultTombstoneGrace), cmp.Or(c.MaxClockSkew, time.Minute)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

// embedsBroker reports whether the node runs a NATS server of its own.
func (c Config) embedsBroker() bool {
	return c.NATS == "" && (c.NATSConfig != "" || c.Feed != "" && !transport.IsURL(c.Feed))
}

// check finds what is wrong before anything is opened or made, and warns of what
// has no effect.
func (c Config) check() error {
	roles := 0
	for _, given := range []bool{c.ReplicaOf != "", len(c.Mirrors) > 0, c.Upstream != "", c.Failover} {
		if given {
			roles++
		}
	}
	switch {
	case roles > 1:
		return errors.New("give only one of --replica-of, --mirror, --upstream and --failover")
	case c.Ack != AckLocal && c.Ack != AckFsync && c.Ack != AckStream:
		return fmt.Errorf("--ack is local, fsync or stream, not %q", c.Ack)
	case c.Retention < minRetention:
		return errors.New("--retention must be at least 1MiB: give it with a unit, as in 1GiB")
	case c.SyncSpeed != 0 && c.SyncSpeed < 1<<10 || c.CompactionSpeed != 0 && c.CompactionSpeed < 1<<10:
		return errors.New("--sync-speed and --compaction-speed are bytes a second, and at least 1KiB: give a unit, as in 50MiB")
	case c.NATS != "" && (c.NATSListen != "" || c.NATSConfig != ""):
		return errors.New("--nats uses an existing broker, and --nats-listen and --nats-config set up an embedded one: give one or the other")
	case c.Failover && c.embedsBroker() && c.NATSConfig == "":
		return errors.New("--failover needs a broker that outlives this node: give --nats, or a cluster in --nats-config")
	case c.StreamReplicas < 0 || c.StreamReplicas > 5:
		return errors.New("--stream-replicas is 1 to 5")
	case c.VerifyEvery < 0:
		return errors.New("--verify-every must be above 0")
	case c.Lease < 500*time.Millisecond:
		return errors.New("--lease must be at least 500ms")
	case c.AckTimeout < 0 || c.TombstoneGrace < time.Second || c.MaxClockSkew < 0:
		return errors.New("--ack-timeout and --max-clock-skew must be above 0, and --tombstone-grace at least 1s")
	case c.WriteBufferSize != 0 && c.WriteBufferSize < 64<<10:
		return errors.New("--write-buffer-size must be at least 64KiB: give it with a unit, as in 16MiB")
	}
	if _, err := sidecar.ParseUpstream(c.Upstream); c.Upstream != "" && err != nil {
		return err
	}
	broker := c.NATS
	if c.embedsBroker() {
		broker = "nats://embedded"
	}
	if _, err := c.feeds(broker); err != nil {
		return err
	}
	if err := c.checkAccess(); err != nil {
		return err
	}
	if c.NATSListen != "" && !c.embedsBroker() {
		c.Logger.Warn("--nats-listen has no effect, because this node writes no feed on a broker of its own: to relay from here, add --feed NAME", "address", c.NATSListen)
	}
	return nil
}

// feeds is the URLs of a node's feeds. Those that it lacks are empty.
type feeds struct {
	own, followed string
	mirrors       []string
}

// feeds resolves every feed, taking bare names to be on broker.
func (c Config) feeds(broker string) (f feeds, err error) {
	seen := map[string]bool{}
	resolve := func(flag, name string) string {
		if name == "" || err != nil {
			return ""
		}
		if broker == "" && !transport.IsURL(name) {
			err = fmt.Errorf("%s needs a whole URL, such as nats://127.0.0.1:4222/main, or a name together with --nats", flag)
			return ""
		}
		address, cause := transport.ResolveAddress(name, broker)
		if cause != nil {
			err = fmt.Errorf("%s: %w", flag, cause)
		} else if seen[address.String()] {
			err = fmt.Errorf("%s: feed %s is given twice: a node cannot follow its own feed, or one feed twice", flag, address.Name)
		}
		seen[address.String()] = true
		return address.URL()
	}
	if c.NATS != "" {
		if _, err := transport.ResolveAddress("main", c.NATS); err != nil {
			return f, fmt.Errorf("--nats: %w", err)
		}
	}
	f.own, f.followed = resolve("--feed", c.Feed), resolve("--replica-of", c.ReplicaOf)
	for _, name := range c.Mirrors {
		if name == "" {
			return f, errors.New("--mirror needs a feed")
		}
		f.mirrors = append(f.mirrors, resolve("--mirror", name))
	}
	return f, err
}

func (c Config) engineOptions() engine.Options {
	return engine.Options{
		Store: leveldb.Options{
			CacheSize: c.CacheSize, WriteBuffer: c.WriteBufferSize, BlockSize: c.BlockSize,
			MaxOpenFiles: c.MaxOpenFiles, NoCompression: c.NoCompression, CompactionSpeed: c.CompactionSpeed,
		},
		Retention: c.Retention, Fsync: c.Ack == AckFsync, TombstoneGrace: c.TombstoneGrace, Logger: c.Logger,
		// A standby keeps the log so that, as the leader, it can make good what
		// the broker has lost.
		Relay: c.ReplicaOf != "" && c.Feed != "" || c.Failover,
	}
}
