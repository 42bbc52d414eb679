// Quickstart runs a master and a replica in one process. It shows the replica
// copying the master's data (the state COPY) and then following its writes (SYNC).
// Both nodes keep running until Ctrl-C.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/sink"
)

const (
	// anyPort lets the operating system choose a free port.
	anyPort = "127.0.0.1:0"

	userCount        = 25_000
	usersPerPipeline = 1000

	// copyBytesPerSecond slows the COPY down enough to watch it.
	copyBytesPerSecond = 1 << 20
	progressInterval   = 250 * time.Millisecond
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "ssdbjet-quickstart")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

	// The master publishes its feed on an embedded NATS broker.
	master, err := daemon.Start(ctx, daemon.Config{
		Dir:        filepath.Join(dir, "master"),
		Listen:     anyPort,
		NATSListen: anyPort,
		HTTP:       anyPort,
		SyncSpeed:  copyBytesPerSecond,
		Logger:     logger,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, master.Close()) }()
	fmt.Printf("master   %s, publishing %s\n", master.Addr(), master.FeedURL())

	// An ordinary Redis client writes to the master.
	client := redis.NewClient(&redis.Options{Addr: master.Addr()})
	defer client.Close()
	if err := writeUsers(ctx, client); err != nil {
		return err
	}
	fmt.Printf("master   holds %d rows\n", master.Status().Position.Seq)

	// A replica needs to know only the URL of the master's feed.
	replica, err := daemon.Start(ctx, daemon.Config{
		Dir:       filepath.Join(dir, "replica"),
		Listen:    anyPort,
		ReplicaOf: master.FeedURL(),
		Logger:    logger,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, replica.Close()) }()
	fmt.Printf("replica  %s\n", replica.Addr())

	if err := watchCopy(ctx, client, replica); err != nil {
		return err
	}
	printCommandsToTry(master, replica)
	<-ctx.Done()
	return nil
}

// writeUsers writes sample data. Each user gets a string, a hash, a member of a
// sorted set and an item of a list.
func writeUsers(ctx context.Context, client *redis.Client) error {
	for first := 0; first < userCount; first += usersPerPipeline {
		_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for id := first; id < first+usersPerPipeline; id++ {
				user := fmt.Sprint("user:", id)
				score := id * 7919 % 10007 // The two primes scatter the scores.
				pipe.Set(ctx, fmt.Sprint("session:", id), user, 24*time.Hour)
				pipe.HSet(ctx, user, "level", id%60)
				pipe.ZAdd(ctx, "scores", redis.Z{Member: user, Score: float64(score)})
				pipe.RPush(ctx, "signups", user)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// watchCopy prints the replica's progress until it is in SYNC. It keeps writing to
// the master meanwhile, to show that a COPY does not stop writes.
func watchCopy(ctx context.Context, masterClient *redis.Client, replica *daemon.Node) error {
	for {
		time.Sleep(progressInterval)
		if err := masterClient.Incr(ctx, "visits").Err(); err != nil {
			return err
		}

		status := replica.Status().Following[0]
		fmt.Printf("replica  %-4s %6d rows copied, cursor at %s\n", status.State, status.Copy.Rows, status.Copy.Cursor)
		if status.State == sink.Sync {
			return nil
		}
	}
}

func printCommandsToTry(master, replica *daemon.Node) {
	_, masterPort, _ := net.SplitHostPort(master.Addr())
	_, replicaPort, _ := net.SplitHostPort(replica.Addr())
	fmt.Printf(`
Try these in another terminal:

  redis-cli -p %[1]s set greeting hello
  redis-cli -p %[2]s get greeting
  redis-cli -p %[2]s hgetall user:7
  redis-cli -p %[2]s zrevrange scores 0 2 withscores
  go run ./cmd/ssdbjet status --addr %[3]s
  curl http://%[4]s/status

Ctrl-C stops both nodes and removes their data.
`, masterPort, replicaPort, replica.Addr(), master.HTTPAddr())
}
