package main

import (
	"context"
	"errors"
	"fmt"
	"io"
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
			"typed=true (kv:, hash:, zset: or queue: before each name) and round_scores=true.\n" +
			"--to nats://HOST:PORT/PREFIX publishes each event on PREFIX.<type>.<op>, in a stream that it creates.",
		Flags: consumerFlags(
			&cli.StringFlag{Name: "to", Usage: "the target, as a redis:// or nats:// `URL`"},
			&cli.StringFlag{Name: "to-file", Usage: "read --to from `FILE`, to keep a password off the command line"},
			sizeFlag("", "retention", natssink.DefaultRetention, "the `SIZE` of a new stream of events"),
		),
		Action: func(c *cli.Context) error {
			address, err := feedArgument(c)
			if err != nil {
				return err
			}
			url, err := secret(c, "to")
			if err != nil {
				return err
			}
			target, kind, err := openTarget(url, address.Name, sizeOf(c, "retention"))
			if err != nil {
				return err
			}
			defer target.Close()
			return consumer{feed: address, place: target.String(), config: sink.Config{Kind: kind, Target: target}}.run(c.Context, c)
		},
	}
}

// remoteTarget is a target on another server.
type remoteTarget interface {
	sink.Prober
	io.Closer
	fmt.Stringer
}

func openTarget(url, feed string, retention int64) (target remoteTarget, kind string, err error) {
	switch scheme, _, _ := strings.Cut(url, "://"); scheme {
	case "redis", "rediss":
		redis.SetLogger(unheard{})
		target, err = redissink.New(redissink.Config{URL: url, Feed: feed})
		return target, "redis", err
	case "nats", "tls":
		if retention < 1<<20 {
			return nil, "", errors.New("--retention must be at least 1MiB: give it with a unit, as in 1GiB")
		}
		target, err = natssink.New(natssink.Config{URL: url, Feed: feed, Retention: retention})
		return target, "nats", err
	}
	return nil, "", errors.New("give --to redis://HOST:PORT or --to nats://HOST:PORT/PREFIX")
}

// unheard drops go-redis's own log, which repeats the errors that it returns.
type unheard struct{}

func (unheard) Printf(context.Context, string, ...any) {}
