package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/daemon"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// nodeFlags are for a command that talks to a running node, through askNode.
func nodeFlags(more ...cli.Flag) []cli.Flag {
	return slices.Concat([]cli.Flag{
		&cli.StringFlag{Name: "addr", Value: "127.0.0.1:8888", Usage: "the node's client port, as `HOST:PORT`"},
		&cli.StringFlag{Name: "auth", Usage: "the node's `PASSWORD`"},
		&cli.StringFlag{Name: "auth-file", Usage: "read --auth from `FILE`"},
		&cli.BoolFlag{Name: "json", Usage: "print JSON"},
	}, more, dialFlags())
}

// askNode runs `jet args...` on the node, and returns its answer. progress may
// be nil; a patience of 0 waits for ever.
func askNode(c *cli.Context, timeout time.Duration, progress func(string) error, args ...string) (string, error) {
	password, err := secretValue(c, "auth")
	if err != nil {
		return "", err
	}
	secure, err := dialTLS(c)
	if err != nil {
		return "", err
	}
	ctx := c.Context
	address := c.String("addr")
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	client, err := protocol.Dial(ctx, address, protocol.DialOptions{Password: password, TLS: secure})
	if err != nil && strings.HasSuffix(err.Error(), "invalid password") {
		return "", fmt.Errorf("the node at %s does not take this password: check --auth or --auth-file", address)
	} else if err != nil {
		return "", fmt.Errorf("cannot reach a node at %s (%w): check --addr, --auth and --tls, and that it runs", address, err)
	}
	defer client.Close()
	reply, err := client.DoProgress(ctx, progress, append([]string{"jet"}, args...)...)
	switch {
	case err != nil && c.Context.Err() != nil:
		return "", errors.New("interrupted")
	case err != nil:
		return "", fmt.Errorf("%s does not answer as an ssdbjet node (%w): check --addr and --tls", address, err)
	case reply.Status == "noauth":
		return "", fmt.Errorf("the node at %s wants a password: give --auth or --auth-file", address)
	case len(reply.Values) != 1, strings.HasPrefix(reply.Values[0], "Unknown Command"):
		return "", fmt.Errorf("%s does not answer as an ssdbjet node: check --addr", address)
	case reply.Status != "ok":
		return "", errors.New(reply.Values[0])
	}
	return reply.Values[0], nil
}

// runAdminCommand runs a command whose answer is one line.
func runAdminCommand(c *cli.Context, args ...string) error {
	result, err := askNode(c, 2*time.Minute, nil, args...)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return json.NewEncoder(c.App.Writer).Encode(map[string]string{"result": result})
	}
	_, err = fmt.Fprintln(c.App.Writer, result)
	return err
}

func resyncCommand() *cli.Command {
	return &cli.Command{
		Name:   "resync",
		Usage:  "make a node compare itself with its source, and copy what differs",
		Before: requireNoArguments,
		Flags: nodeFlags(
			&cli.BoolFlag{Name: "replace", Usage: "give up this node's data for its source's, even another dataset's; on a master that its feed refuses, give up the feed's"},
			&cli.BoolFlag{Name: "merge", Usage: "let mirrors merge although they were apart for too long"},
		),
		Action: func(c *cli.Context) error {
			switch {
			case c.Bool("replace") && c.Bool("merge"):
				return errors.New("give --replace or --merge, not both")
			case c.Bool("replace"):
				return runAdminCommand(c, "resync", string(daemon.ResyncReplace))
			case c.Bool("merge"):
				return runAdminCommand(c, "resync", string(daemon.ResyncMerge))
			}
			return runAdminCommand(c, "resync")
		},
	}
}

func promoteCommand() *cli.Command {
	return &cli.Command{
		Name:   "promote",
		Usage:  "make a replica or sidecar the master",
		Before: requireNoArguments,
		Flags:  nodeFlags(&cli.BoolFlag{Name: "force", Usage: "also from a live master, or without the broker; it says what may be lost"}),
		Action: func(c *cli.Context) error {
			if c.Bool("force") {
				return runAdminCommand(c, "promote", "force")
			}
			return runAdminCommand(c, "promote")
		},
	}
}
