package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// tuningPaths are the settings, and whole sections, that touch neither the data
// nor who may reach them. A mistake in one is a warning, and never stops a start.
var tuningPaths = []string{
	"pidfile", "logger", "leveldb", "server.slowlog_timeout",
	"replication.binlog", "replication.sync_speed", "replication.slaveof.id", "replication.slaveof.recv_timeout",
}

func isTuning(path string) bool {
	return slices.ContainsFunc(tuningPaths, func(tuning string) bool {
		return path == tuning || strings.HasPrefix(path, tuning+".")
	})
}

// isTuningName is isTuning for a name without its sections.
func isTuningName(name string) bool {
	for section, names := range schema {
		if slices.Contains(names, name) && isTuning(joinPath(section, name)) {
			return true
		}
	}
	return false
}

// noEffect says why a setting of SSDB's does nothing here.
var noEffect = map[string]string{
	"pidfile":                          "ssdbjet stays in the foreground and locks its folder",
	"replication.binlog.capacity":      "--retention bounds the log, in bytes",
	"replication.slaveof.id":           "a sidecar keeps its place when its master's address changes",
	"replication.slaveof.recv_timeout": "a sidecar reconnects after 30 s of silence",
	"logger.output":                    "the log goes to standard error",
	"logger.rotate.size":               "the log goes to standard error",
}

var logLevels = map[string]string{
	"trace": "debug", "debug": "debug", "info": "info", "warn": "warn", "error": "error", "fatal": "error", "none": "error",
}

// tune applies a tuning setting. If it returns an error, which says why the
// setting has no effect, it has changed nothing.
func (c *Config) tune(path, value string) error {
	if why, ok := noEffect[path]; ok {
		return errors.New(why)
	}
	switch path {
	case "server.slowlog_timeout":
		return slowLog.read(value, (*int64)(&c.SlowLog))
	case "replication.sync_speed":
		return speed.read(value, &c.SyncSpeed)
	case "leveldb.compaction_speed":
		return speed.read(value, &c.CompactionSpeed)
	case "leveldb.cache_size":
		return cacheSize.read(value, &c.CacheSize)
	case "leveldb.write_buffer_size":
		return writeBufferSize.read(value, &c.WriteBufferSize)
	case "leveldb.block_size":
		return blockSize.read(value, &c.BlockSize)
	case "leveldb.max_open_files":
		return openFiles.read(value, &c.MaxOpenFiles)
	case "leveldb.compression":
		compress, err := parseYesNo(value)
		if err != nil {
			return fmt.Errorf("it %w", err)
		}
		c.NoCompression = !compress
	case "replication.binlog":
		if value != "yes" {
			return errors.New("it is always on")
		}
	case "logger.level":
		level, ok := logLevels[value]
		if !ok {
			return errors.New("it must be trace, debug, info, warn, error, fatal or none")
		}
		c.LogLevel = level
	default:
		return fmt.Errorf("it %w", errSection)
	}
	return nil
}

// A quantity is a kind of numeric setting: its unit in the file, and the range
// that a node can work with, in those units.
type quantity struct {
	unit        int64
	unitName    string
	least, most float64
}

var (
	slowLog         = quantity{int64(time.Millisecond), "milliseconds", 0, 1e9}
	speed           = quantity{1 << 20, "MB a second", 0.001, 1e9}
	cacheSize       = quantity{1 << 20, "MB", 1, 1 << 20}
	writeBufferSize = quantity{1 << 20, "MB", 0.0625, 1024}
	blockSize       = quantity{1 << 10, "KB", 1, 4096}
	openFiles       = quantity{1, "files", 1, 1 << 20}
)

// read parses a number of units. SSDB writes "no limit" as -1, which gives 0.
func (q quantity) read(value string, into *int64) error {
	n, err := strconv.ParseFloat(value, 64)
	switch {
	case err == nil && n <= 0:
		*into = 0
	case err == nil && q.least <= n && n <= q.most:
		*into = int64(n * float64(q.unit))
	default:
		return fmt.Errorf("it must be a plain number of %s, from %s to %s", q.unitName, humanize.Commaf(q.least), humanize.Commaf(q.most))
	}
	return nil
}
