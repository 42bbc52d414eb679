package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
	"github.com/ssdbjet/ssdbjet/internal/test/testkit"
)

// This file starts nodes, sends them requests, and compares their data.

// node is one `ssdbjet serve` process. dir is its data folder, and addr is its client port.
type node struct {
	process
	dir, addr string
	// natsAddr is where the embedded broker listens, and feed is the URL of the feed "main" on that
	// broker. Both are empty if the node was given --nats.
	natsAddr, feed string
	password       string
}

// newNode returns a node that has not started. Unless args contains --nats, the node gets a free address
// for an embedded broker.
func newNode(t testing.TB, args ...string) *node {
	t.Helper()
	n := &node{dir: filepath.Join(t.TempDir(), "data"), addr: testkit.FreeAddr(t)}
	n.path = binary
	n.args = append([]string{"serve", "--dir", n.dir, "--listen", n.addr}, args...)
	if !slices.Contains(args, "--nats") {
		n.natsAddr = testkit.FreeAddr(t)
		n.feed = "nats://" + n.natsAddr + "/main"
		n.args = append(n.args, "--nats-listen", n.natsAddr)
	}

	if i := slices.Index(args, "--auth"); i >= 0 {
		n.password = args[i+1]
	}
	n.registerCleanup(t)
	return n
}

// startNode starts a node with the given flags, and waits until it is ready.
func startNode(t testing.TB, args ...string) *node {
	t.Helper()
	n := newNode(t, args...)
	n.start()
	return n
}

// startNodeWith is startNode with another build of ssdbjet.
func startNodeWith(t testing.TB, program string, args ...string) *node {
	t.Helper()
	n := newNode(t, args...)
	n.path = program
	n.start()
	return n
}

func (n *node) dial(ctx context.Context) (*protocol.Client, error) {
	return protocol.Dial(ctx, n.addr, protocol.DialOptions{Password: n.password})
}

// client returns a new connection, which is closed when the test ends.
func (n *node) client() *protocol.Client {
	n.t.Helper()
	c, err := n.dial(n.t.Context())
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() { c.Close() })
	return c
}

// try sends one request on a new connection. An error reply is returned as an error too.
func (n *node) try(args ...string) (protocol.Reply, error) {
	ctx, cancel := context.WithTimeout(n.t.Context(), testkit.WaitTimeout)
	defer cancel()
	c, err := n.dial(ctx)
	if err != nil {
		return protocol.Reply{}, err
	}
	defer c.Close()
	reply, err := c.Do(ctx, args...)
	if err == nil {
		err = reply.Err()
	}
	return reply, err
}

// do sends one request that must succeed, and returns the reply's values,
// joined by commas.
func (n *node) do(args ...string) string {
	n.t.Helper()
	reply, err := n.try(args...)
	if err != nil {
		n.t.Fatalf("%.200q: %v", args, err)
	}
	return strings.Join(reply.Values, ",")
}

// want fails the test unless the request gets the given reply, with its values joined by commas.
func (n *node) want(reply string, args ...string) {
	n.t.Helper()
	if got := n.do(args...); got != reply {
		n.t.Fatalf("%q on %s = %.200q, want %.200q", args, n.addr, got, reply)
	}
}

// awaitReply repeats a request until it gets the given reply, with its values joined by commas.
func (n *node) awaitReply(want string, args ...string) {
	n.t.Helper()
	testkit.Eventually(n.t, func() string {
		reply, err := n.try(args...)
		got := strings.Join(reply.Values, ",")
		return testkit.Unless(err == nil && got == want,
			"%q on %s = %.200q, %v; want %.200q", args, n.addr, got, err, want)
	})
}

// contents reads all that a node serves, and checks its sizes against its rows.
func (n *node) contents() testkit.Contents {
	n.t.Helper()
	client := n.client()
	defer client.Close()
	c := testkit.ServedContents(n.t, client)
	check := func(command, name string, rows int) {
		if size := testkit.MustDo(n.t, client, command, name)[0]; size != fmt.Sprint(rows) {
			n.t.Errorf("%s %q on %s = %s, but it has %d rows", command, name, n.addr, size, rows)
		}
	}

	for name, rows := range c.Hashes {
		check("hsize", name, len(rows))
	}
	for name, rows := range c.ZSets {
		check("zsize", name, len(rows))
	}

	for name, items := range c.Queues {
		check("qsize", name, len(items))
	}
	return c
}

// mustEqual waits for SYNC with a master, and fails the test if the replica's data then differs from the
// master's. Nothing may write to the master meanwhile.
func (n *node) mustEqual(master *node) daemon.Link {
	n.t.Helper()
	link := n.awaitSync(master)
	if diff := n.contents().Diff(master.contents()); diff != "" {
		n.t.Fatalf("%s says SYNC, but %s", n.addr, diff)
	}
	return link
}

// mustRefuse fails the test unless the request gets an error that contains text.
func (n *node) mustRefuse(text string, args ...string) {
	n.t.Helper()
	if reply, err := n.try(args...); err == nil || !strings.Contains(err.Error(), text) {
		n.t.Fatalf("%q on %s = %v, %v; want an error with %q", args, n.addr, reply, err, text)
	}
}

// startMasterAndReplica starts a separate broker, and a master and a replica that use it.
func startMasterAndReplica(t *testing.T, masterArgs ...string) (broker *natsServer, master, replica *node) {
	t.Helper()
	broker = startNATS(t, "")
	master = startNode(t, append([]string{"--nats", broker.url}, masterArgs...)...)
	return broker, master, startNode(t, "--nats", broker.url, "--replica-of", "main")
}

// withoutFlag returns args without a flag and its value.
func withoutFlag(args []string, flag string) []string {
	at := slices.Index(args, flag)
	return slices.Concat(args[:at], args[at+2:])
}
