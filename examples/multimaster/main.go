// Multimaster runs three masters that mirror one another. Each first takes
// writes while the others are down; then all three start, and merge.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/examples/internal/demo"
)

func main() {
	brokers, err := demo.FreeAddrs(3)
	if err == nil {
		err = demo.Main(mesh(brokers).play)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "multimaster:", err)
		os.Exit(1)
	}
}

// mesh is the address of each master's own broker.
type mesh []string

// start is `ssdbjet serve --feed a --nats-listen A --mirror nats://B/b --mirror nats://C/c`.
func (m mesh) start(ctx context.Context, c *demo.Cluster, i int) (*demo.Node, error) {
	name := func(i int) string { return string(rune('a' + i)) }
	config := daemon.Config{Feed: name(i), NATSListen: m[i]}
	for peer, broker := range m {
		if peer != i {
			config.Mirrors = append(config.Mirrors, "nats://"+broker+"/"+name(peer))
		}
	}
	return c.Start(ctx, name(i), config)
}

func (m mesh) play(ctx context.Context, c *demo.Cluster, out io.Writer) error {
	fmt.Fprintln(out, "Each master takes writes alone:")
	for i := range m {
		n, err := m.start(ctx, c, i)
		if err != nil {
			return err
		}
		if err := errors.Join(n.Write(ctx), n.Show(ctx, out), n.Stop()); err != nil {
			return err
		}
	}

	fmt.Fprintln(out, "Together, the last set wins, increments add up, and no push is lost:")
	masters := make([]*demo.Node, len(m))
	for i := range m {
		var err error
		if masters[i], err = m.start(ctx, c, i); err != nil {
			return err
		}
	}
	for _, n := range masters {
		if err := errors.Join(n.Catchup(ctx), n.Show(ctx, out)); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, `
Try these in another terminal:

  redis-cli -p %s incrby visits 10
  redis-cli -p %s incrby visits 100
  redis-cli -p %s get visits
  go run ./cmd/ssdbjet status --addr %s
`, masters[0].Port(), masters[1].Port(), masters[2].Port(), masters[0].Addr())
	return nil
}
