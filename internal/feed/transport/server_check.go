package transport

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// This file checks that a NATS server is able to carry a feed.

// NATS 2.9 is the oldest version that can carry a feed. It is the first with named
// ephemeral consumers, and with pull requests that are limited in bytes.
const (
	minMajorVersion = 2
	minMinorVersion = 9
)

// minMaxPayload is the lowest max_payload that a server may have. It fits a feed's
// largest message in the form in which JetStream's API returns it: as base64, inside
// JSON. An answer that exceeds max_payload closes a leaf node connection.
const minMaxPayload = wire.MaxMessage*4/3 + 4096

// checkServer returns an error if the connected server cannot carry a feed. While
// there is no connection it returns nil, and the request that follows reports that.
func (c *Conn) checkServer() error {
	if !c.NATS.IsConnected() {
		return nil
	}
	if limit := c.NATS.MaxPayload(); limit < minMaxPayload {
		return fmt.Errorf("the broker of %s takes messages of %d bytes only: set its max_payload to 1MB",
			c.Address, limit)
	}
	return c.Unavailable() // Unavailable checks the version.
}

// checkVersion refuses a server that is too old. It accepts a version that it cannot
// parse. Package natssink recognises the error by the words "is too old".
func checkVersion(version string) error {
	majorText, rest, _ := strings.Cut(version, ".")
	minorText, _, _ := strings.Cut(rest, ".")
	major, majorErr := strconv.Atoi(majorText)
	minor, minorErr := strconv.Atoi(minorText)

	parsed := majorErr == nil && minorErr == nil
	tooOld := major < minMajorVersion || major == minMajorVersion && minor < minMinorVersion
	if parsed && tooOld {
		return fmt.Errorf("NATS %s is too old: upgrade it to %d.%d or later", version, minMajorVersion, minMinorVersion)
	}
	return nil
}
