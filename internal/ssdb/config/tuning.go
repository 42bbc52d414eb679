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

// This file has the tuning settings, which affect neither the data nor who may reach
// them. A mistake in one gives a warning, and never keeps a node from starting.

// tuningPaths lists the tuning settings. The path of a section covers all that is in it.
var tuningPaths = []string{
	"pidfile", "logger", "leveldb", "server.slowlog_timeout",
	"replication.binlog", "replication.sync_speed", "replication.slaveof.id", "replication.slaveof.recv_timeout",
}

func isTuning(path string) bool {
	return slices.ContainsFunc(tuningPaths, func(tuning string) bool {
		return path == tuning || strings.HasPrefix(path, tuning+".")
	})
}

// isTuningName reports whether some section has a tuning setting of this name. It is for
// a line whose section could not be worked out.
func isTuningName(name string) bool {
	return slices.ContainsFunc(sectionsAllowing(name), func(section string) bool {
		return isTuning(joinPath(section, name))
	})
}

// noEffect lists the settings that do nothing in ssdbjet, each with the reason.
var noEffect = map[string]string{
	"pidfile":                          "ssdbjet stays in the foreground and locks its folder",
	"replication.binlog.capacity":      "--retention bounds the log, in bytes",
	"replication.slaveof.id":           "a sidecar keeps its position when its master's address changes",
	"replication.slaveof.recv_timeout": "a sidecar reconnects after 30 s of silence",
	"logger.output":                    "the log goes to standard error",
	"logger.rotate.size":               "the log goes to standard error",
}

// logLevels maps SSDB's log levels to ssdbjet's.
var logLevels = map[string]string{
	"trace": "debug",
	"debug": "debug",
	"info":  "info",
	"warn":  "warn",
	"error": "error",
	"fatal": "error",
	"none":  "error",
}

// applyTuning applies a tuning setting. If it returns an error, it has changed nothing,
// and the error is the reason to give in the warning.
func (c *Config) applyTuning(path, value string) error {
	if reason, ok := noEffect[path]; ok {
		return errors.New(reason)
	}
	switch path {
	case "server.slowlog_timeout":
		return slowLog.parse(value, (*int64)(&c.SlowLog))
	case "replication.sync_speed":
		return speed.parse(value, &c.SyncSpeed)
	case "leveldb.compaction_speed":
		return speed.parse(value, &c.CompactionSpeed)
	case "leveldb.cache_size":
		return cacheSize.parse(value, &c.CacheSize)
	case "leveldb.write_buffer_size":
		return writeBufferSize.parse(value, &c.WriteBufferSize)
	case "leveldb.block_size":
		return blockSize.parse(value, &c.BlockSize)
	case "leveldb.max_open_files":
		return openFiles.parse(value, &c.MaxOpenFiles)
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
		return fmt.Errorf("it %w", errSectionHasValue)
	}
	return nil
}

// quantity describes a kind of numeric setting.
type quantity struct {
	// unit is what 1 in the file is worth in the Config. For example, the file gives a
	// cache's size in MB, and the Config in bytes.
	unit     int64
	unitName string
	// min and max bound the values that a node can work with, in the file's units.
	min, max float64
}

const (
	kilobyte = 1 << 10
	megabyte = 1 << 20
)

var (
	slowLog         = quantity{unit: int64(time.Millisecond), unitName: "milliseconds", min: 0, max: 1e9}
	speed           = quantity{unit: megabyte, unitName: "MB a second", min: 0.001, max: 1e9}
	cacheSize       = quantity{unit: megabyte, unitName: "MB", min: 1, max: 1 << 20}
	writeBufferSize = quantity{unit: megabyte, unitName: "MB", min: 0.0625, max: 1024}
	blockSize       = quantity{unit: kilobyte, unitName: "KB", min: 1, max: 4096}
	openFiles       = quantity{unit: 1, unitName: "files", min: 1, max: 1 << 20}
)

// parse converts a value to the Config's units, and stores it in field. SSDB writes "no
// limit" as -1, so a value that is not positive leaves the field unset.
func (q quantity) parse(value string, field *int64) error {
	n, err := strconv.ParseFloat(value, 64)
	switch {
	case err == nil && n <= 0:
		*field = 0
	case err == nil && q.min <= n && n <= q.max:
		*field = int64(n * float64(q.unit))
	default:
		return fmt.Errorf("it must be a plain number of %s, from %s to %s",
			q.unitName, humanize.Commaf(q.min), humanize.Commaf(q.max))
	}
	return nil
}
