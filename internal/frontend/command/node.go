package command

import (
	"context"
	"net"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// A Node is what commands need to know of the daemon around the engine. Its
// methods are called from many connections at once. The text of every error
// goes to the client.
type Node interface {
	// AdmitRead and AdmitWrite refuse commands with a non-nil error. They are
	// called for each command, so they must be cheap.
	AdmitRead() error
	AdmitWrite() error
	// Acknowledge is called after each engine write, even one that changed
	// nothing, and before its replies go out. An error replaces those replies.
	Acknowledge(ctx context.Context, pos binlog.Position) error
	// Wait returns how many replicas have applied pos, once that many have or
	// ctx ends. pos is zero if the connection has not written.
	Wait(ctx context.Context, pos binlog.Position, replicas int) int
	// Catchup returns once this node has all that its master had at the call.
	Catchup(ctx context.Context) error
	// Info describes the node, from memory.
	Info() Info
	// Admin runs `jet VERB ARGS...`; args begins with VERB. emit sends progress,
	// and must not be called concurrently or after Admin has returned. ctx ends
	// if the client hangs up.
	Admin(ctx context.Context, args []string, emit func([]byte) error) ([]byte, error)
	// Slaveof gets the arguments of `slaveof id host port [auth last_seq last_key]`.
	Slaveof(ctx context.Context, args []string) error
	// Stream answers `dump` and `sync140`, whose lower-case name is args[0], by
	// writing to conn. After a nil return the connection serves commands again.
	// An error closes it, and is the reply if nothing was written. conn is a *Stream.
	Stream(ctx context.Context, conn net.Conn, args [][]byte) error
}

// Info is what `info`, INFO, ROLE and SENTINEL report.
type Info struct {
	Version string
	Role    string // "master", "replica" or "sidecar"
	// Feed is the name under which SENTINEL knows the leader.
	Feed string
	// Leader is the HOST:PORT at which clients reach the node that takes writes,
	// this one included; empty while that is unknown.
	Leader string

	// MinSeq and MaxSeq are the ends of the binlog; Capacity is its bound, in bytes.
	MinSeq, MaxSeq uint64
	Capacity       int64

	Sinks     []Link // those who follow this node
	Following []Link // those whom this node follows
}

// A Link is one replication link, seen from this node.
type Link struct {
	ID string // a sink's name, or the followed feed's
	// Addr is the HOST:PORT of the other end, with no credentials; empty if unknown.
	// For a sink that is a Replica, it is where that node serves clients.
	Addr    string
	Replica bool // the sink is a node that clients may read from
	Mirror  bool
	State   string // INIT, COPY, SYNC, OUT_OF_SYNC or DISCONNECTED
	LastSeq uint64
	// CopyCount and SyncCount are the rows copied and the changes applied.
	CopyCount, SyncCount uint64
}
