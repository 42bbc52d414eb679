package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/sink/natssink"
	"github.com/ssdbjet/ssdbjet/sink/redissink"
)

func sinkCommand() *cli.Command {
	return &cli.Command{
		Name:      "sink",
		Usage:     "keep a Redis equal to a feed, or publish its events on NATS subjects",
		ArgsUsage: "FEED",
		Description: "--to redis://[USER:PASSWORD@]HOST:PORT[/DB] takes the options ?prefix=TEXT (before every key),\n" +
			"typed=true (" + typeNames(":") + " before each name) and round_scores=true.\n" +
			"--to nats://HOST:PORT/PREFIX publishes each event on PREFIX.<type>.<op>, in a stream that it creates.",
		Flags: consumerFlags(
			&cli.StringFlag{Name: "to", Usage: "the target, as a redis:// or nats:// `URL`"},
			&cli.StringFlag{Name: "to-file", Usage: "read --to from `FILE`, to keep a password off the command line"},
			sizeFlag("", "retention", natssink.DefaultRetention, "the `SIZE` of a new stream of events; the default shrinks to fit the broker"),
		),
		Action: runSink,
	}
}

func runSink(c *cli.Context) error {
	address, err := feedArgument(c)
	if err != nil {
		return err
	}
	url, err := secretValue(c, "to")
	if err != nil {
		return err
	}
	log, err := newLogger(c)
	if err != nil {
		return err
	}
	target, kind, err := openTarget(c, url, address.Name, log)
	if err != nil {
		return err
	}
	defer target.Close()

	waiting := &waitingTarget{Prober: target, log: log}
	if c.Bool("until-synced") {
		waiting.timeout = new(c.Duration("timeout"))
	}
	follower := consumer{
		feed:               address,
		checkpointLocation: target.String(),
		config:             sink.Config{Kind: kind, Target: waiting},
	}
	return follower.run(c.Context, c)
}

// remoteTarget is a target on another server.
type remoteTarget interface {
	sink.Prober
	io.Closer
	fmt.Stringer
}

// openTarget returns the target that the URL of --to names, and its kind as the
// master's status shows it. A new kind of target gets a case here.
func openTarget(c *cli.Context, url, feed string, log *slog.Logger) (target remoteTarget, kind string, err error) {
	scheme, _, _ := strings.Cut(url, "://")
	switch scheme {
	case "redis", "rediss":
		redis.SetLogger(silentLogger{})
		target, err = redissink.New(redissink.Config{URL: url, Feed: feed, Logger: log})
		return target, "redis", err
	case "nats", "tls":
		if sizeOf(c, "retention") < 1<<20 {
			return nil, "", errors.New("--retention must be at least 1MiB: give it with a unit, as in 1GiB")
		}
		// With 0 the target uses its default, which it shrinks if the broker has less
		// room. It never shrinks a size that the operator chose.
		var retention int64
		if c.IsSet("retention") {
			retention = sizeOf(c, "retention")
		}
		target, err = natssink.New(natssink.Config{URL: url, Feed: feed, Retention: retention, Logger: log})
		return target, "nats", err
	}
	return nil, "", errors.New("give --to redis://HOST:PORT or --to nats://HOST:PORT/PREFIX")
}

// silentLogger drops go-redis's own log, which repeats the errors that it returns.
type silentLogger struct{}

func (silentLogger) Printf(context.Context, string, ...any) {}
