package servercmd

import "github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"

// This file has SSDB's commands that show and change the allow and deny lists.
// Only a client on the node's own machine may run them.

func (c *Client) requireLoopback() error {
	if !c.addr.Addr().Unmap().IsLoopback() {
		return reply.Errorf(reply.NoPermission, "this command is only available from localhost")
	}
	return nil
}

func (l ipList) list(c *Client, _ [][]byte) error {
	if err := c.requireLoopback(); err != nil {
		return err
	}
	reply.Strings(c.reply, c.server.ipFilter.describe(l)...)
	return nil
}

func (l ipList) add(c *Client, args [][]byte) error {
	if err := c.requireLoopback(); err != nil {
		return err
	}
	return c.replyOKOr(c.server.ipFilter.add(l, string(args[0])))
}

func (l ipList) remove(c *Client, args [][]byte) error {
	if err := c.requireLoopback(); err != nil {
		return err
	}
	c.server.ipFilter.remove(l, string(args[0]))
	c.reply.OK()
	return nil
}
