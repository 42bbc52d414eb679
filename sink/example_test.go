package sink_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/sink"
)

// cache is a complete Target. It holds a feed's rows in a map.
type cache struct {
	rows       map[string]string
	checkpoint binlog.Checkpoint
}

func (c *cache) Checkpoint(context.Context) (binlog.Checkpoint, error) { return c.checkpoint, nil }

func (c *cache) Apply(_ context.Context, b binlog.Batch) error {
	if b.Reset {
		c.rows = map[string]string{}
	}
	for _, commit := range b.Commits {
		for _, change := range commit.Changes {
			c.store(change.Row)
		}
	}
	for _, span := range b.Spans {
		for _, row := range span.Rows {
			c.store(row)
		}
	}
	c.checkpoint = b.Checkpoint
	return nil
}

func (c *cache) store(row binlog.Row) {
	if row.Exists() {
		c.rows[row.Key.String()] = string(row.Visible())
	} else {
		delete(c.rows, row.Key.String())
	}
}

// A sink copies what the master has. A second sink on the same target goes on from
// the target's checkpoint.
func Example() {
	feed, client, stop := exampleMaster()
	defer stop()
	ctx := context.Background()
	target := &cache{}

	check(client.Set(ctx, "greeting", "hello", 0).Err())
	catchUp(feed, target)
	fmt.Println(target.rows)

	check(client.Del(ctx, "greeting").Err())
	check(client.HSet(ctx, "user:7", "level", 3).Err())
	catchUp(feed, target)
	fmt.Println(target.rows)
	// Output:
	// map[kv "greeting":hello]
	// map[hash "user:7" "level":3]
}

// catchUp runs a sink until the target has all that the master has now.
func catchUp(feed string, target sink.Target) {
	s, err := sink.New(sink.Config{Feed: feed, Target: target})
	check(err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { check(s.Run(ctx)) })
	check(s.Catchup(ctx))
	cancel()
	running.Wait()
}

// printer is a Target that keeps no rows, and prints each change.
type printer struct{ checkpoint binlog.Checkpoint }

func (p *printer) Checkpoint(context.Context) (binlog.Checkpoint, error) { return p.checkpoint, nil }

func (p *printer) Apply(_ context.Context, b binlog.Batch) error {
	for _, commit := range b.Commits {
		for _, change := range commit.Changes {
			fmt.Printf("%v %v %q\n", change.Op, change.Row.Key, change.Row.Visible())
		}
	}
	p.checkpoint = b.Checkpoint
	return nil
}

// With FromNow a sink skips the existing data, and gets every later value.
func ExampleConfig_fromNow() {
	feed, client, stop := exampleMaster()
	defer stop()
	s, err := sink.New(sink.Config{Feed: feed, Target: &printer{}, FromNow: true})
	check(err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { check(s.Run(ctx)) })
	check(s.Catchup(ctx))

	for range 2 {
		check(client.Incr(ctx, "visits").Err())
	}
	check(client.Del(ctx, "visits").Err())
	check(s.Catchup(ctx))
	// Output:
	// set kv "visits" "1"
	// set kv "visits" "2"
	// del kv "visits" ""
}

// exampleMaster starts a master in this process, with a broker of its own.
func exampleMaster() (feed string, client *redis.Client, stop func()) {
	dir, err := os.MkdirTemp("", "ssdbjet-example")
	check(err)
	master, err := daemon.Start(context.Background(), daemon.Config{
		Dir: dir, Listen: "127.0.0.1:0", NATSListen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
	})
	check(err)
	client = redis.NewClient(&redis.Options{Addr: master.Addr()})
	return master.FeedURL(), client, func() {
		check(client.Close())
		check(master.Close())
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
