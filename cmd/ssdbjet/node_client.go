package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ssdbjet/ssdbjet/internal/base/certs"
	"github.com/ssdbjet/ssdbjet/internal/frontend/protocol"
)

// This file has what the commands share that talk to a running node.

// nodeFlags returns the flags that askNode reads, together with a command's own.
func nodeFlags(more ...cli.Flag) []cli.Flag {
	return slices.Concat([]cli.Flag{
		&cli.StringFlag{Name: "addr", Value: "127.0.0.1:8888", Usage: "the node's client port, as `HOST:PORT`"},
		&cli.StringFlag{Name: "auth", Usage: "the node's `PASSWORD`"},
		&cli.StringFlag{Name: "auth-file", Usage: "read --auth from `FILE`"},
		&cli.BoolFlag{Name: "json", Usage: "print JSON"},
	}, more, dialFlags())
}

// askNode sends the request `jet args...` to the node's client port, and returns
// the answer. If progress is not nil, it is called with each progress packet that
// comes before the answer. A timeout of 0 means no limit.
func askNode(c *cli.Context, timeout time.Duration, progress func(string) error, args ...string) (string, error) {
	ctx := c.Context
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	client, err := dialNode(ctx, c)
	if err != nil {
		return "", err
	}
	defer client.Close()

	address := c.String("addr")
	reply, err := client.DoProgress(ctx, progress, append([]string{"jet"}, args...)...)
	switch {
	case err != nil && c.Context.Err() != nil:
		return "", errors.New("interrupted")
	case err != nil:
		return "", fmt.Errorf("%s does not answer as an ssdbjet node (%w): check --addr and --tls", address, err)
	case reply.Status == protocol.StatusNoAuth:
		return "", fmt.Errorf("the node at %s wants a password: give --auth or --auth-file", address)
	case len(reply.Values) != 1, strings.HasPrefix(reply.Values[0], "Unknown Command"):
		return "", fmt.Errorf("%s does not answer as an ssdbjet node: check --addr", address)
	case reply.Status != protocol.StatusOK:
		return "", errors.New(reply.Values[0])
	}
	return reply.Values[0], nil
}

// dialNode connects to the node that --addr names, and logs in.
func dialNode(ctx context.Context, c *cli.Context) (*protocol.Client, error) {
	password, err := secretValue(c, "auth")
	if err != nil {
		return nil, err
	}
	tlsConfig, err := dialTLS(c)
	if err != nil {
		return nil, err
	}
	address := c.String("addr")
	client, err := protocol.Dial(ctx, address, protocol.DialOptions{Password: password, TLS: tlsConfig})
	switch {
	case err == nil:
		return client, nil
	case strings.HasSuffix(err.Error(), "invalid password"):
		return nil, fmt.Errorf("the node at %s does not take this password: check --auth or --auth-file", address)
	}
	return nil, fmt.Errorf("cannot reach a node at %s (%w): check --addr, --auth and --tls, and that it runs", address, err)
}

// runAdminCommand sends a request whose answer is one line, and prints that line.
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

// dialFlags returns the flags that dialTLS reads.
func dialFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "tls", Usage: "connect over TLS; the other --tls flags imply it"},
		&cli.StringFlag{Name: "tls-ca", Usage: "trust the authority in this PEM `FILE`, and not the system's"},
		&cli.StringFlag{Name: "tls-cert", Usage: "present the client certificate in this PEM `FILE`"},
		&cli.StringFlag{Name: "tls-key", Usage: "the PEM `FILE` with the key of --tls-cert"},
	}
}

// dialTLS returns the TLS settings for a connection to a node, or nil for no TLS.
func dialTLS(c *cli.Context) (*tls.Config, error) {
	files := certs.Files{Cert: c.String("tls-cert"), Key: c.String("tls-key"), CA: c.String("tls-ca")}
	if !c.Bool("tls") && files == (certs.Files{}) {
		return nil, nil
	}
	return certs.Client(files)
}
