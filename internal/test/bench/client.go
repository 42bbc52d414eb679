package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/tidwall/redcon"
)

const (
	// startTimeout is how long a new server may take to start listening.
	startTimeout = time.Minute
	// replicationTimeout is how long a write may take to reach the replica.
	replicationTimeout = 10 * time.Minute
)

// errRefused is wrapped by the error for a server's error reply.
var errRefused = errors.New("the server refused")

// client is a minimal RESP client, which uses only what all three systems support.
// It reads replies line by line, so no value may contain a line break.
type client struct {
	net.Conn
	reader *bufio.Reader
	// queued holds the encoded requests that have not been sent yet.
	queued []byte
}

// dial connects to a server, and retries until the server listens.
func dial(ctx context.Context, srv *server) (*client, error) {
	start := time.Now()
	for {
		conn, err := net.Dial("tcp", "127.0.0.1:"+srv.port)
		if err == nil {
			return &client{Conn: conn, reader: bufio.NewReader(conn)}, nil
		}
		if ctx.Err() != nil || time.Since(start) > startTimeout {
			return nil, err
		}
		time.Sleep(time.Millisecond)
	}
}

// queue adds a request to those that the next exchange sends.
func (c *client) queue(args ...string) {
	c.queued = redcon.AppendArray(c.queued, len(args))
	for _, arg := range args {
		c.queued = redcon.AppendBulkString(c.queued, arg)
	}
}

// exchange sends the queued requests, reads replyCount replies, and returns the
// last one. It stops at the first error.
func (c *client) exchange(replyCount int) (reply string, err error) {
	_, err = c.Write(c.queued)
	c.queued = c.queued[:0]
	for i := 0; i < replyCount && err == nil; i++ {
		reply, err = c.readReply()
	}
	return strings.TrimSpace(reply), err
}

// readReply returns the line that holds the value of the next reply.
func (c *client) readReply() (string, error) {
	line, err := c.reader.ReadString('\n')
	switch {
	case strings.HasPrefix(line, "-"):
		return line, fmt.Errorf("%w: %s", errRefused, strings.TrimSpace(line))
	case strings.HasPrefix(line, "$") && !strings.HasPrefix(line, "$-1"):
		// This line has the length of a bulk string. The next has its value.
		return c.reader.ReadString('\n')
	default:
		return line, err
	}
}

// do sends one request and returns its reply.
func (c *client) do(args ...string) (string, error) {
	c.queue(args...)
	return c.exchange(1)
}

// waitForValue reads a key every pollInterval until it has the given value.
func (c *client) waitForValue(key, want string, pollInterval time.Duration) error {
	start := time.Now()
	for time.Since(start) < replicationTimeout {
		got, err := c.do("GET", key)
		// An error reply is expected, since a replica refuses reads during its first copy.
		failed := err != nil && !errors.Is(err, errRefused)
		if got == want || failed {
			return err
		}
		time.Sleep(pollInterval)
	}
	return fmt.Errorf("the replica never got key %s", key)
}
