// Package demo has what the examples with several nodes share. It runs the nodes
// in one process, writes and prints some sample data, and cleans up afterwards.
// Start reading at Run.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/daemon"
)

// Example is the body of an example. It starts its nodes in cluster, and prints
// what happens to out.
type Example func(ctx context.Context, cluster *Cluster, out io.Writer) error

// Run runs an example, and then stops its nodes and removes their data.
func Run(ctx context.Context, out io.Writer, example Example) error {
	dir, err := os.MkdirTemp("", "ssdbjet-example")
	if err != nil {
		return err
	}

	cluster := &Cluster{Dir: dir}
	err = example(ctx, cluster, out)

	for _, node := range cluster.nodes {
		err = errors.Join(err, node.Stop())
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// RunUntilInterrupted is like Run, but leaves the nodes running until Ctrl-C, so
// that the user can try commands on them.
func RunUntilInterrupted(example Example) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	err := Run(ctx, os.Stdout, func(ctx context.Context, cluster *Cluster, out io.Writer) error {
		if err := example(ctx, cluster, out); err != nil {
			return err
		}
		fmt.Fprintln(out, "\nCtrl-C stops the nodes and removes their data.")
		<-ctx.Done()
		return nil
	})
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// Cluster is the set of nodes that an example has started.
type Cluster struct {
	// Dir is a temporary folder that holds each node's data folder.
	Dir string

	nodes []*Node
}

// Start starts a node on a free client port. Its data folder is named after it,
// so a node that is started again under the same name finds its data.
func (c *Cluster) Start(ctx context.Context, name string, config daemon.Config) (*Node, error) {
	config.Dir = filepath.Join(c.Dir, name)
	config.Listen = "127.0.0.1:0"
	config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	started, err := daemon.Start(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}

	node := &Node{
		Node:   started,
		Name:   name,
		Client: redis.NewClient(&redis.Options{Addr: started.Addr()}),
	}
	c.nodes = append(c.nodes, node)
	return node, nil
}

// Node is a running node, with a Redis client that is connected to it.
type Node struct {
	*daemon.Node
	Name   string
	Client *redis.Client
}

// Stop stops the node. It is safe to call more than once.
func (n *Node) Stop() error {
	_ = n.Client.Close() // This fails only if the client is closed already.
	return n.Close()
}

// Port returns the client port, for redis-cli.
func (n *Node) Port() string {
	_, port, _ := net.SplitHostPort(n.Addr())
	return port
}

// WriteSample makes three writes that mirrors merge in different ways. It sets a
// key to the node's name, increments a counter, and pushes to a list.
func (n *Node) WriteSample(ctx context.Context) error {
	_, err := n.Client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.Set(ctx, "owner", n.Name, 0)
		pipe.Incr(ctx, "visits")
		pipe.RPush(ctx, "jobs", n.Name)
		return nil
	})
	return err
}

// PrintSample prints the node's values of the keys that WriteSample writes.
func (n *Node) PrintSample(ctx context.Context, out io.Writer) error {
	owner := n.Client.Get(ctx, "owner")
	visits := n.Client.Get(ctx, "visits")
	jobs := n.Client.LRange(ctx, "jobs", 0, -1)
	fmt.Fprintf(out, "  %-8s owner=%s visits=%s jobs=%v\n", n.Name, owner.Val(), visits.Val(), jobs.Val())
	return errors.Join(owner.Err(), visits.Err(), jobs.Err())
}

// CatchUpAndPrint takes the nodes in order. It waits until each has caught up with
// the feeds that it follows, and prints its sample data.
func CatchUpAndPrint(ctx context.Context, out io.Writer, nodes ...*Node) error {
	for _, node := range nodes {
		if err := node.Catchup(ctx); err != nil {
			return err
		}
		if err := node.PrintSample(ctx, out); err != nil {
			return err
		}
	}
	return nil
}

// FreeAddrs returns loopback addresses on which nothing listens. They are for
// listeners whose address other nodes must know in advance.
func FreeAddrs(count int) ([]string, error) {
	var addrs []string
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		// Each listener stays open until the end, so that no port is chosen twice.
		defer listener.Close()
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs, nil
}
