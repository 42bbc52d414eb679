package main

import (
	"os"
	"runtime/debug"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/feed/broker"
	"github.com/ssdbjet/ssdbjet/internal/frontend/server"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/internal/storage/leveldb"
)

func serveCommand() *cli.Command {
	// The help sorts the categories of flags by name, so each has a number.
	const (
		node    = "1. node"
		feed    = "2. feed"
		role    = "3. role"
		clients = "4. clients"
		storage = "5. storage"
	)
	return &cli.Command{
		Name:        "serve",
		Usage:       "run a node",
		Description: "With no flags: a master on 127.0.0.1:8888 that publishes the feed nats://127.0.0.1:4222/main on a broker of its own.",
		Before:      requireNoArguments,
		Action:      serve,
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Category: node, Name: "dir", Value: "ssdbjet-data", Usage: "the data `FOLDER`"},
			&cli.StringFlag{Category: node, Name: "config", Usage: "read SSDB's ssdb.conf from `FILE`; flags take precedence over it"},
			&cli.StringFlag{Category: node, Name: "listen", Value: "127.0.0.1:8888", Usage: "`HOST:PORT` for SSDB and Redis clients"},
			&cli.StringFlag{Category: node, Name: "advertise", Usage: "the `HOST:PORT` at which others reach --listen"},
			&cli.StringFlag{Category: node, Name: "http", Usage: "`HOST:PORT` for the status, health checks and metrics"},

			&cli.StringFlag{Category: feed, Name: "feed", DefaultText: "main, on a master", Usage: "the `FEED` that this node publishes; a replica that has one relays what it receives"},
			&cli.StringFlag{Category: feed, Name: "nats", Usage: "use the NATS server or cluster at `URL`, not an embedded one"},
			&cli.StringFlag{Category: feed, Name: "nats-listen", DefaultText: broker.DefaultListen, Usage: "`HOST:PORT` for the embedded broker"},
			&cli.StringFlag{Category: feed, Name: "nats-config", Usage: "a nats-server `FILE` for the embedded broker: cluster, leaf nodes, users, TLS"},
			sizeFlag(feed, "retention", engine.DefaultRetention, "the `SIZE` of recent changes to keep, both in the stream and in the local outbox"),
			&cli.IntFlag{Category: feed, Name: "stream-replicas", DefaultText: "1", Usage: "keep `N` copies of the stream and the lease in a NATS cluster"},
			sizeFlag(feed, "sync-speed", 0, "limit COPY to this `SIZE` a second"),
			&cli.StringFlag{Category: feed, Name: "ack", Value: "local", Usage: "what a write's reply waits for; `MODE` is local, fsync or stream"},
			&cli.DurationFlag{Category: feed, Name: "ack-timeout", DefaultText: "5s", Usage: "with --ack stream, fail a write after this `TIME`"},

			&cli.StringFlag{Category: role, Name: "replica-of", Usage: "be a replica of `FEED`"},
			&cli.StringSliceFlag{Category: role, Name: "mirror", Usage: "be a master that merges another master's `FEED`; may be repeated"},
			&cli.StringFlag{Category: role, Name: "upstream", Usage: "be the sidecar of the SSDB at `URL`, ssdb://[:password@]HOST:PORT"},
			&cli.BoolFlag{Category: role, Name: "failover", Usage: "join the failover group of --feed, whose members elect a master through a lease"},
			&cli.DurationFlag{Category: role, Name: "lease", DefaultText: "4s", Usage: "with --failover, the `TIME` after which a silent leader is replaced"},
			&cli.DurationFlag{Category: role, Name: "tombstone-grace", DefaultText: "168h", Usage: "the `TIME` for which mirrors remember a delete"},
			&cli.DurationFlag{Category: role, Name: "max-clock-skew", DefaultText: "1m", Usage: "pause a mirror whose clock is ahead by more than this `TIME`"},
			&cli.DurationFlag{Category: role, Name: "verify-every", DefaultText: "off", Usage: "run verify at a limited speed in the background, with this `TIME` between runs"},

			&cli.StringSliceFlag{Category: clients, Name: "auth", KeepSpace: true, Usage: "the `PASSWORD` that clients must give; may be repeated, and then any one will do"},
			&cli.StringSliceFlag{Category: clients, Name: "auth-file", KeepSpace: true, Usage: "read --auth from `FILE`; may be repeated"},
			&cli.StringSliceFlag{Category: clients, Name: "allow", Usage: "admit only clients at this `ADDRESS` or CIDR block; may be repeated"},
			&cli.StringSliceFlag{Category: clients, Name: "deny", Usage: "refuse clients at this `ADDRESS` or CIDR block; may be repeated"},
			&cli.BoolFlag{Category: clients, Name: "readonly", Usage: "refuse writes"},
			&cli.DurationFlag{Category: clients, Name: "slowlog", DefaultText: "off", Usage: "log commands that take this `TIME` or longer"},
			&cli.IntFlag{Category: clients, Name: "max-connections", DefaultText: "10000", Usage: "serve at most `N` clients"},
			sizeFlag(clients, "client-memory", server.DefaultClientMemory, "the `SIZE` of memory that all clients' requests and replies may hold together"),

			sizeFlag(storage, "cache-size", leveldb.DefaultCache, "the `SIZE` of the caches for reads"),
			sizeFlag(storage, "write-buffer-size", leveldb.DefaultWriteBuffer, "the `SIZE` of LevelDB's write buffer"),
			sizeFlag(storage, "compaction-speed", 0, "limit compactions to this `SIZE` a second"),
		}, accessFlags(clients), logFlags()),
	}
}

// serve runs a node until a signal arrives or the node fails.
func serve(c *cli.Context) error {
	config, err := serveConfig(c)
	if err != nil {
		return err
	}
	// Most of the heap is caches without pointers, so collecting sooner costs little.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	stopMemoryLimit := startMemoryLimit(c.Context, config)
	defer stopMemoryLimit()

	node, err := daemon.Start(c.Context, config)
	if err != nil {
		return err
	}
	log := config.Logger
	log.Info("ready", "role", node.Status().Role, "listen", node.Addr(), "http", node.HTTPAddr(),
		"feed", node.FeedURL(), "dir", config.Dir, "version", daemon.Version())
	select {
	case <-c.Context.Done():
		log.Info("stopping")
	case <-node.Failed():
	}
	if err := node.Close(); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}
