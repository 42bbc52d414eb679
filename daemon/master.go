package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/storage/engine"
	"github.com/ssdbjet/ssdbjet/source"
)

// office says on what terms a node writes its feed.
type office struct {
	// takeover succeeds another writer; override makes this store the truth.
	takeover, override bool
	// stale says that the override is from before a restart. Another node may have
	// led for days since, so it gives way to a live master.
	stale bool
	// predecessor, if not nil, makes both give way to a node that got there first.
	predecessor *source.Predecessor
	// promoted stores the role as soon as the node leads.
	promoted bool
	// outcome, if not nil, hears once whether the node came to lead.
	outcome chan<- error
	// lease is source.Config.Lease.
	lease func() error
	// keepExpired and upstream are for a store that follows an SSDB.
	keepExpired bool
	upstream    source.Upstream
}

// tell passes an outcome on, if it is the first and anyone wants it.
func (o office) tell(err error) {
	select {
	case o.outcome <- err:
	default:
	}
}

// leader is the engine as a source.Leader.
type leader struct {
	*Node
	office
}

func (l *leader) Replay(commits []binlog.Commit) error { return l.store.Replay(commits) }

func (l *leader) StepDown() { l.store.StepDown() }

func (l *leader) Lead(t source.Term) error {
	if l.promoted {
		// A node that has seen the feed leads only once the feed has its term.
		forced := l.override && !l.predecessor.Seen
		if err := l.saveRole(RoleMaster, forced); err != nil {
			return err
		}
		l.promoted = false // a later term must not store the force again
	}
	at, err := l.store.Lead(engine.LeadOptions{
		Mirrored: len(l.feeds.mirrors) > 0, KeepExpired: l.keepExpired, Dataset: t.Dataset, Epoch: t.Epoch,
	})
	if err == nil {
		l.log.Info("leading", "dataset", t.Dataset, "position", at)
		l.tell(nil)
	}
	return err
}

// lead writes the home feed, with d as the node's duty, until ctx ends or the
// feed is lost. beside, if not nil, runs for as long, and may write to the store.
func (n *Node) lead(ctx context.Context, o office, d duty, beside func(context.Context) error) error {
	config := n.sourceConfig(n.home())
	config.Leader = &leader{n, o}
	config.Upstream = o.upstream
	config.Lease = o.lease
	config.Takeover, config.Mirrored = o.takeover, len(n.feeds.mirrors) > 0
	config.Strict = n.config.Failover || n.config.Ack == AckStream
	config.Prompt = n.config.Ack == AckStream
	config.Predecessor = o.predecessor
	config.Trouble = d.incomplete
	if !config.Mirrored {
		config.Flaw = n.flaw // mirrors mend each other, so they must go on comparing
	}
	src, err := source.New(config)
	if err != nil {
		return err
	}
	if o.override {
		src.Override()
	}
	d.source = src
	n.duty.Store(&d)
	publishing := startTask(src.Run)

	work := startTask(func(ctx context.Context) error {
		select {
		case <-src.Ready():
		case <-ctx.Done():
		}
		if beside == nil {
			<-ctx.Done()
			return nil
		}
		return beside(ctx)
	})
	n.attend(ctx, o, src, publishing, work)
	ending := d
	ending.ending = true
	n.duty.Store(&ending)
	err = work.stop()
	n.store.StepDown()
	select {
	case <-publishing.done:
	default:
		if err == nil {
			n.flush(src)
		}
	}
	return errors.Join(publishing.stop(), err)
}

// attend waits until the office ends.
func (n *Node) attend(ctx context.Context, o office, src *source.Source, publishing, work *task) {
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for ready, forced := src.Ready(), o.override; ; {
		select {
		case <-ready:
			// A source that has ended is ready too, but the next role has the word.
			ready = nil
			if n.store.Leading() || src.Status().State != source.Connecting {
				n.settled()
			}
		case <-tick.C:
			if forced && src.Status().State == source.Publishing {
				forced = n.saveRole(RoleMaster, false) != nil
			}
		case <-publishing.done:
			return
		case <-work.done:
			return
		case <-ctx.Done():
			return
		}
	}
}

// master takes writes, and merges its mirrors' if it has any. Once fenced it
// becomes a replica.
func (n *Node) master(o office) roleFunc {
	return func(ctx context.Context) (roleFunc, error) {
		if o.stale {
			if address, alive := n.liveMaster(ctx); alive {
				return n.afterOffice(o, &source.FencedError{Reason: "the master at " + address + " took the feed while this node was away"})
			}
		}
		peers, err := n.openMirrors()
		if err != nil {
			return nil, err
		}
		defer peers.close()
		return n.afterOffice(o, n.lead(ctx, o, peers.masterDuty(), peers.run))
	}
}

// afterOffice returns the role that follows a lead that ended with err.
func (n *Node) afterOffice(o office, err error) (roleFunc, error) {
	var fenced *source.FencedError
	if !errors.As(err, &fenced) {
		o.tell(errors.Join(err, errors.New("this node did not come to lead")))
		return nil, err
	}
	o.tell(errors.New("this node stays a replica: " + fenced.Reason))
	n.log.Warn("fenced: this node takes no more writes, and becomes a replica of its feed", "reason", fenced.Reason)
	n.server.CloseClients()
	return n.replica, n.saveRole(RoleReplica, false)
}
