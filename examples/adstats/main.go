// Adstats shows how to write a consumer of the feed. An ad server (ads.go) keeps
// its impressions and clicks in a master, and the consumer (rates.go) computes
// each campaign's click-through rate from the master's feed.
//
// The consumer is started three times, to show that it resumes where it stopped.
// After each run, its counts are checked against the master.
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

const (
	rounds = 3
	// roundLength is the simulated time of a round: one hour while the consumer is
	// down, and one while it runs.
	roundLength = 2 * time.Hour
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
		Dir:        filepath.Join(dir, "master"),
		Listen:     "127.0.0.1:0",
		NATSListen: "127.0.0.1:0",
		Logger:     slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, master.Close()) }()

	client := redis.NewClient(&redis.Options{Addr: master.Addr(), ReadTimeout: time.Minute})
	defer client.Close()
	// The seed is fixed, so that the example always prints the same figures.
	ads := &adServer{client: client, random: rand.New(rand.NewPCG(1, 2))}

	now := time.Now().Truncate(time.Hour).Add(-rounds * roundLength)
	for round := 1; round <= rounds; round++ {
		// Each round has a new target, which knows only what the file holds.
		target := &rateTarget{path: filepath.Join(dir, "rates.json")}
		if err := runRound(ctx, ads, master.FeedURL(), target, now); err != nil {
			return err
		}
		if err := checkCounts(ctx, ads, target.Campaigns); err != nil {
			return err
		}
		fmt.Fprintf(out, "run %d of the consumer agrees with the master:\n", round)
		printRates(out, target.Campaigns)
		now = now.Add(roundLength)
	}
	return printRecentEvents(ctx, out, ads, now)
}

// runRound simulates two hours from start. The consumer is down for the first, so
// it has to catch up. During the second, the ad server also removes old events.
func runRound(ctx context.Context, ads *adServer, feedURL string, target sink.Target, start time.Time) error {
	if err := ads.simulateHour(ctx, start); err != nil {
		return err
	}
	return consumeDuring(ctx, feedURL, target, func() error {
		if err := ads.simulateHour(ctx, start.Add(time.Hour)); err != nil {
			return err
		}
		return ads.removeEventsBefore(ctx, start.Add(-time.Hour))
	})
}

// consumeDuring applies the feed to target while work runs. It returns once the
// target has everything that work wrote.
func consumeDuring(ctx context.Context, feedURL string, target sink.Target, work func() error) error {
	consumer, err := sink.New(sink.Config{Feed: feedURL, Target: target, Name: "adstats"})
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	runResult := make(chan error, 1)
	go func() {
		// If the consumer fails, Catchup must not go on waiting for it.
		defer cancel()
		runResult <- consumer.Run(ctx)
	}()

	err = work()
	if err == nil {
		err = consumer.Catchup(ctx)
	}
	cancel()
	return errors.Join(err, <-runResult)
}

// checkCounts returns an error unless the consumer's counts match the master's data.
func checkCounts(ctx context.Context, ads *adServer, got campaignCounts) error {
	want, err := ads.countByScanning(ctx)
	if err != nil {
		return err
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the consumer has %v, but the master has %v", got, want)
	}
	return nil
}

func printRates(out io.Writer, totals campaignCounts) {
	for _, campaign := range campaigns {
		total := totals[campaign]
		fmt.Fprintf(out, "  %-7s %5d impressions %4d clicks %5.1f%%\n",
			campaign, total.Impressions, total.Clicks, total.clickPercent())
	}
}

// printRecentEvents shows a query that needs no consumer: the sorted sets on the
// master say directly what one user has seen and clicked lately.
func printRecentEvents(ctx context.Context, out io.Writer, ads *adServer, now time.Time) error {
	const user = 7
	for _, window := range []time.Duration{10 * time.Minute, time.Hour, 3 * time.Hour} {
		from := now.Add(-window)
		shown, err := ads.countEvents(ctx, impressions, user, from, now)
		if err != nil {
			return err
		}
		clicked, err := ads.countEvents(ctx, clicks, user, from, now)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "user %d, last %v: %d impressions, %d clicks\n", user, window, shown, clicked)
	}
	return nil
}
