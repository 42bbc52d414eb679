package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/replication/role"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

// commandBackend is all that the client port needs from a node, apart from the store. Each of
// its parts brings the methods that are listed beside it.
type commandBackend struct {
	clientGate      // AdmitRead, AdmitWrite, Acknowledge and Wait
	*health         // Catchup
	*statusReporter // Info
	*adminCommands  // Admin
	*slaveofCommand // Slaveof
	*ssdbSlaves     // Stream
}

// clientGate decides whether a client's command may run in the node's present role, and holds
// the reply to a write back until the write is as durable as --ack asks. It is called for every
// command, so it only reads the current view and takes no lock of its own.
type clientGate struct {
	store *engine.Engine
	view  *currentView

	ack        Ack
	ackTimeout time.Duration
	failover   bool
}

// AdmitRead refuses reads until the node has had a complete copy of the data.
func (g *clientGate) AdmitRead() error {
	readable := g.view.Load().readable
	if !g.store.Readable() || readable != nil && !readable() {
		return errors.New("this node has no complete copy of the data yet: " +
			"wait for its first COPY, which `ssdbjet status` shows")
	}
	return nil
}

// AdmitWrite refuses writes unless the node is the master.
func (g *clientGate) AdmitWrite() error { return g.view.Load().admitWrite(g.store) }

// Acknowledge returns when the writes up to position may be reported as done. They are in the
// store already, so an error can only say that their outcome is unknown.
func (g *clientGate) Acknowledge(ctx context.Context, position binlog.Position) error {
	view := g.view.Load()
	if g.ack != AckStream {
		// A leader that was paused between a write and its reply may have been deposed since.
		if g.failover && view.admitWrite(g.store) != nil {
			return errors.New("the outcome of this write is unknown: this node has lost its lease meanwhile")
		}
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, g.ackTimeout)
	defer cancel()
	err := role.ErrChanging
	if view.source != nil {
		err = view.source.Confirm(ctx, position)
	}

	switch {
	case err == nil:
		return nil
	case errors.Is(err, source.ErrGap):
		return errors.New("the outcome of this write is unknown: this node has stored it, " +
			"but the stream could not take it, so a failover may lose it; " +
			"raise --retention, or the stream's max_bytes, well above the size of the largest write")
	}
	return fmt.Errorf("the outcome of this write is unknown: JetStream did not acknowledge it within %v, "+
		"or this node lost its feed; read the value before you write it again", g.ackTimeout)
}

// Wait returns how many replicas have applied position, once so many have or ctx ends.
func (g *clientGate) Wait(ctx context.Context, position binlog.Position, replicas int) int {
	if src := g.view.Load().source; src != nil {
		return src.WaitReplicas(ctx, position, replicas)
	}
	return 0
}
