// Package config reads SSDB's configuration file, ssdb.conf, so that ssdbjet can start
// from the file of the SSDB that it replaces.
//
// It works in two passes. parse.go splits the text into entries, each with a path such
// as "server.port". settings.go and tuning.go then turn the entries into a Config.
// Start reading at Parse.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// maxFileBytes is far above the size of any real ssdb.conf.
const maxFileBytes = 1 << 20

// Config is what a file sets. A field that the file does not set is zero.
type Config struct {
	WorkDir string

	// These come from the server section.
	Listen      string // host:port
	Passwords   []string
	ReadOnly    bool
	Allow, Deny []string
	SlowLog     time.Duration

	// These come from the replication section.
	SyncSpeed int64 // This is in bytes a second.
	Master    *Master

	// This comes from the logger section.
	LogLevel string // debug, info, warn or error

	// These come from the leveldb section.
	CacheSize, WriteBufferSize, BlockSize int64 // This is in bytes.
	MaxOpenFiles                          int64
	NoCompression                         bool
	CompactionSpeed                       int64 // This is in bytes a second.

	// Warnings name the lines that have no effect in ssdbjet, and say why.
	Warnings []string
}

// Master is the SSDB that a slaveof section says to follow.
type Master struct {
	Addr, Password string
}

// Load reads the file at path. As in SSDB, a relative WorkDir starts from the file's folder.
func Load(path string) (Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return Config{}, err
	}
	defer file.Close()

	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return Config{}, err
	}
	if len(data) > maxFileBytes {
		return Config{}, fmt.Errorf("%s is too large to be an ssdb.conf", path)
	}

	config, err := Parse(data)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	if config.WorkDir != "" && !filepath.IsAbs(config.WorkDir) {
		config.WorkDir = filepath.Join(filepath.Dir(path), config.WorkDir)
	}
	return config, nil
}

// Parse reads the contents of a file. If a setting is given twice, the last one counts,
// as in SSDB. The exceptions are server's auth, allow and deny, which add up.
func Parse(data []byte) (Config, error) {
	entries, err := parseEntries(data)
	if err != nil {
		return Config{}, err
	}

	var b builder
	anyKnown := false
	for _, e := range entries {
		if !e.known {
			b.warn(e, cmp.Or(e.syntaxError, "SSDB has no such setting"))
			continue
		}
		anyKnown = true
		if err := b.apply(e); err != nil {
			return Config{}, e.errorf("%s %v", e.path, err)
		}
	}
	if !anyKnown {
		return Config{}, errors.New("found none of SSDB's settings; name an ssdb.conf")
	}

	if err := b.finish(); err != nil {
		return Config{}, err
	}
	return b.Config, nil
}
