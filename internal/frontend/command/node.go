package command

import (
	"context"
	"io"
	"net"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command/servercmd"
)

// A Node is what the dispatcher needs from the daemon around the engine. Its
// methods are called from many connections at once. The text of every error goes
// to the client.
type Node interface {
	servercmd.Node

	// AdmitWrite returns an error if the node does not accept writes at present. It
	// is called for every write, so it must be cheap.
	AdmitWrite() error
	// Acknowledge is called after each engine write, even one that changed nothing,
	// and before its replies are sent. It may wait until pos has been replicated. If
	// it returns an error, the client gets that in place of those replies.
	Acknowledge(ctx context.Context, pos binlog.Position) error
	// Stream answers `dump` or `sync140` by writing to conn, which is a *Stream.
	// args[0] is the command's name in lower case. If Stream returns nil, the
	// connection serves commands again. An error closes the connection, and is sent
	// as the reply if nothing has been written.
	Stream(ctx context.Context, conn net.Conn, args [][]byte) error
}

// A Conn is the client connection under a Session.
type Conn interface {
	io.Writer
	// Wait calls wait with a context that ends if the client disconnects or the
	// server stops.
	Wait(wait func(context.Context))
	// WithRawConn lets use read and write the connection directly. use gets a context that
	// ends if the server stops.
	WithRawConn(use func(context.Context, net.Conn) error) error
	// ClientClosed reports whether the client has closed the connection. A client that has
	// only stopped sending still wants its reply. To tell the two apart, it calls
	// probe, which sends one byte.
	ClientClosed(probe func()) bool
}
