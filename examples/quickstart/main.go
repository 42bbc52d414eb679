// Quickstart runs a master and a replica in one process, shows the replica go
// through COPY to SYNC, and stays up until Ctrl-C.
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

const users = 25_000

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
	const anyPort = "127.0.0.1:0"
	warnings := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

	master, err := daemon.Start(ctx, daemon.Config{
		Dir: filepath.Join(dir, "master"), Listen: anyPort, NATSListen: anyPort, HTTP: anyPort, Logger: warnings,
		SyncSpeed: 1 << 20, // slow enough to watch
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, master.Close()) }()
	fmt.Printf("master   %s, publishing %s\n", master.Addr(), master.FeedURL())
	client := redis.NewClient(&redis.Options{Addr: master.Addr()})
	defer client.Close()
	if err := fill(ctx, client); err != nil {
		return err
	}
	fmt.Printf("master   holds %d rows\n", master.Status().Position.Seq)

	replica, err := daemon.Start(ctx, daemon.Config{
		Dir: filepath.Join(dir, "replica"), Listen: anyPort, ReplicaOf: master.FeedURL(), Logger: warnings,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, replica.Close()) }()
	fmt.Printf("replica  %s\n", replica.Addr())
	// The master goes on taking writes while it is copied.
	for state := sink.Init; state != sink.Sync; {
		time.Sleep(250 * time.Millisecond)
		if err := client.Incr(ctx, "visits").Err(); err != nil {
			return err
		}
		link := replica.Status().Following[0]
		state = link.State
		fmt.Printf("replica  %-4s %6d rows copied, cursor at %s\n", state, link.Copy.Rows, link.Copy.Cursor)
	}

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
	<-ctx.Done()
	return nil
}

// fill writes rows of all four types.
func fill(ctx context.Context, client *redis.Client) error {
	for first := 0; first < users; first += 1000 {
		_, err := client.Pipelined(ctx, func(p redis.Pipeliner) error {
			for i := first; i < first+1000; i++ {
				user := fmt.Sprint("user:", i)
				p.Set(ctx, fmt.Sprint("session:", i), user, 24*time.Hour)
				p.HSet(ctx, user, "level", i%60)
				p.ZAdd(ctx, "scores", redis.Z{Member: user, Score: float64(i * 7919 % 10007)})
				p.RPush(ctx, "signups", user)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
