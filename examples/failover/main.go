// Failover runs a group of three nodes that elect a leader, each with an embedded
// NATS server. It restarts the leader three times, and shows that go-redis's
// failover client finds the leader and goes on counting. The nodes then keep
// running until Ctrl-C.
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

// natsConfig is the file that --nats-config names. It joins the three embedded
// NATS servers into one cluster. The format's argument is the node's number, 1 to 3.
const natsConfig = `server_name: node%[1]d
listen: 127.0.0.1:423%[1]d
cluster {
  name: ssdbjet
  listen: 127.0.0.1:623%[1]d
  routes: [nats://127.0.0.1:6231, nats://127.0.0.1:6232, nats://127.0.0.1:6233]
}
`

const (
	leaderRestarts = 3
	joinTimeout    = time.Minute
	pollInterval   = 50 * time.Millisecond
)

// clientAddrs holds the address on which each node serves clients.
var clientAddrs = []string{"127.0.0.1:8891", "127.0.0.1:8892", "127.0.0.1:8893"}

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
	for i := range clientAddrs {
		node, err := startNode(ctx, dir, i)
		if err != nil {
			return err
		}
		nodes = append(nodes, node)
	}

	client := newFailoverClient()
	defer client.Close()
	for restarts := 0; ; restarts++ {
		leader, err := waitForLeader(ctx, nodes)
		if err != nil {
			return err
		}
		count, err := client.Incr(ctx, "count").Result()
		if err != nil {
			return err
		}
		fmt.Printf("%s leads, and the count is %d\n", clientAddrs[leader], count)
		if restarts == leaderRestarts {
			break
		}

		fmt.Printf("%s stops and starts again\n", clientAddrs[leader])
		if err := nodes[leader].Close(); err != nil {
			return err
		}
		restarted, err := startNode(ctx, dir, leader)
		if err != nil {
			return err
		}
		nodes[leader] = restarted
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

// newFailoverClient returns a client that sends each command to the current leader.
func newFailoverClient() *redis.Client {
	// Otherwise go-redis would log each change of leader among the example's output.
	logging.Disable()

	return redis.NewFailoverClient(&redis.FailoverOptions{
		// Every node also answers as a Redis Sentinel. The master's name is the feed's.
		MasterName:    "main",
		SentinelAddrs: clientAddrs,
		// A retried INCR could count twice, so the client must not retry by itself.
		MaxRetries: -1,
	})
}

// startNode starts the node with the given index. It does the same as:
//
//	ssdbjet serve --failover --ack stream --stream-replicas 3 --nats-config FILE
func startNode(ctx context.Context, parentDir string, index int) (*daemon.Node, error) {
	number := index + 1
	dataDir := filepath.Join(parentDir, fmt.Sprint("node", number))
	configPath := dataDir + ".conf"
	if err := os.WriteFile(configPath, fmt.Appendf(nil, natsConfig, number), 0o600); err != nil {
		return nil, err
	}

	return daemon.Start(ctx, daemon.Config{
		Dir:            dataDir,
		Listen:         clientAddrs[index],
		Failover:       true,
		Ack:            daemon.AckStream,
		StreamReplicas: 3,
		NATSConfig:     configPath,
		Logger:         slog.New(slog.DiscardHandler),
	})
}

// waitForLeader waits until all nodes are healthy and name the same leader, which
// means that the standbys are in SYNC. It returns the leader's index.
func waitForLeader(ctx context.Context, nodes []*daemon.Node) (int, error) {
	timeout := time.After(joinTimeout)
	for {
		leaderAddr := nodes[0].Status().Leader
		notJoined := slices.IndexFunc(nodes, func(node *daemon.Node) bool {
			status := node.Status()
			return !status.Healthy || status.Leader != leaderAddr
		})
		if notJoined < 0 {
			return slices.Index(clientAddrs, leaderAddr), nil
		}

		select {
		case <-time.After(pollInterval):
		case <-timeout:
			reason := nodes[notJoined].Status().Reason
			return 0, fmt.Errorf("%s has not joined: %s", clientAddrs[notJoined], reason)
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}
