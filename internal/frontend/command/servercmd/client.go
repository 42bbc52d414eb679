package servercmd

import (
	"context"
	"net/netip"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/reply"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/spec"
)

// A Client is the state that server commands keep for one connection. Its methods
// are for one goroutine.
type Client struct {
	server  *Server
	session Session
	reply   reply.Writer
	// family is that of the command that is running.
	family spec.Family

	id             uint64
	addr           netip.AddrPort
	name           string
	authenticated  bool
	ignoreKeyRange bool
	subscription   subscription
}

// A Session is what server commands need from the dispatcher that runs them.
type Session interface {
	// Context ends when the connection is cut.
	Context() context.Context
	// Wait calls wait with a context that ends if the client disconnects or the
	// server stops.
	Wait(wait func(context.Context))
	// LastWrite returns the position of the connection's last write, or zero.
	LastWrite() binlog.Position
	// SendProgress sends a progress message ahead of the reply, if the client's
	// protocol has such messages. It fails if the connection has failed.
	SendProgress(message []byte) error
	// Stream hands the connection to the node, which answers the named command by
	// writing to it directly.
	Stream(name string, args [][]byte) error
	// CloseAfterReply makes the current command the connection's last.
	CloseAfterReply()
}

// NewClient returns the state of a new connection from addr. id is the number that
// CLIENT ID reports. The client's commands answer to w.
func (s *Server) NewClient(session Session, w reply.Writer, id uint64, addr netip.AddrPort) *Client {
	return &Client{
		server:        s,
		session:       session,
		reply:         w,
		id:            id,
		addr:          addr,
		authenticated: s.passwords.isEmpty(),
	}
}

// Addr returns the address from which the client has connected.
func (c *Client) Addr() netip.AddrPort { return c.addr }

// Authenticated reports whether the client may run commands.
func (c *Client) Authenticated() bool { return c.authenticated }

// replyOKOr answers with OK, unless err is not nil. It returns err.
func (c *Client) replyOKOr(err error) error {
	if err == nil {
		c.reply.OK()
	}
	return err
}

// unknownSubcommand returns the error for a subcommand that is not supported, or
// that has the wrong number of arguments.
func unknownSubcommand(command, supported string) error {
	return reply.BadRequestf("unknown subcommand or wrong number of arguments: %s has only %s here", command, supported)
}

func toStrings(args [][]byte) []string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = string(arg)
	}
	return words
}

// replyBulks gives each string as a reply of its own, for the elements of an Array.
func (c *Client) replyBulks(elements ...string) {
	for _, element := range elements {
		c.reply.Bulk([]byte(element))
	}
}
