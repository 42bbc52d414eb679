package servercmd

import (
	"context"
	"errors"
)

// This file has the commands with which an operator maintains the node.

// jet runs an operation of the daemon, such as "status", for the ssdbjet program.
func jet(c *Client, args [][]byte) error {
	var result []byte
	var err error
	c.session.Wait(func(ctx context.Context) {
		result, err = c.server.node.Admin(ctx, toStrings(args), c.session.SendProgress)
	})
	if err != nil {
		return err
	}
	c.reply.Bulk(result)
	return nil
}

func compact(c *Client, _ [][]byte) error {
	return c.replyOKOr(c.server.store.CompactUntil(c.session.Context()))
}

func clearBinlog(*Client, [][]byte) error {
	return errors.New("the binlog trims itself, and sinks depend on it; to keep less, lower --retention")
}
