// Datacenters runs two sites whose brokers are joined by a NATS leaf link. Each
// has a master that mirrors the other. In the west a relay also keeps a copy of
// the east's feed, and a replica follows that without crossing the link.
package main

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/examples/internal/demo"
)

//go:embed east.conf west.conf
var brokerConfigs embed.FS

func main() {
	addrs, err := demo.FreeAddrs(2)
	if err == nil {
		err = demo.Main(sites{leaf: addrs[0], westBroker: addrs[1]}.play)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "datacenters:", err)
		os.Exit(1)
	}
}

// sites is where the east takes the leaf link, and where the west's broker listens.
type sites struct{ leaf, westBroker string }

func (s sites) play(ctx context.Context, c *demo.Cluster, out io.Writer) error {
	// NATS reads a variable as it would the file's own text, hence the quotes.
	password := rand.Text()
	err := errors.Join(os.CopyFS(c.Dir, brokerConfigs),
		os.Setenv("LEAF_LISTEN", `"`+s.leaf+`"`), os.Setenv("LEAF_PASSWORD", `"`+password+`"`),
		os.Setenv("LEAF_URL", `"nats://west:`+password+"@"+s.leaf+`"`))
	if err != nil {
		return err
	}
	local := "nats://" + s.westBroker
	var nodes []*demo.Node
	for _, plan := range []struct {
		name   string
		config daemon.Config
	}{
		{"east", daemon.Config{NATSConfig: filepath.Join(c.Dir, "east.conf"), NATSListen: "127.0.0.1:0", Mirrors: []string{"main?domain=west"}}},
		{"west", daemon.Config{NATSConfig: filepath.Join(c.Dir, "west.conf"), NATSListen: s.westBroker, Mirrors: []string{"main?domain=east"}}},
		{"relay", daemon.Config{NATS: local, ReplicaOf: "main?domain=east", Feed: "east-copy"}},
		{"replica", daemon.Config{NATS: local, ReplicaOf: "east-copy"}},
	} {
		n, err := c.Start(ctx, plan.name, plan.config)
		if err != nil {
			return err
		}
		nodes = append(nodes, n)
	}
	east := nodes[0]
	west := nodes[1]
	replica := nodes[3]

	fmt.Fprintln(out, "Both masters take a write, and every node gets both:")
	for _, master := range []*demo.Node{east, west} {
		if err := errors.Join(master.Catchup(ctx), master.Write(ctx)); err != nil {
			return err
		}
	}
	for _, n := range nodes {
		if err := errors.Join(n.Catchup(ctx), n.Show(ctx, out)); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, `
Try these in another terminal:

  redis-cli -p %s set greeting "from the west"
  redis-cli -p %s get greeting
  redis-cli -p %s get greeting
  go run ./cmd/ssdbjet status --addr %s
`, west.Port(), east.Port(), replica.Port(), east.Addr())
	return nil
}
