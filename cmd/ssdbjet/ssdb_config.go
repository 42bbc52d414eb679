package main

import (
	"cmp"
	"net/url"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/ssdb/config"
)

// applyConfigFile reads the ssdb.conf that --config names. It copies to target
// each setting that no flag or environment variable has set.
func applyConfigFile(c *cli.Context, target *daemon.Config) error {
	path := c.String("config")
	if path == "" {
		return nil
	}
	file, err := config.Load(path)
	if err != nil {
		return err
	}
	unlessSet(c, "dir", &target.Dir, file.WorkDir)
	unlessSet(c, "listen", &target.Listen, file.Listen)
	unlessSet(c, "readonly", &target.ReadOnly, file.ReadOnly)
	unlessSet(c, "slowlog", &target.SlowLog, file.SlowLog)
	unlessSet(c, "sync-speed", &target.SyncSpeed, file.SyncSpeed)
	unlessSet(c, "compaction-speed", &target.CompactionSpeed, file.CompactionSpeed)
	unlessSet(c, "cache-size", &target.CacheSize, int(file.CacheSize))
	unlessSet(c, "write-buffer-size", &target.WriteBufferSize, int(file.WriteBufferSize))
	target.BlockSize = int(file.BlockSize)
	target.MaxOpenFiles = int(file.MaxOpenFiles)
	target.NoCompression = file.NoCompression
	if len(target.Passwords) == 0 {
		target.Passwords = file.Passwords
	}
	if !c.IsSet("allow") {
		target.Allow = file.Allow
	}
	if !c.IsSet("deny") {
		target.Deny = file.Deny
	}
	// An SSDB that was a slave becomes a sidecar of its master, unless flags give a role.
	hasRole := target.Upstream != "" || target.ReplicaOf != "" || len(target.Mirrors) > 0 || target.Failover
	if file.Master != nil && !hasRole {
		upstream := url.URL{Scheme: "ssdb", Host: file.Master.Addr, User: url.UserPassword("", file.Master.Password)}
		target.Upstream = upstream.String()
	}
	if !c.IsSet("log-level") {
		if err := c.Set("log-level", cmp.Or(file.LogLevel, "info")); err != nil {
			return err
		}
	}
	// The warnings are logged before the file's log level takes effect, so that it
	// cannot hide them.
	for _, warning := range file.Warnings {
		target.Logger.Warn(warning, "file", path)
	}
	target.Logger, err = newLogger(c)
	return err
}

// unlessSet takes a setting from the file, if the file has it and its flag is not set.
func unlessSet[T comparable](c *cli.Context, flag string, setting *T, fromFile T) {
	if !c.IsSet(flag) {
		*setting = cmp.Or(fromFile, *setting)
	}
}
