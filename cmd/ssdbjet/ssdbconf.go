package main

import (
	"cmp"
	"net/url"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/daemon"
	ssdbconf "github.com/ssdbjet/ssdbjet/internal/ssdb/config"
)

// applyConfigFile fills in from --config what no flag or variable has set.
func applyConfigFile(c *cli.Context, config *daemon.Config) error {
	path := c.String("config")
	if path == "" {
		return nil
	}
	file, err := ssdbconf.Load(path)
	if err != nil {
		return err
	}
	unlessSet(c, "dir", &config.Dir, file.WorkDir)
	unlessSet(c, "listen", &config.Listen, file.Listen)
	unlessSet(c, "readonly", &config.ReadOnly, file.ReadOnly)
	unlessSet(c, "slowlog", &config.SlowLog, file.SlowLog)
	unlessSet(c, "sync-speed", &config.SyncSpeed, file.SyncSpeed)
	unlessSet(c, "compaction-speed", &config.CompactionSpeed, file.CompactionSpeed)
	unlessSet(c, "cache-size", &config.CacheSize, int(file.CacheSize))
	unlessSet(c, "write-buffer-size", &config.WriteBufferSize, int(file.WriteBufferSize))
	config.BlockSize, config.MaxOpenFiles, config.NoCompression = int(file.BlockSize), int(file.MaxOpenFiles), file.NoCompression
	if len(config.Passwords) == 0 {
		config.Passwords = file.Passwords
	}
	if !c.IsSet("allow") {
		config.Allow = file.Allow
	}
	if !c.IsSet("deny") {
		config.Deny = file.Deny
	}
	if m := file.Master; m != nil && config.Upstream+config.ReplicaOf == "" && len(config.Mirrors) == 0 && !config.Failover {
		config.Upstream = (&url.URL{Scheme: "ssdb", Host: m.Addr, User: url.UserPassword("", m.Password)}).String()
	}
	if !c.IsSet("log-level") {
		if err := c.Set("log-level", cmp.Or(file.LogLevel, "info")); err != nil {
			return err
		}
	}
	// The warnings come from a logger that the file's level cannot silence.
	for _, warning := range file.Warnings {
		config.Logger.Warn(warning, "file", path)
	}
	config.Logger, err = newLogger(c)
	return err
}

func unlessSet[T comparable](c *cli.Context, flag string, setting *T, fromFile T) {
	if !c.IsSet(flag) {
		*setting = cmp.Or(fromFile, *setting)
	}
}
