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

// dialFlags are for a command that reaches a node, through dialTLS.
func dialFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "tls", Usage: "connect over TLS; the other --tls flags imply it"},
		&cli.StringFlag{Name: "tls-ca", Usage: "trust the authority in this PEM `FILE`, and not the system's"},
		&cli.StringFlag{Name: "tls-cert", Usage: "show the certificate in this PEM `FILE`"},
		&cli.StringFlag{Name: "tls-key", Usage: "the PEM `FILE` with the key of --tls-cert"},
	}
}

// dialTLS returns nil if the connection is to be plain.
func dialTLS(c *cli.Context) (*tls.Config, error) {
	files := certs.Files{Cert: c.String("tls-cert"), Key: c.String("tls-key"), CA: c.String("tls-ca")}
	if !c.Bool("tls") && files == (certs.Files{}) {
		return nil, nil
	}
	return certs.Client(files)
}
