package daemon

import (
	"context"
	"errors"
	"fmt"

	"github.com/ssdbjet/ssdbjet/binlog"
	"github.com/ssdbjet/ssdbjet/internal/frontend/command"
	"github.com/ssdbjet/ssdbjet/source"
)

// clientSide is the node as commands see it.
type clientSide struct{ *Node }

func (c clientSide) AdmitRead() error {
	if readable := c.duty.Load().readable; !c.store.Readable() || readable != nil && !readable() {
		return errors.New("this node has no whole copy of the data yet: wait for its first COPY, which `ssdbjet status` shows")
	}
	return nil
}

func (c clientSide) AdmitWrite() error { return c.admitWrite(c.duty.Load()) }

func (n *Node) admitWrite(d *duty) error {
	if d.admit != nil {
		if err := d.admit(); err != nil {
			return err
		}
	}
	if n.store.Leading() {
		return nil
	}
	if d.source != nil {
		if reason := d.source.Status().Reason; reason != "" {
			return errors.New("this node takes no writes yet: " + reason)
		}
	}
	return errors.New("this node takes no writes yet: it is taking over its feed")
}

func (c clientSide) Acknowledge(ctx context.Context, p binlog.Position) error {
	d := c.duty.Load()
	if c.config.Ack != AckStream {
		// A leader that was paused between a write and its reply may be deposed.
		if c.config.Failover && c.admitWrite(d) != nil {
			return errors.New("the outcome of this write is unknown: this node has lost its lease meanwhile")
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.AckTimeout)
	defer cancel()
	err := errChangingRole
	if d.source != nil {
		err = d.source.Confirm(ctx, p)
	}
	if errors.Is(err, source.ErrGap) {
		return errors.New("the outcome of this write is unknown: this node has stored it, but the stream could not take it, so a failover may lose it; raise --retention, or the stream's max_bytes, well above the size of the largest write")
	} else if err != nil {
		return fmt.Errorf("the outcome of this write is unknown: JetStream did not acknowledge it within %v, or this node lost its feed; read the value before you write it again", c.config.AckTimeout)
	}
	return nil
}

func (c clientSide) Wait(ctx context.Context, p binlog.Position, replicas int) int {
	if src := c.duty.Load().source; src != nil {
		return src.WaitReplicas(ctx, p, replicas)
	}
	return 0
}

func (c clientSide) Info() command.Info {
	s := c.Status()
	info := command.Info{
		Version: s.Version, Role: string(s.Role), Feed: feedName(c.home()), Leader: s.Leader,
		MinSeq: s.Outbox.Oldest.Seq, MaxSeq: s.Position.Seq, Capacity: s.Outbox.Retention,
	}
	for _, sink := range s.Sinks {
		link := command.Link{ID: sink.Name, Replica: sink.Kind == "replica", Mirror: sink.Kind == "mirror", State: sink.State, LastSeq: sink.Position.Seq}
		if link.Replica || link.Mirror {
			link.Addr = sink.Name
		}
		info.Sinks = append(info.Sinks, link)
	}
	for _, l := range s.Following {
		info.Following = append(info.Following, command.Link{
			ID: l.Feed, Addr: l.Source, Mirror: l.Kind == "mirror", State: string(l.State),
			LastSeq: l.Position.Seq, CopyCount: l.Copy.Rows, SyncCount: l.Changes,
		})
	}
	return info
}
