package servercmd

import (
	"bytes"
	"errors"
	"slices"

	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

// This file has the small commands with which a client checks, names and closes
// its connection.

// maxClientName is the length of the longest name that a client may give itself.
const maxClientName = 1024

func ssdbPing(c *Client, _ [][]byte) error {
	c.reply.OK()
	return nil
}

func redisPing(c *Client, args [][]byte) error {
	switch {
	case c.Subscribed(): // A subscriber expects every reply to be an array.
		reply.Strings(c.reply, "pong", string(bytes.Join(args, nil)))
	case len(args) == 0:
		c.reply.Status("PONG")
	default:
		c.reply.Bulk(args[0])
	}
	return nil
}

func echo(c *Client, args [][]byte) error {
	c.reply.Bulk(args[0])
	return nil
}

func quit(c *Client, _ [][]byte) error {
	c.session.CloseAfterReply()
	c.reply.OK()
	return nil
}

func selectDB(c *Client, args [][]byte) error {
	db, err := c.family.ParseInt(args[0])
	if err != nil {
		return err
	}
	if db != 0 {
		return errors.New("DB index is out of range: there is only database 0")
	}
	c.reply.OK()
	return nil
}

// clientCommand is Redis's CLIENT.
func clientCommand(c *Client, args [][]byte) error {
	switch subcommand := args[0]; {
	case spec.IsWord(subcommand, "id") && len(args) == 1:
		c.reply.Int(int64(c.id))
	case spec.IsWord(subcommand, "getname") && len(args) == 1:
		reply.BulkOrNull(c.reply, []byte(c.name), c.name != "")
	case spec.IsWord(subcommand, "setname") && len(args) == 2:
		return c.replyOKOr(c.setName(args[1]))
	case spec.IsWord(subcommand, "setinfo") && len(args) == 3:
		c.reply.OK() // Libraries send their name and version, which nothing here reports.
	default:
		return unknownSubcommand("CLIENT", "ID, GETNAME, SETNAME and SETINFO")
	}
	return nil
}

func (c *Client) setName(name []byte) error {
	hasSpecialByte := slices.ContainsFunc(name, func(b byte) bool { return b <= ' ' || b > '~' })
	if len(name) > maxClientName || hasSpecialByte {
		return reply.BadRequestf(
			"Client names cannot contain spaces, newlines or special characters, or be over %d bytes.", maxClientName)
	}
	c.name = string(name)
	return nil
}
