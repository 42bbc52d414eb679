package protocol

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"
)

// replyLimits bound a reply from a server. They are far above a request's limits,
// because one reply may list a whole container.
var replyLimits = Limits{Arg: 129 << 20, Args: 32 << 20, Request: 1 << 30}

// DialOptions are the optional parts of a connection.
type DialOptions struct {
	Password string
	TLS      *tls.Config
}

// A Client is one connection in the native protocol, to ssdbjet or to SSDB.
// One goroutine may send while another receives, and any may call Close.
// After an I/O or protocol error, the Client must be closed.
type Client struct {
	conn net.Conn
	r    *Reader
	w    *bufio.Writer
}

// A Reply is a native reply that owns its bytes.
type Reply struct {
	Status string
	Values []string
}

// Err returns nil for "ok" and "not_found", and otherwise a *ReplyError.
func (r Reply) Err() error {
	if r.Status == StatusOK || r.Status == StatusNotFound {
		return nil
	}
	err := &ReplyError{Status: r.Status}
	if len(r.Values) > 0 {
		err.Text = r.Values[0]
	}
	return err
}

// A ReplyError is a server's refusal. The connection is still good.
type ReplyError struct{ Status, Text string }

func (e *ReplyError) Error() string {
	if e.Text == "" {
		return "the server answered " + e.Status
	}
	return e.Text
}

// Dial connects, and authenticates if there is a password. ctx bounds only these
// two steps, and not the later use of the Client.
func Dial(ctx context.Context, addr string, opts DialOptions) (*Client, error) {
	dial := new(net.Dialer).DialContext
	if opts.TLS != nil {
		dial = (&tls.Dialer{Config: opts.TLS}).DialContext
	}
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := NewClient(conn)
	if opts.Password == "" {
		return c, nil
	}
	reply, err := c.Do(ctx, "auth", opts.Password)
	if err == nil {
		err = reply.Err()
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("authenticate to %s: %w", addr, err)
	}
	return c, nil
}

// NewClient returns a Client that owns conn.
func NewClient(conn net.Conn) *Client {
	return &Client{conn: conn, r: NewReader(conn, replyLimits), w: bufio.NewWriterSize(conn, 32<<10)}
}

// Close closes the connection, which ends a waiting Flush or Receive.
func (c *Client) Close() error { return c.conn.Close() }

// SetDeadline bounds all later sending and receiving. Zero is no bound.
func (c *Client) SetDeadline(t time.Time) error { return c.conn.SetDeadline(t) }

// Buffered returns the number of bytes that have arrived and were not yet received.
func (c *Client) Buffered() int { return c.r.Buffered() }

// Send buffers one request. Flush reports any error.
func (c *Client) Send(args ...string) {
	_, _ = c.w.Write(AppendPacket(c.w.AvailableBuffer(), args...))
}

// Flush sends the buffered requests.
func (c *Client) Flush() error { return c.w.Flush() }

// Receive waits for one packet. It has at least one block, and is valid until
// the next call that receives.
func (c *Client) Receive() ([][]byte, error) {
	packet, err := c.r.Read()
	if packet.RESP || errors.Is(err, ErrProtocol) && c.r.RESP() {
		return nil, fmt.Errorf("%w: %s does not answer in SSDB's protocol; check the address", ErrProtocol, c.conn.RemoteAddr())
	}
	return packet.Args, err
}

// ReceiveReply is Receive with a copy that may be kept.
func (c *Client) ReceiveReply() (Reply, error) {
	packet, err := c.Receive()
	if err != nil {
		return Reply{}, err
	}
	reply := Reply{Status: string(packet[0]), Values: make([]string, len(packet)-1)}
	for i, b := range packet[1:] {
		reply.Values[i] = string(b)
	}
	return reply, nil
}

// Do sends one request and waits for one packet. A refusal is not an error:
// see Reply.Err. If ctx ends first, the connection is closed.
func (c *Client) Do(ctx context.Context, args ...string) (Reply, error) {
	return c.DoProgress(ctx, nil, args...)
}

// DoProgress is Do for a request that reports its progress. It calls progress with
// the value of each "more" packet. If progress fails, the connection is closed.
func (c *Client) DoProgress(ctx context.Context, progress func(string) error, args ...string) (Reply, error) {
	stopWatching := context.AfterFunc(ctx, func() { c.Close() })
	defer stopWatching()
	reply, err := c.exchange(progress, args)
	if err != nil {
		c.Close()
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}
	return reply, err
}

func (c *Client) exchange(progress func(string) error, args []string) (Reply, error) {
	c.Send(args...)
	if err := c.Flush(); err != nil {
		return Reply{}, err
	}
	for {
		reply, err := c.ReceiveReply()
		if err != nil || progress == nil || reply.Status != StatusMore {
			return reply, err
		}
		for _, v := range reply.Values {
			if err := progress(v); err != nil {
				return Reply{}, err
			}
		}
	}
}
