package servercmd

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
)

// This file has the commands that wait for replication, report the node's role in
// it, or set it up with a real SSDB.

// defaultCatchupMillis is the timeout of a catchup that gives none.
const defaultCatchupMillis = 10_000

// parseTimeout parses args[i] as a number of milliseconds. 0 means no timeout.
func (c *Client) parseTimeout(args [][]byte, i int) (time.Duration, error) {
	millis, err := c.family.OptionalInt(args, i, defaultCatchupMillis)
	if err != nil || millis < 0 || millis > math.MaxInt64/int64(time.Millisecond) {
		return 0, reply.BadRequestf("timeout is not a number of milliseconds, or out of range")
	}
	return time.Duration(millis) * time.Millisecond, nil
}

// waitWithTimeout calls wait with a context that ends when the client disconnects,
// when the server stops, or after timeout unless that is 0.
func (c *Client) waitWithTimeout(timeout time.Duration, wait func(context.Context)) {
	c.session.Wait(func(ctx context.Context) {
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		wait(ctx)
	})
}

// wait answers with the number of replicas that have this connection's writes. A
// timeout is no error: the number is then lower than the one asked for.
func wait(c *Client, args [][]byte) error {
	wanted, err := c.family.ParseInt(args[0])
	if err != nil {
		return err
	}
	wanted = min(max(wanted, 0), math.MaxInt32)
	timeout, err := c.parseTimeout(args, 1)
	if err != nil {
		return err
	}

	var replicas int
	c.waitWithTimeout(timeout, func(ctx context.Context) {
		replicas = c.server.node.Wait(ctx, c.session.LastWrite(), int(wanted))
	})
	c.reply.Int(int64(replicas))
	return nil
}

func catchup(c *Client, args [][]byte) error {
	timeout, err := c.parseTimeout(args, 0)
	if err != nil {
		return err
	}
	c.waitWithTimeout(timeout, func(ctx context.Context) { err = c.server.node.Catchup(ctx) })
	return c.replyOKOr(err)
}

func slaveof(c *Client, args [][]byte) error {
	return c.replyOKOr(c.server.node.Slaveof(c.session.Context(), toStrings(args)))
}

// streamFromNode returns the handler of a command that the node answers by writing
// to the connection directly.
func streamFromNode(name string) handler {
	return func(c *Client, args [][]byte) error { return c.session.Stream(name, args) }
}

// role is Redis's ROLE. It reports sequence numbers where Redis has offsets.
func role(c *Client, _ [][]byte) error {
	info := c.server.node.Info()
	if info.isMaster() {
		c.replyMasterRole(info)
	} else {
		c.replyReplicaRole(info.upstream())
	}
	return nil
}

// replyMasterRole answers with the role, the offset and the replicas.
func (c *Client) replyMasterRole(info NodeInfo) {
	replicas := info.replicas()
	c.reply.Array(3)
	c.replyBulks("master")
	c.reply.Int(int64(info.MaxSeq))
	c.reply.Array(len(replicas))
	for _, replica := range replicas {
		host, port := splitAddr(replica.Addr)
		reply.Strings(c.reply, host, port, strconv.FormatUint(replica.LastSeq, 10))
	}
}

// replyReplicaRole answers with the role, the master's host and port, the state of
// replication and the offset.
func (c *Client) replyReplicaRole(upstream ReplicationStatus) {
	host, port := splitAddr(upstream.Addr)
	portNumber, _ := strconv.ParseInt(port, 10, 64) // 0 means that it is unknown.
	state := stateWords{synced: "connected", copying: "sync", down: "connect"}

	c.reply.Array(5)
	c.replyBulks("slave", host)
	c.reply.Int(portNumber)
	c.replyBulks(state.of(upstream))
	c.reply.Int(int64(upstream.LastSeq))
}
