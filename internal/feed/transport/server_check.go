package transport

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ssdbjet/ssdbjet/internal/feed/wire"
)

// The oldest NATS server that can carry a feed. It is the first with named
// ephemeral consumers, and with pull requests that are limited in bytes.
const (
	minMajor = 2
	minMinor = 9
)

// minPayload fits a feed's largest message as JetStream returns it on request:
// in base64, inside JSON. A larger answer than max_payload closes a leaf link.
const minPayload = wire.MaxMessage*4/3 + 4096

// checkVersion refuses a server that is too old. One whose version cannot be
// read gets the benefit of the doubt.
func checkVersion(version string) error {
	majorText, rest, _ := strings.Cut(version, ".")
	minorText, _, _ := strings.Cut(rest, ".")
	major, majorErr := strconv.Atoi(majorText)
	minor, minorErr := strconv.Atoi(minorText)
	if majorErr == nil && minorErr == nil && (major < minMajor || major == minMajor && minor < minMinor) {
		return fmt.Errorf("NATS %s is too old: upgrade it to %d.%d or later", version, minMajor, minMinor)
	}
	return nil
}

// checkServer says why the connected server cannot carry a feed, if it cannot.
func (c *Conn) checkServer() error {
	if !c.NATS.IsConnected() {
		return nil
	}
	if limit := c.NATS.MaxPayload(); limit < minPayload {
		return fmt.Errorf("the broker of %s takes messages of %d bytes only: set its max_payload to 1MB", c.Address, limit)
	}
	return c.Unavailable()
}
