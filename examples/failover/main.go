// Failover runs three nodes on one machine, each with a NATS server of its own
// inside. It counts through go-redis's failover client while it stops and
// restarts the leader, and then stays up until Ctrl-C.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/ssdbjet/ssdbjet/daemon"
)

// natsConfig is what --nats-config holds on node 1, 2 or 3.
const natsConfig = `server_name: node%[1]d
listen: 127.0.0.1:423%[1]d
cluster {
  name: ssdbjet
  listen: 127.0.0.1:623%[1]d
  routes: [nats://127.0.0.1:6231, nats://127.0.0.1:6232, nats://127.0.0.1:6233]
}
`

var addrs = []string{"127.0.0.1:8891", "127.0.0.1:8892", "127.0.0.1:8893"}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "failover:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "ssdbjet-failover")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var nodes []*daemon.Node
	defer func() {
		for _, node := range nodes {
			err = errors.Join(err, node.Close())
		}
	}()
	for i := range addrs {
		node, err := start(ctx, dir, i)
		if err != nil {
			return err
		}
		nodes = append(nodes, node)
	}

	// Every node is a Sentinel too. A retried INCR could count twice, so the
	// client must not retry by itself.
	logging.Disable()
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: addrs, MaxRetries: -1})
	defer client.Close()
	for round := 0; ; round++ {
		leader, err := awaitLeader(ctx, nodes)
		if err != nil {
			return err
		}
		count, err := client.Incr(ctx, "count").Result()
		if err != nil {
			return err
		}
		fmt.Printf("%s leads, and the count is %d\n", addrs[leader], count)
		if round == 3 {
			break
		}
		fmt.Printf("%s stops and starts again\n", addrs[leader])
		if err := nodes[leader].Close(); err != nil {
			return err
		}
		node, err := start(ctx, dir, leader)
		if err != nil {
			return err
		}
		nodes[leader] = node
	}
	fmt.Print(`
Try these in another terminal:

  redis-cli -p 8891 sentinel get-master-addr-by-name main
  redis-cli -p 8892 incr count
  go run ./cmd/ssdbjet status --addr 127.0.0.1:8893

Ctrl-C stops the nodes and removes their data.
`)
	<-ctx.Done()
	return nil
}

// start is `ssdbjet serve --failover --ack stream --stream-replicas 3 --nats-config FILE`.
func start(ctx context.Context, dir string, i int) (*daemon.Node, error) {
	dir = filepath.Join(dir, fmt.Sprint("node", i+1))
	if err := os.WriteFile(dir+".conf", fmt.Appendf(nil, natsConfig, i+1), 0o600); err != nil {
		return nil, err
	}
	return daemon.Start(ctx, daemon.Config{
		Dir: dir, Listen: addrs[i], Failover: true, Ack: daemon.AckStream, StreamReplicas: 3, NATSConfig: dir + ".conf",
		Logger: slog.New(slog.DiscardHandler),
	})
}

// awaitLeader returns the leader's index once the other nodes are in SYNC.
func awaitLeader(ctx context.Context, nodes []*daemon.Node) (int, error) {
	for timeout := time.After(time.Minute); ; {
		leader := nodes[0].Status().Leader
		i := slices.IndexFunc(nodes, func(n *daemon.Node) bool {
			s := n.Status()
			return !s.Healthy || s.Leader != leader
		})
		if i < 0 {
			return slices.Index(addrs, leader), nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-timeout:
			return 0, fmt.Errorf("%s has not joined: %s", addrs[i], nodes[i].Status().Reason)
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}
