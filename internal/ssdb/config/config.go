// Package config reads SSDB's configuration file.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const maxFile = 1 << 20

// Config is what a file sets. A zero field was not set.
type Config struct {
	WorkDir string

	Listen      string // host:port
	Passwords   []string
	ReadOnly    bool
	Allow, Deny []string
	SlowLog     time.Duration

	SyncSpeed int64 // bytes a second
	Master    *Master

	LogLevel string // debug, info, warn or error

	CacheSize, WriteBufferSize, BlockSize int64 // bytes
	MaxOpenFiles                          int64
	NoCompression                         bool
	CompactionSpeed                       int64 // bytes a second

	// Warnings name the settings that have no effect here.
	Warnings []string
}

// Master is a slaveof block.
type Master struct {
	Addr, Password string
}

var errSection = errors.New("takes no value: put its settings on indented lines below it")

// Load reads the file at path. WorkDir is resolved from the file's folder.
func Load(path string) (Config, error) {
	f, err := os.Open(path)
	if err != nil {
		return Config{}, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err != nil {
		return Config{}, err
	}
	if len(data) > maxFile {
		return Config{}, fmt.Errorf("%s is too large to be an ssdb.conf", path)
	}
	c, err := Parse(data)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	if c.WorkDir != "" && !filepath.IsAbs(c.WorkDir) {
		c.WorkDir = filepath.Join(filepath.Dir(path), c.WorkDir)
	}
	return c, nil
}

// Parse reads a file's bytes. Of a setting given twice the last counts, as in
// SSDB; auth, allow and deny add up.
func Parse(data []byte) (Config, error) {
	entries, err := parseEntries(data)
	if err != nil {
		return Config{}, err
	}
	var b builder
	settings := 0
	for _, e := range entries {
		if !e.known {
			b.warn(e, cmp.Or(e.mistake, "SSDB has no such setting"))
			continue
		}
		settings++
		if err := b.set(e); err != nil {
			return Config{}, e.errorf("%s %v", e.path, err)
		}
	}
	if settings == 0 {
		return Config{}, errors.New("found none of SSDB's settings; name an ssdb.conf")
	}
	if err := b.finish(); err != nil {
		return Config{}, err
	}
	return b.Config, nil
}

type builder struct {
	Config
	ip, port string
	masters  []slaveof
}

type slaveof struct {
	entry
	host, ip, port, password string
	mirror                   bool
}

func (b *builder) warn(e entry, why string) {
	b.Warnings = append(b.Warnings, fmt.Sprintf("line %d: %s has no effect: %s", e.line, e.path, why))
}

func (b *builder) set(e entry) (err error) {
	if e.path == "replication.slaveof" {
		b.masters = append(b.masters, slaveof{entry: e})
	}
	v := lowerValue(e.value)
	if v == "" && (e.value == "" || !strings.HasSuffix(e.path, ".auth")) {
		return nil
	}
	if isTuning(e.path) {
		if why := b.tune(e.path, v); why != nil {
			b.warn(e, why.Error())
		}
		return nil
	}
	switch e.path {
	case "work_dir":
		b.WorkDir = stripValue(e.value)
	case "server.ip":
		b.ip, err = parseHost(v)
	case "server.port":
		b.port, err = parsePort(v)
	case "server.auth":
		b.Passwords = append(b.Passwords, e.value)
	case "server.readonly":
		b.ReadOnly, err = parseYesNo(v)
	case "server.allow":
		b.Allow = append(b.Allow, v)
	case "server.deny":
		b.Deny = append(b.Deny, v)
	default:
		name, ok := strings.CutPrefix(e.path, "replication.slaveof.")
		if !ok {
			return errSection
		}
		if len(b.masters) == 0 {
			return errors.New("must stand below a slaveof line")
		}
		err = b.masters[len(b.masters)-1].set(name, e.value)
	}
	return err
}

func (m *slaveof) set(name, value string) (err error) {
	switch v := lowerValue(value); name {
	case "host":
		m.host, err = parseHost(v)
	case "ip":
		m.ip, err = parseHost(v)
	case "port":
		m.port, err = parsePort(v)
	case "auth":
		m.password = value
	case "type":
		if m.mirror = v == "mirror"; !m.mirror && v != "sync" {
			err = errors.New("must be sync or mirror")
		}
	}
	return err
}

func (b *builder) finish() error {
	if b.ip != "" || b.port != "" {
		b.Listen = net.JoinHostPort(cmp.Or(b.ip, "127.0.0.1"), cmp.Or(b.port, "8888"))
	}
	for _, m := range b.masters {
		host := cmp.Or(m.ip, m.host)
		switch {
		case host == "" && m.port == "":
			// SSDB's sample file has a slaveof with every line commented out.
		case host == "" || m.port == "":
			return m.errorf("slaveof needs both host and port")
		case m.mirror:
			return m.errorf("slaveof with type: mirror cannot work with SSDB, whose writes carry no stamps to merge by; " +
				"run ssdbjet on both masters and link them with --mirror")
		case b.Master != nil:
			return m.errorf("a second slaveof: a sidecar follows one SSDB, so run one for each")
		default:
			b.Master = &Master{Addr: net.JoinHostPort(host, m.port), Password: m.password}
		}
	}
	return nil
}

// stripValue cuts a comment and quotes off a value. Passwords do not pass through it:
// SSDB's clients send those characters too.
func stripValue(value string) string {
	for i, r := range value {
		if r == '#' && (i == 0 || value[i-1] == ' ' || value[i-1] == '\t') {
			value = strings.TrimSpace(value[:i])
			break
		}
	}
	return strings.Trim(value, `"'`)
}

// lowerValue is a value in which letter case means nothing.
func lowerValue(value string) string { return strings.ToLower(stripValue(value)) }

func parseHost(v string) (string, error) {
	v = strings.Trim(v, "[]")
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".:-_%", r)
	}
	if strings.ContainsFunc(v, odd) || strings.Count(v, ":") == 1 {
		return "", errors.New("must be one address or host name, without a port")
	}
	return v, nil
}

func parsePort(v string) (string, error) {
	n, err := strconv.ParseUint(v, 10, 16)
	if err != nil {
		return "", errors.New("must be a number up to 65535")
	}
	return strconv.FormatUint(n, 10), nil
}

func parseYesNo(v string) (bool, error) {
	if v != "yes" && v != "no" {
		return false, errors.New("must be yes or no")
	}
	return v == "yes", nil
}
