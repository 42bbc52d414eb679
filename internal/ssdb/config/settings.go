package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"
)

// builder turns entries into a Config.
//
// This file has the settings that say where the data are, where they come from, and who
// may reach them. A mistake in one of those is an error, because starting without it
// could expose or lose data. All other settings are in tuning.go.
type builder struct {
	Config
	// These are combined into Config.Listen and Config.Master by finish.
	ip, port string
	slaveofs []slaveofSection
}

// slaveofSection collects the settings below one slaveof line.
type slaveofSection struct {
	// entry is the slaveof line itself.
	entry
	host, ip, port, password string
	isMirror                 bool
}

// SSDB's defaults for the server section.
const (
	defaultIP   = "127.0.0.1"
	defaultPort = "8888"
)

// errSectionHasValue is for a line such as "server: x". Like the other errors about one
// entry, it reads as the rest of a sentence that begins with the entry's path.
var errSectionHasValue = errors.New("takes no value: put its settings on indented lines below it")

func (b *builder) warn(e entry, reason string) {
	b.Warnings = append(b.Warnings, fmt.Sprintf("line %d: %s has no effect: %s", e.line, e.path, reason))
}

// apply applies one entry whose path is in the schema.
func (b *builder) apply(e entry) (err error) {
	if e.path == "replication.slaveof" {
		b.slaveofs = append(b.slaveofs, slaveofSection{entry: e})
	}

	// A line without a value opens a section, or leaves a setting at its default. A
	// password is taken as it is written, so even one such as "#x" counts as a value.
	value := lowerValue(e.value)
	hasPassword := e.value != "" && strings.HasSuffix(e.path, ".auth")
	if value == "" && !hasPassword {
		return nil
	}

	if isTuning(e.path) {
		if reason := b.applyTuning(e.path, value); reason != nil {
			b.warn(e, reason.Error())
		}
		return nil
	}

	switch e.path {
	case "work_dir":
		b.WorkDir = stripValue(e.value)
	case "server.ip":
		b.ip, err = parseHost(value)
	case "server.port":
		b.port, err = parsePort(value)
	case "server.auth":
		b.Passwords = append(b.Passwords, e.value)
	case "server.readonly":
		b.ReadOnly, err = parseYesNo(value)
	case "server.allow":
		b.Allow = append(b.Allow, value)
	case "server.deny":
		b.Deny = append(b.Deny, value)
	default:
		name, inSlaveof := strings.CutPrefix(e.path, "replication.slaveof.")
		if !inSlaveof {
			return errSectionHasValue
		}
		if len(b.slaveofs) == 0 {
			return errors.New("must come below a slaveof line")
		}
		err = b.slaveofs[len(b.slaveofs)-1].apply(name, e.value)
	}
	return err
}

func (s *slaveofSection) apply(name, rawValue string) (err error) {
	value := lowerValue(rawValue)
	switch name {
	case "host":
		s.host, err = parseHost(value)
	case "ip":
		s.ip, err = parseHost(value)
	case "port":
		s.port, err = parsePort(value)
	case "auth":
		s.password = rawValue
	case "type":
		s.isMirror = value == "mirror"
		if value != "mirror" && value != "sync" {
			err = errors.New("must be sync or mirror")
		}
	}
	return err
}

// finish sets the fields of the Config that depend on more than one entry.
func (b *builder) finish() error {
	if b.ip != "" || b.port != "" {
		b.Listen = net.JoinHostPort(cmp.Or(b.ip, defaultIP), cmp.Or(b.port, defaultPort))
	}

	for _, slaveof := range b.slaveofs {
		host := cmp.Or(slaveof.ip, slaveof.host)
		switch {
		case host == "" && slaveof.port == "":
			// SSDB's sample file has a slaveof section with every line commented out.
		case host == "" || slaveof.port == "":
			return slaveof.errorf("slaveof needs both host and port")
		case slaveof.isMirror:
			return slaveof.errorf("slaveof with type: mirror cannot work with SSDB, " +
				"whose writes carry no stamps to merge by; run ssdbjet on both masters and link them with --mirror")
		case b.Master != nil:
			return slaveof.errorf("a second slaveof: a sidecar follows one SSDB, so run one for each")
		default:
			b.Master = &Master{Addr: net.JoinHostPort(host, slaveof.port), Password: slaveof.password}
		}
	}
	return nil
}
