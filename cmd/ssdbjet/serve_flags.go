package main

import (
	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/daemon"
)

// serveConfig makes a node's configuration from the flags of serve, their
// environment variables, and the file that --config names.
func serveConfig(c *cli.Context) (config daemon.Config, err error) {
	config = daemon.Config{
		Dir:       c.String("dir"),
		Listen:    c.String("listen"),
		Advertise: c.String("advertise"),
		HTTP:      c.String("http"),

		Feed:           c.String("feed"),
		NATS:           c.String("nats"),
		NATSListen:     c.String("nats-listen"),
		NATSConfig:     c.String("nats-config"),
		StreamReplicas: c.Int("stream-replicas"),
		SyncSpeed:      sizeOf(c, "sync-speed"),
		Ack:            daemon.Ack(c.String("ack")),
		AckTimeout:     c.Duration("ack-timeout"),

		ReplicaOf:      c.String("replica-of"),
		Mirrors:        listValues(c, "mirror"),
		Upstream:       c.String("upstream"),
		Failover:       c.Bool("failover"),
		VerifyEvery:    c.Duration("verify-every"),
		Lease:          c.Duration("lease"),
		TombstoneGrace: c.Duration("tombstone-grace"),
		MaxClockSkew:   c.Duration("max-clock-skew"),

		Allow:          listValues(c, "allow"),
		Deny:           listValues(c, "deny"),
		ReadOnly:       c.Bool("readonly"),
		SlowLog:        c.Duration("slowlog"),
		MaxConnections: c.Int("max-connections"),
		ClientMemory:   sizeOf(c, "client-memory"),

		CacheSize:       int(sizeOf(c, "cache-size")),
		WriteBufferSize: int(sizeOf(c, "write-buffer-size")),
		CompactionSpeed: sizeOf(c, "compaction-speed"),
	}
	// Retention stays 0 unless the operator chose it, because the daemon treats a
	// chosen size differently from its default.
	if c.IsSet("retention") {
		config.Retention = sizeOf(c, "retention")
	}
	config.Passwords, err = secretValues(c, "auth")
	if err != nil {
		return config, err
	}
	if err := readAccess(c, &config); err != nil {
		return config, err
	}
	config.Logger, err = newLogger(c)
	if err != nil {
		return config, err
	}
	err = applyConfigFile(c, &config)
	return config, err
}
