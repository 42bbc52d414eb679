package daemon

import (
	"context"
	"errors"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/engine"
	"github.com/ssdbjet/ssdbjet/sink"
	"github.com/ssdbjet/ssdbjet/source"
)

// replica follows the home feed until it is promoted.
func (n *Node) replica(ctx context.Context) (roleFunc, error) {
	promotions, over := make(chan office), make(chan struct{})
	defer close(over)
	following, err := n.follow(func(ctx context.Context, force bool) (string, error) {
		return n.promoteReplica(ctx, force, promotions, over)
	})
	if err != nil {
		return nil, err
	}
	select {
	case o := <-promotions:
		err := following.stop()
		if s := n.store.State(); err == nil && !s.Complete() {
			if !o.override || !s.Readable {
				o.tell(errors.New("this replica has just begun a new COPY: try again"))
				return n.replica, nil
			}
			err = n.store.Settle()
		}
		if err == nil && n.flaw() != nil {
			err = n.store.Revise()
		}
		return n.master(o), err
	case <-following.done:
	case <-ctx.Done():
	}
	return nil, following.stop()
}

// follow makes the node a replica of its home feed, until the task is stopped.
func (n *Node) follow(promote func(context.Context, bool) (string, error)) (*task, error) {
	config := n.sinkConfig(n.home(), "replica", &replicaTarget{Node: n})
	config.Flaw = n.flaw
	s, err := sink.New(config)
	if err != nil {
		return nil, err
	}
	n.duty.Store(&duty{
		role: RoleReplica, links: []link{replicaLink{s}}, promote: promote,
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

type replicaLink struct{ *sink.Sink }

func (l replicaLink) Status() Link { return Link{Status: l.Sink.Status(), Kind: "replica"} }

// replicaTarget is the engine as a sink.Scanner.
type replicaTarget struct {
	*Node
	begun bool
}

func (t *replicaTarget) Checkpoint(context.Context) (binlog.Checkpoint, error) {
	// The first failure would end the sink, which must outlast a full disk.
	if !t.begun {
		t.begun = true
		return t.store.State().Checkpoint, nil
	}
	return t.store.State().Checkpoint, t.store.Failure()
}

func (t *replicaTarget) Apply(_ context.Context, b binlog.Batch) error {
	if b.Reset {
		if err := t.salvage(b); err != nil {
			return err
		}
	}
	return t.store.Apply(b)
}

func (t *replicaTarget) Scan(_ context.Context, after binlog.Key, visit func(binlog.Row) bool) error {
	return t.store.Read(func(v *engine.View) error {
		v.ScanRows(after, binlog.EndKey(), true, visit)
		return nil
	})
}

// startRelay publishes the node's log to its own feed. That goes on when the
// node is promoted, so that the sinks behind it need no change.
func (n *Node) startRelay() (err error) {
	config := n.sourceConfig(n.feeds.own)
	config.Log, config.Upstream, config.Master = outbox{n.store, true}, relayed{n}, relayed{n}.master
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
	if d := r.duty.Load(); d.role == RoleReplica && len(d.links) > 0 {
		return d.links[0].Status().Master
	}
	return r.advertised()
}

func (r relayed) Trouble() string {
	for _, l := range r.duty.Load().links {
		if s := r.linkStatus(l); s.State != sink.Sync {
			return fmt.Sprintf("relay %s is %s (%s)", r.advertised(), s.State, s.Reason)
		}
	}
	return ""
}
