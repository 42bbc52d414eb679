// Multimaster runs three masters that mirror one another. Each first takes
// writes while the others are down. Then all three start, and merge their data.
package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/examples/internal/demo"
)

// masterNames holds the name of each master, which is also the name of its feed.
var masterNames = []string{"a", "b", "c"}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "multimaster:", err)
		os.Exit(1)
	}
}

func run() error {
	brokerAddrs, err := demo.FreeAddrs(len(masterNames))
	if err != nil {
		return err
	}
	example := mesh{brokerAddrs: brokerAddrs}
	return demo.RunUntilInterrupted(example.run)
}

// mesh is a set of masters in which each mirrors all the others.
type mesh struct {
	// brokerAddrs holds the address of each master's embedded broker, in the order
	// of masterNames.
	brokerAddrs []string
}

// startMaster starts the master with the given index. For master a, it does the same as:
//
//	ssdbjet serve --feed a --nats-listen A --mirror nats://B/b --mirror nats://C/c
func (m mesh) startMaster(ctx context.Context, cluster *demo.Cluster, index int) (*demo.Node, error) {
	name := masterNames[index]
	config := daemon.Config{Feed: name, NATSListen: m.brokerAddrs[index]}
	for peer, brokerAddr := range m.brokerAddrs {
		if peer != index {
			config.Mirrors = append(config.Mirrors, "nats://"+brokerAddr+"/"+masterNames[peer])
		}
	}
	return cluster.Start(ctx, name, config)
}

// writeAlone starts one master while its peers are down, writes to it, and stops it.
func (m mesh) writeAlone(ctx context.Context, cluster *demo.Cluster, out io.Writer, index int) error {
	master, err := m.startMaster(ctx, cluster, index)
	if err != nil {
		return err
	}
	if err := master.WriteSample(ctx); err != nil {
		return err
	}
	if err := master.PrintSample(ctx, out); err != nil {
		return err
	}
	return master.Stop()
}

func (m mesh) run(ctx context.Context, cluster *demo.Cluster, out io.Writer) error {
	fmt.Fprintln(out, "Each master takes writes alone:")
	for i := range masterNames {
		if err := m.writeAlone(ctx, cluster, out, i); err != nil {
			return err
		}
	}

	fmt.Fprintln(out, "Together, the last set wins, increments add up, and no push is lost:")
	var masters []*demo.Node
	for i := range masterNames {
		master, err := m.startMaster(ctx, cluster, i)
		if err != nil {
			return err
		}
		masters = append(masters, master)
	}
	if err := demo.CatchUpAndPrint(ctx, out, masters...); err != nil {
		return err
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
