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

// patience bounds every wait for a server.
const patience = 10 * time.Minute

// client speaks as much RESP as all three systems have in common. No value that
// it reads holds a line break.
type client struct {
	net.Conn
	in  *bufio.Reader
	out []byte
}

// dial connects once the server listens.
func dial(ctx context.Context, s *server) (*client, error) {
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		conn, err := net.Dial("tcp", "127.0.0.1:"+s.port)
		if err == nil {
			return &client{Conn: conn, in: bufio.NewReader(conn)}, nil
		} else if ctx.Err() != nil || time.Since(began) > time.Minute {
			return nil, err
		}
	}
}

func (c *client) queue(args ...string) {
	c.out = redcon.AppendArray(c.out, len(args))
	for _, arg := range args {
		c.out = redcon.AppendBulkString(c.out, arg)
	}
}

var errRefused = errors.New("the server refused")

// exchange sends what is queued, reads so many replies, and returns the last.
func (c *client) exchange(replies int) (reply string, err error) {
	_, err = c.Write(c.out)
	for c.out = c.out[:0]; replies > 0 && err == nil; replies-- {
		if reply, err = c.in.ReadString('\n'); strings.HasPrefix(reply, "-") {
			err = fmt.Errorf("%w: %s", errRefused, strings.TrimSpace(reply))
		} else if strings.HasPrefix(reply, "$") && !strings.HasPrefix(reply, "$-1") {
			reply, err = c.in.ReadString('\n')
		}
	}
	return strings.TrimSpace(reply), err
}

func (c *client) do(args ...string) (string, error) {
	c.queue(args...)
	return c.exchange(1)
}

// await asks for a key, with a pause between tries, until it has this value.
func (c *client) await(key, value string, pause time.Duration) error {
	for began := time.Now(); time.Since(began) < patience; time.Sleep(pause) {
		// A replica refuses reads while it is being filled.
		if got, err := c.do("GET", key); got == value || err != nil && !errors.Is(err, errRefused) {
			return err
		}
	}
	return fmt.Errorf("the replica never got key %s", key)
}
