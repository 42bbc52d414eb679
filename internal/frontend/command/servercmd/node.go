package servercmd

import (
	"cmp"
	"context"
	"net"
	"slices"

	"github.com/ssdbjet/ssdbjet/binlog"
)

// A Node is what server commands need from the daemon around the engine. Its
// methods are called from many connections at once. The text of every error goes
// to the client.
type Node interface {
	// AdmitRead returns an error if the node cannot serve reads at present. It is
	// also called for every command that reads, so it must be cheap.
	AdmitRead() error
	// Wait returns the number of replicas that have applied pos. It returns once
	// that number reaches replicas, or ctx ends. pos is zero if the connection has
	// not written.
	Wait(ctx context.Context, pos binlog.Position, replicas int) int
	// Catchup returns once this node has everything that its master had at the time
	// of the call.
	Catchup(ctx context.Context) error
	// Info describes the node. It must not do I/O.
	Info() NodeInfo
	// Admin runs `jet VERB ARGS...`, and args begins with VERB. emit sends a progress
	// message, and must not be called concurrently or after Admin has returned. ctx
	// ends if the client disconnects.
	Admin(ctx context.Context, args []string, emit func([]byte) error) ([]byte, error)
	// Slaveof gets the arguments of `slaveof id host port [auth last_seq last_key]`.
	Slaveof(ctx context.Context, args []string) error
}

// NodeInfo is what `info`, INFO, ROLE and SENTINEL report about the node.
type NodeInfo struct {
	Version string
	// Role is "master", "replica" or "sidecar".
	Role string
	// Feed is the name under which SENTINEL knows the leader.
	Feed string
	// Leader is the HOST:PORT at which clients reach the node that accepts writes,
	// which may be this node. It is empty while that is unknown.
	Leader string

	// MinSeq and MaxSeq are the first and the last sequence number in the binlog.
	MinSeq, MaxSeq uint64
	// Capacity is the limit of the binlog's size, in bytes.
	Capacity int64

	// Sinks follow this node's feed.
	Sinks []ReplicationStatus
	// Following has the upstreams that this node follows.
	Following []ReplicationStatus
}

// A ReplicationStatus describes replication between this node and one sink or upstream.
type ReplicationStatus struct {
	// ID is the name of the sink, or of the feed that is followed.
	ID string
	// Addr is the HOST:PORT of the other end, without credentials, or empty if that
	// is unknown. For a sink that is a Replica, it is where that node serves clients.
	Addr string
	// Replica says that the sink is a node that clients may read from.
	Replica bool
	// Mirror says that the other end is a mirror.
	Mirror bool
	// State is INIT, COPY, SYNC, OUT_OF_SYNC or DISCONNECTED.
	State   string
	LastSeq uint64
	// CopyCount and SyncCount are the numbers of rows copied and of changes applied.
	CopyCount, SyncCount uint64
}

func (info NodeInfo) isMaster() bool { return info.Role == "master" }

// upstream returns the status of replication from the node's master. Its Addr is
// the master's client address if that is known.
func (info NodeInfo) upstream() ReplicationStatus {
	var status ReplicationStatus
	if len(info.Following) > 0 {
		status = info.Following[0]
	}
	status.Addr = cmp.Or(info.Leader, status.Addr)
	return status
}

// replicas returns the sinks that clients may read from.
func (info NodeInfo) replicas() []ReplicationStatus {
	return slices.DeleteFunc(slices.Clone(info.Sinks), func(sink ReplicationStatus) bool { return !sink.Replica })
}

// stateWords are the words with which one of Redis's fields describes a State.
type stateWords struct{ synced, copying, down string }

// of returns the word for a status.
func (words stateWords) of(status ReplicationStatus) string {
	switch status.State {
	case "SYNC":
		return words.synced
	case "COPY":
		return words.copying
	}
	return words.down
}

// splitAddr splits a HOST:PORT. For an unknown address it returns "?" and "0".
func splitAddr(addr string) (host, port string) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return "?", "0"
	}
	return host, port
}
