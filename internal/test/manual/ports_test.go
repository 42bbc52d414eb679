package manual

// A task must never reach a server that it did not start, such as a developer's
// own node on port 8888. This file moves a task to free ports, and refuses a
// command that would escape that by using a default port.

import (
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

var (
	// documentedPort matches the ports that a task may use: 88xx for clients, 80xx
	// for HTTP, 42xx, 62xx and 74xx for NATS, and 6379 for Redis.
	documentedPort = regexp.MustCompile(`\b(?:(?:88|80|42|62|74)\d\d|6379)\b`)
	// anyPort matches a number in a place where a command takes a port.
	anyPort = regexp.MustCompile(`(?:127\.0\.0\.1:|localhost:|-p |--port |port: )(\d+)`)
)

// portRules lists the programs that have a default port. A line that matches
// command must also match explicit.
var portRules = []struct{ command, explicit string }{
	{`ssdbjet(-old)? serve`, `--listen |--config `},
	{`ssdbjet(-old)? serve`, `--nats(-listen|-config)? |--replica-of '?(nats|tls)://`},
	{`ssdbjet(-old)? (status|verify|promote|resync|backup)`, `--addr `},
	{`ssdbjet(-old)? (tail|sink|binlog)`, `(tail|sink|binlog) '?(nats|tls)://`},
	{`redis-cli|ssdb-dump`, ` -p `},
	{`(redis|nats)-server`, ` --port `},
}

// checkPorts fails if a script uses a port that withFreePorts would not replace.
func checkPorts(script string) error {
	for _, match := range anyPort.FindAllStringSubmatch(script, -1) {
		if !documentedPort.MatchString(match[1]) {
			return fmt.Errorf("the test cannot replace the port %s", match[1])
		}
	}

	for line := range strings.Lines(strings.ReplaceAll(script, "\\\n", "")) {
		for _, rule := range portRules {
			hasDefault := regexp.MustCompile(rule.command).MatchString(line)
			if hasDefault && !regexp.MustCompile(rule.explicit).MatchString(line) {
				return fmt.Errorf("%q uses a default port; it must match %q", line, rule.explicit)
			}
		}
	}
	return nil
}

// withFreePorts returns the actions with each documented port replaced by a free one.
func withFreePorts(t *testing.T, actions []action) []action {
	t.Helper()
	freePorts := map[string]string{}
	replace := func(port string) string {
		if freePorts[port] == "" {
			_, freePorts[port], _ = net.SplitHostPort(testkit.FreeAddr(t))
		}
		return freePorts[port]
	}

	var moved []action
	for _, a := range actions {
		if err := checkPorts(a.script); err != nil {
			t.Fatalf("line %d: %v", a.line, err)
		}
		a.script = documentedPort.ReplaceAllStringFunc(a.script, replace)
		a.want = documentedPort.ReplaceAllStringFunc(a.want, replace)
		moved = append(moved, a)
	}
	return moved
}

func TestACommandWithADefaultOrUnknownPortIsRefused(t *testing.T) {
	for _, script := range []string{
		"ssdbjet serve --listen 127.0.0.1:8888",
		"ssdbjet status",
		"ssdbjet tail main",
		"redis-cli ping",
		"redis-cli -p 9999 ping",
	} {
		if checkPorts(script) == nil {
			t.Errorf("%q is accepted", script)
		}
	}
}
