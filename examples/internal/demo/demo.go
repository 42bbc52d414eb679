// Package demo runs several nodes in one process for the examples.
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

// Script sets nodes up in a Cluster, and tells of it on out.
type Script func(ctx context.Context, c *Cluster, out io.Writer) error

// Main plays a script, and leaves its nodes running until Ctrl-C.
func Main(script Script) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := Play(ctx, os.Stdout, func(ctx context.Context, c *Cluster, out io.Writer) error {
		if err := script(ctx, c, out); err != nil {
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

// Play plays a script, and then stops its nodes and removes their data.
func Play(ctx context.Context, out io.Writer, script Script) error {
	dir, err := os.MkdirTemp("", "ssdbjet-example")
	if err != nil {
		return err
	}
	c := &Cluster{Dir: dir}
	err = script(ctx, c, out)
	for _, n := range c.nodes {
		err = errors.Join(err, n.Stop())
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// Cluster is nodes whose data folders lie in Dir.
type Cluster struct {
	Dir   string
	nodes []*Node
}

// Node is a running node, and a client of it.
type Node struct {
	*daemon.Node
	Name   string
	Client *redis.Client
}

// Start starts a node on a free client port, with the data folder of its name.
func (c *Cluster) Start(ctx context.Context, name string, config daemon.Config) (*Node, error) {
	config.Dir = filepath.Join(c.Dir, name)
	config.Listen = "127.0.0.1:0"
	config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	node, err := daemon.Start(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	n := &Node{node, name, redis.NewClient(&redis.Options{Addr: node.Addr()})}
	c.nodes = append(c.nodes, n)
	return n, nil
}

// Stop stops the node. It may be called again.
func (n *Node) Stop() error {
	_ = n.Client.Close() // it fails only the second time
	return n.Close()
}

// Port returns the client port, for redis-cli.
func (n *Node) Port() string {
	_, port, _ := net.SplitHostPort(n.Addr())
	return port
}

// Write sets a key to the node's name, counts a visit and pushes a job.
func (n *Node) Write(ctx context.Context) error {
	_, err := n.Client.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.Set(ctx, "owner", n.Name, 0)
		p.Incr(ctx, "visits")
		p.RPush(ctx, "jobs", n.Name)
		return nil
	})
	return err
}

// Show prints what Write has left on the node.
func (n *Node) Show(ctx context.Context, out io.Writer) error {
	owner := n.Client.Get(ctx, "owner")
	visits := n.Client.Get(ctx, "visits")
	jobs := n.Client.LRange(ctx, "jobs", 0, -1)
	fmt.Fprintf(out, "  %-8s owner=%s visits=%s jobs=%v\n", n.Name, owner.Val(), visits.Val(), jobs.Val())
	return errors.Join(owner.Err(), visits.Err(), jobs.Err())
}

// FreeAddrs returns loopback addresses for listeners that others must be told of
// before they start.
func FreeAddrs(count int) (addrs []string, err error) {
	for range count {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer ln.Close()
		addrs = append(addrs, ln.Addr().String())
	}
	return addrs, nil
}
