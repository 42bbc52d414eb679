// Datacenters runs two sites, east and west, in one process. Each site has its own
// NATS broker, and a leaf node connection joins the two (see east.conf and west.conf).
//
// Each site has a master that mirrors the other site's. In the west, a relay also
// keeps a copy of the east's feed. A replica follows that copy, and so adds no
// traffic between the sites.
package main

import (
	"context"
	"crypto/rand"
	"embed"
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
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "datacenters:", err)
		os.Exit(1)
	}
}

func run() error {
	addrs, err := demo.FreeAddrs(2)
	if err != nil {
		return err
	}
	example := sites{eastLeafAddr: addrs[0], westBrokerAddr: addrs[1]}
	return demo.RunUntilInterrupted(example.run)
}

// sites holds the addresses that must be known before any node starts.
type sites struct {
	// eastLeafAddr is where the east's broker accepts the leaf node connection.
	eastLeafAddr string
	// westBrokerAddr is where the relay and the replica reach the west's broker.
	westBrokerAddr string
}

func (s sites) run(ctx context.Context, cluster *demo.Cluster, out io.Writer) error {
	if err := s.configureBrokers(cluster.Dir); err != nil {
		return err
	}

	// Both masters publish a feed named main. The JetStream domain says which is meant.
	east, err := cluster.Start(ctx, "east", daemon.Config{
		NATSConfig: filepath.Join(cluster.Dir, "east.conf"),
		NATSListen: "127.0.0.1:0",
		Mirrors:    []string{"main?domain=west"},
	})
	if err != nil {
		return err
	}
	west, err := cluster.Start(ctx, "west", daemon.Config{
		NATSConfig: filepath.Join(cluster.Dir, "west.conf"),
		NATSListen: s.westBrokerAddr,
		Mirrors:    []string{"main?domain=east"},
	})
	if err != nil {
		return err
	}

	// The relay is a replica of the east that publishes a feed of its own in the west.
	westBroker := "nats://" + s.westBrokerAddr
	relay, err := cluster.Start(ctx, "relay", daemon.Config{
		NATS:      westBroker,
		ReplicaOf: "main?domain=east",
		Feed:      "east-copy",
	})
	if err != nil {
		return err
	}
	replica, err := cluster.Start(ctx, "replica", daemon.Config{NATS: westBroker, ReplicaOf: "east-copy"})
	if err != nil {
		return err
	}

	fmt.Fprintln(out, "Both masters take a write, and every node gets both:")
	for _, master := range []*demo.Node{east, west} {
		if err := master.Catchup(ctx); err != nil {
			return err
		}
		if err := master.WriteSample(ctx); err != nil {
			return err
		}
	}
	if err := demo.CatchUpAndPrint(ctx, out, east, west, relay, replica); err != nil {
		return err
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

// configureBrokers copies the brokers' configuration files to dir, and sets the
// environment variables that those files refer to.
func (s sites) configureBrokers(dir string) error {
	password := rand.Text()
	variables := map[string]string{
		"LEAF_LISTEN":   s.eastLeafAddr,
		"LEAF_PASSWORD": password,
		"LEAF_URL":      "nats://west:" + password + "@" + s.eastLeafAddr,
	}
	for name, value := range variables {
		// NATS parses a variable's value as if it were text in the file, so a
		// string needs quotes.
		if err := os.Setenv(name, `"`+value+`"`); err != nil {
			return err
		}
	}
	return os.CopyFS(dir, brokerConfigs)
}
