// Adstats keeps an ad system's impressions and clicks in a master, and has a
// consumer work click-through rates out from the feed. The consumer is started
// three times, and its counts are checked against the master.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/sink"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "adstats:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "ssdbjet-adstats")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	master, err := daemon.Start(ctx, daemon.Config{
		Dir: filepath.Join(dir, "master"), Listen: "127.0.0.1:0", NATSListen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, master.Close()) }()
	system := &ads{client: redis.NewClient(&redis.Options{Addr: master.Addr(), ReadTimeout: time.Minute}), random: rand.New(rand.NewPCG(1, 2))}
	defer system.client.Close()

	hour := time.Now().Truncate(time.Hour).Add(-6 * time.Hour)
	for round := 1; round <= 3; round++ {
		// One hour passes while the consumer is down, and one while it runs.
		if err := system.serve(ctx, hour); err != nil {
			return err
		}
		counted := &rates{path: filepath.Join(dir, "rates.json")}
		if err := consume(ctx, master.FeedURL(), counted, func() error {
			return errors.Join(system.serve(ctx, hour.Add(time.Hour)), system.forget(ctx, hour.Add(-time.Hour)))
		}); err != nil {
			return err
		}
		if want, err := system.recount(ctx); err != nil {
			return err
		} else if !maps.Equal(counted.Campaigns, want) {
			return fmt.Errorf("the consumer has %v, but the master %v", counted.Campaigns, want)
		}
		fmt.Fprintf(out, "run %d of the consumer agrees with the master:\n", round)
		for _, name := range campaigns {
			c := counted.Campaigns[name]
			fmt.Fprintf(out, "  %-7s %5d impressions %4d clicks %5.1f%%\n", name, c.Impressions, c.Clicks, 100*float64(c.Clicks)/float64(c.Impressions))
		}
		hour = hour.Add(2 * time.Hour)
	}
	for _, window := range []time.Duration{10 * time.Minute, time.Hour, 3 * time.Hour} {
		shown, err := system.seen(ctx, impressions, 7, hour.Add(-window), hour)
		clicked, err2 := system.seen(ctx, clicks, 7, hour.Add(-window), hour)
		if err := errors.Join(err, err2); err != nil {
			return err
		}
		fmt.Fprintf(out, "user 7, last %v: %d impressions, %d clicks\n", window, shown, clicked)
	}
	return nil
}

// consume follows the feed while work runs, and until it has all that work wrote.
func consume(ctx context.Context, feed string, target sink.Target, work func() error) error {
	s, err := sink.New(sink.Config{Feed: feed, Target: target, Name: "adstats"})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		defer cancel()
		ended <- s.Run(ctx)
	}()
	if err = work(); err == nil {
		err = s.Catchup(ctx)
	}
	cancel()
	return errors.Join(err, <-ended)
}
