package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/feed/transport"
	"github.com/ssdbjet/ssdbjet/internal/replication/mirror"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// replica follows the home feed until it is promoted.
func (n *Node) replica(ctx context.Context) (roleFunc, error) {
	promotions := make(chan office)
	over := make(chan struct{})
	defer close(over)
	following, err := n.follow(func(ctx context.Context, force bool) (string, error) {
		return n.promoteReplica(ctx, force, promotions, over)
	})
	if err != nil {
		return nil, err
	}
	master := n.duty.Load().links[0]
	inheriting := startTask(func(ctx context.Context) error { return n.keepInheriting(ctx, master) })
	defer func() { _ = inheriting.stop() }() // it returns nil
	select {
	case o := <-promotions:
		err := errors.Join(inheriting.stop(), following.stop())
		if s := n.store.State(); err == nil && !s.Complete() {
			if !o.override || !s.Readable {
				o.tell(errors.New("this replica has just begun a new COPY: try again"))
				return n.replica, nil
			}
			err = n.store.AcceptPartialCopy()
		}
		if err == nil && n.flaw() != nil {
			err = n.store.NewEdition()
		}
		if err == nil && n.store.State().Mirrored {
			_, err = n.store.Write(func(tx *engine.Tx) error {
				mirror.InheritUnknown(tx)
				return nil
			})
		}
		if err != nil {
			o.tell(err)
		}
		return n.master(o), err
	case <-following.done:
	case <-ctx.Done():
	}
	return nil, following.stop()
}

// follow makes the node a replica of its home feed, until the task is stopped.
func (n *Node) follow(promote func(context.Context, bool) (string, error)) (*task, error) {
	target := &replicaTarget{Node: n}
	config := n.sinkConfig(n.home(), "replica", target)
	config.Flaw = func() error { return cmp.Or(n.flaw(), target.checkIncarnation()) }
	s, err := sink.New(config)
	if err != nil {
		return nil, err
	}
	n.duty.Store(&duty{
		role: RoleReplica, links: []link{replicaLink{s, target}}, promote: promote,
		admit: func() error {
			if status := s.Status(); status.Master != "" && status.Master != n.advertised() {
				return fmt.Errorf("this node is a replica: send writes to %s", status.Master)
			}
			return errors.New("this node is a replica: send writes to its master")
		},
		resync: func(mode ResyncMode) error {
			if mode == ResyncMerge {
				return errors.New("--merge is for mirrors: on a replica use `resync`, or `resync --replace`")
			}
			s.Resync(sink.ResyncOptions{Replace: mode == ResyncReplace})
			return nil
		},
	})
	n.settled()
	return startTask(s.Run), nil
}

func (n *Node) sinkConfig(url, kind string, target sink.Target) sink.Config {
	return sink.Config{
		Level: binlog.MaxLevel(), CheckLevel: n.checkDownstream,
		Feed: url, NATS: n.natsOptions(url), Target: target, Logger: n.log,
		Name: n.advertised(), Kind: kind, ID: n.store.State().Node.String() + "@" + n.advertised(),
	}
}

type replicaLink struct {
	*sink.Sink
	target *replicaTarget
}

func (l replicaLink) Status() Link {
	status := l.Sink.Status()
	if err := l.target.checkIncarnation(); err != nil && status.State == sink.Sync {
		status.State, status.Reason = sink.OutOfSync, err.Error()
	}
	return Link{Status: status, Kind: "replica"}
}

func (l replicaLink) Catchup(ctx context.Context) error { return catchUp(ctx, l.Sink, l.target) }

// catchUp is a sink's Catchup, but it does not count what the sink applied to an
// earlier incarnation of the store.
func catchUp(ctx context.Context, s *sink.Sink, target sink.Prober) error {
	for {
		before := target.Probe(ctx)
		if err := s.Catchup(ctx); err != nil {
			return err
		}
		err := cmp.Or(before, target.Probe(ctx))
		if err == nil || !transport.Sleep(ctx, pollEvery) {
			return err
		}
	}
}

// replicaTarget is the engine as a sink.Scanner and a sink.Prober.
type replicaTarget struct {
	*Node
	begun bool
	// master is the node that the store's note says it follows, once that is known.
	master binlog.NodeID
	// incarnation is the one in which the store had the checkpoint that the sink knows.
	incarnation atomic.Uint64
}

func (t *replicaTarget) Checkpoint(context.Context) (binlog.Checkpoint, error) {
	state := t.store.State()
	t.incarnation.Store(uint64(state.Incarnation))
	t.master = 0
	// The first failure would end the sink, which must outlast a full disk.
	if !t.begun {
		t.begun = true
		return state.Checkpoint, nil
	}
	return state.Checkpoint, t.store.WriteError()
}

func (t *replicaTarget) checkIncarnation() error {
	return t.store.State().RequireIncarnation(engine.Incarnation(t.incarnation.Load()))
}

func (t *replicaTarget) Probe(context.Context) error { return t.checkIncarnation() }

func (t *replicaTarget) Apply(_ context.Context, b binlog.Batch) error {
	if b.Reset {
		if err := t.salvage(b); err != nil {
			return err
		}
	}
	if master := masterOf(b); master != 0 && master != t.master {
		if err := t.saveFollowed(master); err != nil {
			return err
		}
		t.master = master
	}
	after, err := t.store.ApplyIn(engine.Incarnation(t.incarnation.Load()), b)
	if err == nil {
		t.incarnation.Store(uint64(after))
	}
	return err
}

func (t *replicaTarget) Scan(_ context.Context, after binlog.Key, visit func(binlog.Row) bool) error {
	_, err := t.store.ScanAll(after, visit)
	return err
}

// startRelay publishes the node's log to its own feed. That goes on when the
// node is promoted, so that the sinks behind it need no change.
func (n *Node) startRelay() (err error) {
	config := n.sourceConfig(n.feeds.own)
	config.Log = outbox{n.store, true}
	config.Upstream = relayed{n}
	config.Master = relayed{n}.master
	config.Flaw = n.flaw
	if n.relay, err = source.New(config); err != nil {
		return err
	}
	n.spawn(func(ctx context.Context) error {
		publishing := startTask(n.relay.Run)
		<-ctx.Done()
		n.flush(n.relay)
		return publishing.stop()
	})
	return nil
}

// relayed is what a relay follows, as its own sinks hear of it.
type relayed struct{ *Node }

func (r relayed) master() string {
	switch d := r.duty.Load(); {
	case r.unproven(d) != nil:
		return ""
	case d.role == RoleReplica:
		return d.links[0].Status().Master
	}
	return r.advertised()
}

func (r relayed) Trouble() string {
	d := r.duty.Load()
	if err := r.unproven(d); err != nil {
		return fmt.Sprintf("relay %s says: %v", r.advertised(), err)
	}
	for _, l := range d.links {
		if s := r.linkStatus(l); s.State != sink.Sync {
			return fmt.Sprintf("relay %s is %s (%s)", r.advertised(), s.State, s.Reason)
		}
	}
	return ""
}
